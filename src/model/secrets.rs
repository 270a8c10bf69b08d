//! Masks the keys and passwords in a command line.
//!
//! A command line passes through here where it enters gputop: when it is read from the system, and
//! when it is read from a recording or from another host. So no output has to remember to mask one.

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use super::{Reading, Snapshot, Text};

const MASK: &str = "***";
/// Separates the arguments of a command line, as in `/proc/PID/cmdline`.
const END_OF_ARGUMENT: char = '\0';
/// A longer command line is cut, in bytes.
pub const MAX_COMMAND: usize = 4096;

/// A name that ends in one of these is a secret's, as in `--api-key`, `hfToken` or `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 15] = [
    "key",
    "apikeys",
    "token",
    "secret",
    "secrets",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "credentials",
    "auth",
    "authorization",
    "cookie",
    "signature",
    "connectionstring",
];
/// These words mark a secret only as the whole last word of a name, as they also end harmless ones.
const SECRET_LAST_WORDS: [&str; 7] = ["pass", "pw", "pwd", "pat", "sig", "jwt", "creds"];
/// These last words add nothing to what a name means, as in `--secret-key-base`.
const FILLER_WORDS: [&str; 5] = ["value", "base", "b", "str", "hex"];
/// Before "key" or "token", these words name a field of a data set or a piece of a model's text.
const HARMLESS_QUALIFIERS: [&str; 27] = [
    "bos", "eos", "pad", "unk", "sep", "cls", "mask", "stop", "start", "end", "special", "image",
    "max", "min", "num", "per", "new", "next", "input", "output", "text", "label", "prompt",
    "sort", "cache", "metric", "public",
];
/// The prefixes by which services mark their tokens, and the least length of what follows.
const TOKEN_PREFIXES: [(&str, usize); 22] = [
    ("hf_", 20),
    ("sk-", 16),
    ("sk_live_", 16),
    ("ghp_", 20),
    ("gho_", 20),
    ("ghs_", 20),
    ("ghu_", 20),
    ("ghr_", 20),
    ("github_pat_", 20),
    ("glpat-", 16),
    ("xoxb-", 16),
    ("xoxp-", 16),
    ("AKIA", 16),
    ("ASIA", 16),
    ("AIza", 30),
    ("ya29.", 20),
    ("nvapi-", 20),
    ("wandb_v1_", 20),
    ("gsk_", 20),
    ("r8_", 20),
    ("xai-", 30),
    // A JSON Web Token's first field is `"alg"` or `"typ"`.
    ("eyJ", 30),
];
/// Whoever knows the rest of such a URL may post to it.
const SECRET_PATHS: [&str; 2] = ["hooks.slack.com/services/", "discord.com/api/webhooks/"];
/// In a URL, a user with no password and a name of this length is a token.
const SHORTEST_TOKEN_AS_USER: usize = 20;

/// A command line for people, from arguments that each end in a NUL.
pub fn command_line(arguments: &str) -> Text {
    let mut line = Text::new(masked(arguments).replace(END_OF_ARGUMENT, " ").trim());
    line.truncate(MAX_COMMAND);
    line
}

/// Masks the secrets that another gputop may have left in its snapshots. The same command lines come
/// in sample after sample, so the result for each is remembered.
#[derive(Default)]
pub struct Masker(HashMap<Text, Text>);

impl Masker {
    /// A long recording has any number of command lines, and memory must stay flat.
    const MAX_REMEMBERED: usize = 1024;

    pub fn mask(&mut self, snapshot: &mut Snapshot) {
        let processes = snapshot.gpus.iter_mut().flat_map(|gpu| gpu.processes.items_mut());
        let commands = processes.map(|process| &mut process.command);
        let programs = snapshot.jobs.iter_mut().map(|job| &mut job.program);
        for text in commands.chain(programs).filter_map(Reading::value_mut) {
            if self.0.len() >= Self::MAX_REMEMBERED {
                self.0.clear();
            }
            let known = self.0.entry(text.clone());
            *text = known.or_insert_with_key(|text| Text::new(&masked(text))).clone();
        }
    }
}

