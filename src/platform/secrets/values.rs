//! Finds the value that is given under a secret's name, in an argument or within a script.

use std::ops::Range;

use super::names::is_secret;
use super::{END_OF_ARGUMENT, is_gap, is_in_word};

/// In a header's value, these words come before the secret.
const SCHEMES: &[&str] = &["bearer", "basic", "token", "apikey", "api-key", "key", "bot"];
const QUOTES: [char; 3] = ['"', '\'', '\\'];

/// Finds the value that follows `word`, if the word names a secret. The forms are `--name value`,
/// `name=value`, `name: value`, `"name": "value"`, `["name"] = "value"` and `["--name", "value"]`.
pub fn named_value(line: &str, word: &Range<usize>) -> Option<Range<usize>> {
    let (before, name, after) = (&line[..word.start], &line[word.clone()], &line[word.end..]);
    let unquoted = after.trim_start_matches(QUOTES);
    let assigned = unquoted.trim_start_matches([']', ' ']).strip_prefix(['=', ':']);
    let is_option = name.starts_with('-') || name == "Bearer";
    let rest = match assigned {
        // `ray::Auth`, `secret://host` and `/home/pat:/work` assign nothing.
        Some(rest) if rest.starts_with(':') || rest.starts_with("//") => return None,
        Some(_) if after.starts_with(':') && before.ends_with('/') => return None,
        Some(rest) if after.starts_with('=') => rest,
        Some(rest) => rest.trim_start_matches(' '),
        None if is_option && after.starts_with(is_gap) => after.trim_start_matches(is_gap),
        None if is_option && unquoted.len() < after.len() => {
            unquoted.strip_prefix([',', ' '])?.trim_start_matches(' ')
        }
        None => return None,
    };
    let start = line.len() - rest.len();
    let is_variable = !name.bytes().any(|byte| byte.is_ascii_lowercase());
    let is_header = after.starts_with(": ");
    let fills_argument = line[..start].ends_with(END_OF_ARGUMENT)
        || (before.ends_with(END_OF_ARGUMENT)
            && (is_option || ((is_variable || is_header) && !is_before_script(before))));
    let argument = rest.split(END_OF_ARGUMENT).next().unwrap_or_default();
    let within = match fills_argument {
        true if is_header => scheme_length(argument)..argument.len(),
        true => 0..argument.len(),
        false => value_in_text(argument),
    };
    let text = &argument[within.clone()];
    if (assigned.is_none() && is_an_option(text)) || !is_secret(name, text) {
        return None;
    }
    let mut value = start + within.start..start + within.end;
    // vLLM takes any number of keys after `--api-key`.
    let takes_several = name.ends_with("keys")
        || name.ends_with("tokens")
        || (name == "--api-key" && line.contains("vllm"));
    if takes_several && after.starts_with(is_gap) && assigned.is_none() {
        let more = line[value.end..].split(is_gap).skip(1);
        let keys = more.take_while(|next| !next.is_empty() && !is_an_option(next));
        value.end += keys.map(|key| 1 + key.len()).sum::<usize>();
    }
    Some(value)
}

/// Whether the next argument is a script, as after `sh -c` or `bash -lc`.
fn is_before_script(before: &str) -> bool {
    let option = before.rsplit(END_OF_ARGUMENT).nth(1).unwrap_or_default();
    option.starts_with('-') && option.ends_with('c') && option.len() <= 4
}

fn scheme_length(value: &str) -> usize {
    let is_scheme = |word: &&str| SCHEMES.iter().any(|it| it.eq_ignore_ascii_case(word));
    value.split_once(' ').map(|(first, _)| first).filter(is_scheme).map_or(0, |it| it.len() + 1)
}

/// Finds the value at the start of `text`, where no NUL marks its end: in a script, in a list, or
/// in a line whose arguments are joined by spaces.
fn value_in_text(text: &str) -> Range<usize> {
    let unescaped = text.trim_start_matches('\\');
    if let Some(opening @ ('"' | '\'' | '[')) = unescaped.chars().next() {
        let (start, inner) = (text.len() - unescaped.len() + 1, &unescaped[1..]);
        let is_closing =
            |&(place, _): &(usize, &str)| inner[..place].ends_with('\\') == text.starts_with('\\');
        let closing =
            inner.match_indices(if opening == '[' { ']' } else { opening }).find(is_closing);
        return start..start + closing.map_or(inner.len(), |(place, _)| place);
    }
    let start = scheme_length(text);
    let value = text[start..].split(is_gap).next().unwrap_or_default();
    let starts_next_pair = |&(place, _): &(usize, &str)| {
        let next = &value[place + 1..];
        let after_name = next.trim_start_matches(|c: char| c.is_ascii() && is_in_word(c as u8));
        // Base64 ends in `=` too, with nothing after it.
        after_name.strip_prefix('=').is_some_and(|it| !it.is_empty() && !it.starts_with('='))
    };
    let next_pair = value.match_indices([',', '&', ';']).find(starts_next_pair);
    start..start + next_pair.map_or(value.len(), |(place, _)| place)
}

/// Whether `word` is an option and not a secret. A key may start with one dash but is longer than a
/// short option, and a PEM block starts with five dashes.
fn is_an_option(word: &str) -> bool {
    (word.starts_with("--") && !word.starts_with("---"))
        || (word.starts_with('-') && word.len() <= 4)
}
