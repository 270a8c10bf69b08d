//! Tells the name of a secret, such as `--api-key` or `PGPASSWORD`, from a harmless one, such as
//! `--eos-token`. Lists here are in lower case, with no separators between a name's words.

/// A name that ends in one of these is a secret's, as in `--api-key`, `hfToken` or `PGPASSWORD`.
#[rustfmt::skip]
const SECRET_ENDINGS: &[&str] = &[
    "key", "apikeys", "accesskeys", "token", "apitokens", "authtokens", "accesstokens", "bearer",
    "secret", "secrets", "password", "passwords", "passwd", "passphrase", "passcode", "sshpass",
    "dbpass", "pgpass", "keypass", "storepass", "requirepass", "credential", "credentials", "auth",
    "authorization", "cookie", "signature", "connectionstring", "webhook", "webhookurl",
];
/// These words mark a secret only as the whole last word of a name, as they also end harmless ones.
const SECRET_LAST_WORDS: &[&str] = &["pass", "pw", "pwd", "pat", "sig", "jwt", "creds"];
/// These phrases mark a secret anywhere in a name, as in `OPENAI_API_KEY_PROD`.
const SECRET_PHRASES: &[&str] =
    &["apikey", "secretkey", "accesskey", "hftoken", "authtoken", "accesstoken", "password"];
/// After such a phrase, these last words say where the secret is or how it is used.
#[rustfmt::skip]
const DESCRIBING_WORDS: &[&str] = &[
    "file", "path", "dir", "name", "env", "var", "header", "type", "store", "stdin", "length",
    "required", "url",
];
/// These last words add nothing to what a name means, as in `--secret-key-base`.
const FILLER_WORDS: &[&str] = &["value", "base", "b", "str", "hex"];
/// Before "key" or "token", these words name a field of a data set or a piece of a model's text.
#[rustfmt::skip]
const HARMLESS_QUALIFIERS: &[&str] = &[
    "bos", "eos", "pad", "unk", "sep", "cls", "mask", "stop", "end", "special", "placeholder",
    "initializer", "class", "image", "video", "start", "max", "min", "num", "per", "next", "input",
    "output", "text", "label", "prompt", "response", "answer", "content", "reward", "dataset",
    "json", "fn", "sort", "cache", "metric", "public",
];
const HARMLESS_WORDS: &[&str] =
    &["monkey", "donkey", "turkey", "hockey", "hotkey", "chromakey", "colorkey", "lumakey"];
/// An option with one of these first words takes no value, as with `--no-auth`.
const SWITCH_WORDS: &[&str] = &["no", "disable", "skip"];

/// Splits a name into lower-case words, at separators and at capitals.
fn words_of(name: &str) -> Vec<String> {
    let has_lower_case = name.bytes().any(|byte| byte.is_ascii_lowercase());
    let mut spelled = String::new();
    for c in name.chars() {
        let follows_capital = spelled.ends_with(|last: char| last.is_ascii_uppercase());
        if has_lower_case && c.is_ascii_uppercase() && !follows_capital {
            spelled.push('-');
        }
        spelled.push(c);
    }
    let words = spelled.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    words.map(str::to_ascii_lowercase).collect()
}

/// Whether the value that is given under this name is a secret.
pub fn is_secret(name: &str, value: &str) -> bool {
    let words = words_of(name);
    let mut words: Vec<&str> = words.iter().map(String::as_str).collect();
    while words.pop_if(|last| FILLER_WORDS.contains(last)).is_some() {}
    let (first, qualifier, last) = match words[..] {
        [] => return false,
        [only] => (only, "", only),
        [.., qualifier, last] => (words[0], qualifier, last),
    };
    let is_count = !qualifier.is_empty() && value.len() <= 6 && value.parse::<u32>().is_ok();
    let is_harmless = SWITCH_WORDS.contains(&first)
        || HARMLESS_WORDS.contains(&last)
        || (last == "token" && is_count && !has_secret_phrase(&words))
        || (matches!(last, "key" | "token") && HARMLESS_QUALIFIERS.contains(&qualifier))
        || is_a_setting(value);
    let ending = [qualifier, last].concat();
    let is_telling = SECRET_LAST_WORDS.contains(&last)
        || SECRET_ENDINGS.iter().any(|it| ending.ends_with(it))
        || (has_secret_phrase(&words) && !DESCRIBING_WORDS.contains(&last));
    is_telling && !is_harmless
}

fn has_secret_phrase(words: &[&str]) -> bool {
    words.iter().any(|word| SECRET_PHRASES.contains(word))
        || words.windows(2).any(|pair| SECRET_PHRASES.contains(&&*pair.concat()))
}

/// Whether a value merely turns something on, as in `--use-auth-token true` or ffmpeg's `-pass 2`.
fn is_a_setting(value: &str) -> bool {
    value.len() == 1 || ["true", "false", "none"].iter().any(|it| it.eq_ignore_ascii_case(value))
}