pub fn masked(line: &str) -> Cow<'_, str> {
    let of_words = words(line).flat_map(|word| [token(line, &word), named_value(line, &word)]);
    let of_urls = line.match_indices("://").flat_map(|(place, _)| in_url(line, place));
    let mut secrets: Vec<Range<usize>> = of_words.chain(of_urls).flatten().collect();
    secrets.retain(|secret| !secret.is_empty());
    if secrets.is_empty() {
        return line.into();
    }
    secrets.sort_by_key(|secret| secret.start);
    let (mut result, mut done) = (String::new(), 0);
    for secret in secrets {
        if secret.start >= done {
            result.extend([&line[done..secret.start], MASK]);
        }
        done = done.max(secret.end);
    }
    (result + &line[done..]).into()
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

fn is_gap(c: char) -> bool {
    c == END_OF_ARGUMENT || c.is_ascii_whitespace()
}

/// The runs of the characters that names and tokens are made of.
fn words(line: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let runs = line.as_bytes().split(|&byte| !is_in_word(byte)).map(move |run| {
        let word = start..start + run.len();
        start = word.end + 1;
        word
    });
    runs.filter(|word| !word.is_empty())
}

/// Returns the word's place if the word has the shape of a well-known token.
fn token(line: &str, word: &Range<usize>) -> Option<Range<usize>> {
    let text = &line[word.clone()];
    let has_shape = |&(prefix, least): &(&str, usize)| {
        // A name such as `hf_transformers_baseline` has no long run of random characters.
        let is_random =
            |body: &str| body.split(['-', '_', '.']).any(|run| run.len() >= least.min(16));
        text.len() >= prefix.len() + least && text.strip_prefix(prefix).is_some_and(is_random)
    };
    (text.len() > 16 && TOKEN_PREFIXES.iter().any(has_shape)).then(|| word.clone())
}

/// The value that follows this word, if the word names a secret. The forms are `--name value`,
/// `name=value`, `name: value` and `"name": "value"`.
fn named_value(line: &str, word: &Range<usize>) -> Option<Range<usize>> {
    let (name, after) = (&line[word.clone()], &line[word.end..]);
    let assigned = after.trim_start_matches(['"', '\'', '\\', ' ']).strip_prefix(['=', ':']);
    let is_option = name.starts_with('-') || name == "Bearer";
    let rest = match assigned {
        // `ray::Auth` and `secret://host` assign nothing.
        Some(rest) if rest.starts_with(':') || rest.starts_with("//") => return None,
        Some(rest) if after.starts_with('=') => rest,
        Some(rest) => rest.trim_start_matches(' '),
        None if is_option && after.starts_with(is_gap) => after.trim_start_matches(is_gap),
        None => return None,
    };
    if !is_secret_name(name) && name != "Bearer" {
        return None;
    }
    let start = line.len() - rest.len();
    let begins_argument = |place: usize| line[..place].ends_with(END_OF_ARGUMENT);
    let mut value = if begins_argument(start) || (begins_argument(word.start) && is_option) {
        start..start + rest.find(END_OF_ARGUMENT).unwrap_or(rest.len())
    } else {
        value_in_text(line, start)
    };
    let text = &line[value.clone()];
    if (assigned.is_none() && is_an_option(text)) || is_a_setting(text) {
        return None;
    }
    if name == "--api-key" && assigned.is_none() && line.contains("vllm") {
        // vLLM takes any number of keys after this option.
        let more = line[value.end..].split(is_gap).skip(1);
        let keys = more.take_while(|next| !next.is_empty() && !is_an_option(next));
        value.end += keys.map(|key| 1 + key.len()).sum::<usize>();
    }
    Some(value)
}

