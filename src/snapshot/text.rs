//! A string that is safe to print, whoever wrote it.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use serde::de::Visitor;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smol_str::SmolStr;

/// The most bytes kept of any text from a file or from another host.
const MAX_READ: usize = 8192;

/// Text with no control characters, and cheap to clone.
///
/// Every string in a snapshot has this type, so no output has to remember to clean a string.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(SmolStr);

impl Text {
    /// Cleans text from outside: white space becomes a space, any other control `U+FFFD`.
    pub fn new(outside: &str) -> Self {
        let is_plain = outside.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        if is_plain || !outside.chars().any(is_control) {
            return Self(outside.into());
        }
        let harmless = |c: char| match c {
            _ if !is_control(c) => c,
            _ if c.is_whitespace() => ' ',
            _ => char::REPLACEMENT_CHARACTER,
        };
        Self(outside.chars().map(harmless).collect())
    }

    pub const fn literal(ours: &'static str) -> Self {
        Self(SmolStr::new_static(ours))
    }

    /// Cuts the text to at most `bytes`, ending in an ellipsis, if it is longer.
    pub fn truncate(&mut self, bytes: usize) {
        if self.len() > bytes {
            let kept = self.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()));
            *self = format!("{}…", &self[..kept]).into();
        }
    }
}

/// Whether `c` is a control character, a line separator, or a mark that reorders the text after it.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

impl From<&'static str> for Text {
    fn from(ours: &'static str) -> Self {
        Self::literal(ours)
    }
}

impl From<String> for Text {
    fn from(outside: String) -> Self {
        Self::new(&outside)
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        **self == **other
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// A visitor that cleans straight from the parser's buffer, which `String` would copy
        /// first.
        struct Cleaner;

        impl Visitor<'_> for Cleaner {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E>(self, outside: &str) -> Result<Text, E> {
                Ok(Text::new(outside))
            }
        }

        let mut text = deserializer.deserialize_str(Cleaner)?;
        text.truncate(MAX_READ);
        Ok(text)
    }
}

/// Joins the items, with `separator` between them.
pub fn join<T: fmt::Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_never_survive() {
        let text = Text::new("a\nb\tc\x1b[2J\u{9b}\u{202e}\x7f日本");
        assert_eq!(text, "a b c\u{fffd}[2J\u{fffd}\u{fffd}\u{fffd}日本");
    }

    #[test]
    fn deserializing_cleans_too() {
        let text: Text = serde_json::from_str(r#""\u001b]0;title\u0007""#).unwrap();
        assert_eq!(text, "\u{fffd}]0;title\u{fffd}");
    }
}
