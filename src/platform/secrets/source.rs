//! Masks the secrets in a line of Python. There a secret can only be in a string or a comment, and
//! the code around it stays as it is.

use super::names::is_secret;
use super::{MASK, masked, words};
use crate::snapshot::Text;

/// A shorter string is no secret, as in `sorted(rows, key=lambda row: row["len"])`.
const SHORTEST_SECRET: usize = 4;

/// Masks every string that comes after a secret's name, as in `login(token="…")` or
/// `os.getenv("HF_TOKEN", "…")`. Other strings and the comment are masked as a command line is.
pub fn source_line(line: &str) -> Text {
    let (mut shown, mut rest) = (String::new(), line);
    while let Some(start) = rest.find(['"', '\'', '#']) {
        let (code, after) = rest.split_at(start);
        let (opening, inside) = after.split_at(1);
        let (text, beyond) = inside.split_at(length_of(inside, opening));
        let before = &line[..line.len() - after.len()];
        let is_named = words(before).any(|name| is_secret(&before[name], text));
        let is_variable =
            text.chars().all(|c| c.is_ascii_uppercase() || c == '_') && text.contains('_');
        let hides = opening != "#" && is_named && !is_variable && text.len() >= SHORTEST_SECRET;
        let closing = beyond.get(..1).unwrap_or_default();
        shown.extend([code, opening, &if hides { MASK.into() } else { masked(text) }, closing]);
        rest = &beyond[closing.len()..];
    }
    Text::new((shown + rest).trim())
}

/// Returns the length of a string up to its closing quote, or of a comment.
fn length_of(inside: &str, opening: &str) -> usize {
    let mut is_escaped = false;
    let closes = |c: char| {
        let was_escaped = std::mem::take(&mut is_escaped);
        is_escaped = c == '\\' && !was_escaped;
        !was_escaped && opening != "#" && opening.starts_with(c)
    };
    inside.find(closes).unwrap_or(inside.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_strings_are_masked() {
        for (line, shown) in [
            (r#"get(auth=("admin", "hunter2hunter2"))"#, r#"get(auth=("***", "***"))"#),
            (r#"token=getenv("HF_TOKEN", "abc123")"#, r#"token=getenv("HF_TOKEN", "***")"#),
            (r#"f({"X-Api-Key": 'a\'bcd'}, key=len)"#, r#"f({"X-Api-Key": '***'}, key=len)"#),
            (r#"api_key: str = """abc 123""#, r#"api_key: str = """***""#),
            ("login(password='LETMEIN')", "login(password='***')"),
            ("connect('postgres://ml:pw12@db')", "connect('postgres://ml:***@db')"),
            ("login()  # don't use password=abc123", "login()  # don't use password=***"),
            ("    next_token = step(key=len, token=g)", "next_token = step(key=len, token=g)"),
            (
                r#"tokenizer(text, return_tensors="numpy")"#,
                r#"tokenizer(text, return_tensors="numpy")"#,
            ),
        ] {
            assert_eq!(source_line(line), shown);
        }
    }

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(&[r#"f(token="é\"x", b='y')  # z"#], |it| drop(source_line(it)));
    }
}
