//! Finds the passwords and keys in URLs, and in logins such as `user:password@host`.

use std::ops::Range;

use super::is_gap;

/// The starts of webhook URLs. The rest of such a URL is secret, as whoever knows it may post
/// there.
const SECRET_PATHS: &[&str] = &[
    "hooks.slack.com/services/",
    "discord.com/api/webhooks/",
    "discordapp.com/api/webhooks/",
    "api.telegram.org/bot",
];
/// In a web address, a user name of at least this length with no password is taken for a token.
const SHORTEST_TOKEN_AS_USER: usize = 20;
/// These options take `user:password`, as curl's do.
const LOGIN_OPTIONS: &[&str] = &["-u", "--user", "--proxy-user", "--login"];
/// Starts an image's digest. In `ubuntu:22.04@sha256:…`, the part before it is a tag, not a
/// password.
const DIGEST: &str = "@sha256:";

/// Finds the password and the secret part of the path in the URL whose `://` is at `place`.
pub fn in_url(line: &str, place: usize) -> [Option<Range<usize>>; 2] {
    let start = place + "://".len();
    let url = line[start..].split(is_gap).next().unwrap_or_default();
    let has_scheme = |schemes: [&str; 2]| schemes.iter().any(|it| line[..place].ends_with(it));
    // The last part of a stream's address is its key.
    let is_stream = has_scheme(["rtmp", "rtmps"]) && url.matches('/').count() > 1;
    let stream_key = url.rfind('/').filter(|_| is_stream).map(|slash| slash + 1);
    let of_hook = SECRET_PATHS.iter().find(|path| url.starts_with(*path)).map(|path| path.len());
    let path = stream_key.or(of_hook).map(|from| from..url.len());
    let in_login = login_of(url).and_then(|login| {
        let is_token = login.len() >= SHORTEST_TOKEN_AS_USER && !login.contains(['/', ':']);
        if is_token && has_scheme(["http", "https"]) {
            Some(0..login.len())
        } else {
            password(login)
        }
    });
    [in_login, path].map(|part| part.map(|part| start + part.start..start + part.end))
}

/// Finds the password after `word`, if that word is the user of a login that has no scheme.
pub fn in_login(line: &str, word: &Range<usize>) -> Option<Range<usize>> {
    let (before, after) = (&line[..word.start], &line[word.end..]);
    let is_separator = |c: char| is_gap(c) || matches!(c, '=' | '"' | '\'');
    if !after.starts_with(':') || !before.ends_with(is_separator) {
        return None;
    }
    let address = line[word.start..].split(is_gap).next()?;
    let option = before.trim_end_matches(is_separator).rsplit(is_gap).next()?;
    // Docker's `--user 1000:1000` has a group in the place of a password.
    let is_login = LOGIN_OPTIONS.contains(&option) && !address.starts_with(char::is_numeric);
    let login = if is_login { address } else { login_of(address)? };
    let is_other = after.starts_with("://") || after.starts_with("::");
    let part = password(login).filter(|_| !is_other)?;
    Some(word.start + part.start..word.start + part.end)
}

/// Returns the part of an address before the host. People leave an `@` in a user's name, and an `@`
/// or `/` in a password, unescaped.
fn login_of(address: &str) -> Option<&str> {
    let first_at = address.find('@')?;
    let host_end = address[first_at..].find('/').map_or(address.len(), |slash| first_at + slash);
    let (login, host) = address.split_at(address[..host_end].rfind('@')?);
    (!host.starts_with(DIGEST)).then_some(login)
}

fn password(login: &str) -> Option<Range<usize>> {
    let (user, password) = login.split_once(':')?;
    let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    (!user.contains('/') && !is_port).then_some(user.len() + 1..login.len())
}