/// The value that starts here, within a script, a list or a line whose arguments are not told apart.
fn value_in_text(line: &str, start: usize) -> Range<usize> {
    let rest = line[start..].split(END_OF_ARGUMENT).next().unwrap_or_default();
    let unescaped = rest.trim_start_matches('\\');
    if let Some(quote) = unescaped.chars().next().filter(|c| matches!(c, '"' | '\'')) {
        let start = start + rest.len() - unescaped.len() + 1;
        let quoted = &unescaped[1..];
        let is_closing =
            |&(place, _): &(usize, &str)| quoted[..place].ends_with('\\') == rest.starts_with('\\');
        let closing = quoted.match_indices(quote).find(is_closing);
        return start..start + closing.map_or(quoted.len(), |(place, _)| place);
    }
    let scheme = ["Bearer ", "Basic ", "Token "].into_iter().find(|it| rest.starts_with(it));
    let skipped = scheme.map_or(0, str::len);
    let value = rest[skipped..].split(is_gap).next().unwrap_or_default();
    let starts_next_pair = |&(place, _): &(usize, &str)| {
        let next = &value[place + 1..];
        let after_name = next.trim_start_matches(|c: char| c.is_ascii() && is_in_word(c as u8));
        // Base64 ends in `=` too, with nothing after it.
        after_name.strip_prefix('=').is_some_and(|it| !it.is_empty() && !it.starts_with('='))
    };
    let next_pair = value.match_indices([',', '&', ';']).find(starts_next_pair);
    start + skipped..start + skipped + next_pair.map_or(value.len(), |(place, _)| place)
}

/// A key may start with one dash, but is longer than a short option.
fn is_an_option(word: &str) -> bool {
    word.starts_with("--") || (word.starts_with('-') && word.len() <= 4)
}

/// Whether a value merely turns something on, as in `--use-auth-token true` or ffmpeg's `-pass 2`.
fn is_a_setting(value: &str) -> bool {
    value.len() == 1 || ["true", "false", "none"].iter().any(|it| it.eq_ignore_ascii_case(value))
}

fn is_secret_name(name: &str) -> bool {
    let mut spelled = String::with_capacity(name.len() + 4);
    for c in name.chars() {
        if c.is_ascii_uppercase() && name.bytes().any(|byte| byte.is_ascii_lowercase()) {
            let is_new_word = !spelled.ends_with(|last: char| last.is_ascii_uppercase());
            spelled.extend(is_new_word.then_some('-'));
        }
        spelled.push(c);
    }
    spelled.make_ascii_lowercase();
    let parts = spelled.rsplit(|c: char| !c.is_ascii_alphabetic());
    let mut parts = parts.filter(|it| !it.is_empty()).skip_while(|it| FILLER_WORDS.contains(it));
    let (last, qualifier) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    if matches!(last, "key" | "token") && HARMLESS_QUALIFIERS.contains(&qualifier) {
        return false;
    }
    let ending = [qualifier, last].concat();
    SECRET_LAST_WORDS.contains(&last) || SECRET_ENDINGS.iter().any(|it| ending.ends_with(it))
}

/// The password, and the secret part of the path, of the URL whose `://` is at this place.
fn in_url(line: &str, place: usize) -> [Option<Range<usize>>; 2] {
    let start = place + "://".len();
    let url = line[start..].split(is_gap).next().unwrap_or_default();
    // The last part of a stream's address is its key.
    let is_stream = ["rtmp", "rtmps"].iter().any(|scheme| line[..place].ends_with(scheme));
    let stream_key = url.rfind('/').filter(|_| is_stream && url.matches('/').count() > 1);
    let of_hook = SECRET_PATHS.iter().find(|path| url.starts_with(*path)).map(|path| path.len());
    let path = stream_key.map(|slash| slash + 1).or(of_hook).map(|from| from..url.len());
    [password(url), path].map(|part| part.map(|part| start + part.start..start + part.end))
}

/// `url` lacks its scheme. People leave an `@` in a user's name, and `@` or `/` in a password, unescaped.
fn password(url: &str) -> Option<Range<usize>> {
    let first_at = url.find('@')?;
    let host_end = url[first_at..].find('/').map_or(url.len(), |slash| first_at + slash);
    let login = &url[..url[..host_end].rfind('@')?];
    let Some((user, password)) = login.split_once(':') else {
        let is_token = login.len() >= SHORTEST_TOKEN_AS_USER && !login.contains('/');
        return is_token.then_some(0..login.len());
    };
    let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    (!user.contains('/') && !is_port).then_some(user.len() + 1..login.len())
}
