//! Reads and edits a user's TOML file, with errors that name the file and the line.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml_edit::{Document, DocumentMut};

use super::statements::{self, Mistake};

const MAX_FILE: u64 = 1 << 20;

/// What becomes of a line that is not TOML.
#[derive(Clone, Copy, PartialEq)]
pub enum BadLine {
    Refuse,
    Skip,
}

pub struct TomlFile {
    path: PathBuf,
    pub document: Document<String>,
    /// What was wrong with each line that was skipped.
    pub skipped: Vec<String>,
    crlf: bool,
}

impl TomlFile {
    /// Returns `None` if there is no such file.
    pub fn read(path: &Path, bad_line: BadLine) -> Result<Option<Self>, String> {
        let name = path.display();
        let mut bytes = Vec::new();
        match File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes)) {
            Ok(size) if size as u64 > MAX_FILE => {
                return Err(format!("{name}: larger than 1 MiB, so it is not read"));
            }
            Ok(_) => {}
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(format!("{name}: {error}")),
        }
        // A byte order mark overrides the encoding, so UTF-16 from Windows editors opens too.
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed && !(bad_line == BadLine::Skip && text.lines().all(is_sound_but_for_comment)) {
            let line =
                line_at(text.as_bytes(), text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
            return Err(format!("{name}:{line}: not UTF-8 text; save it as UTF-8"));
        }
        Self::parse(path, &text, bad_line).map(Some)
    }

    pub fn parse(path: &Path, text: &str, bad_line: BadLine) -> Result<Self, String> {
        let crlf = text.contains("\r\n");
        let mut text = statements::lower_booleans(&text.replace("\r\n", "\n"));
        let mut skipped = Vec::new();
        if bad_line == BadLine::Skip && Document::parse(&*text).is_err() {
            for (statement, error) in statements::broken(&text) {
                skipped.push(format!("{}; the line is ignored", describe(path, &text, &error)));
                let blank =
                    text[statement.clone()].bytes().map(|it| if it == b'\n' { '\n' } else { ' ' });
                text.replace_range(statement, &blank.collect::<String>());
            }
        }
        match Document::parse(text.clone()) {
            Ok(document) => Ok(Self { path: path.into(), document, skipped, crlf }),
            Err(error) => Err(describe(path, &text, &Mistake::of(&error, 0))),
        }
    }

    /// Formats an error about a top-level key, with the file and the line.
    pub fn error_at(&self, key: &str, cause: &str) -> String {
        let span = self.document.key(key).and_then(toml_edit::Key::span);
        locate(&self.path, self.document.raw(), span, &format!("{key}: {cause}"))
    }

    /// Returns the file's text after a change, with the line endings that it had.
    pub fn edit(self, change: impl FnOnce(&mut DocumentMut)) -> String {
        let mut document = self.document.into_mut();
        change(&mut document);
        let text = document.to_string();
        if self.crlf { text.replace('\n', "\r\n") } else { text }
    }
}

fn describe(path: &Path, text: &str, mistake: &Mistake) -> String {
    let advice = unquoted_word(text, mistake.span.clone());
    locate(path, text, Some(mistake.span.clone()), advice.as_ref().unwrap_or(&mistake.cause))
}

/// Returns advice if the mistake is a value without quotes. The parser's own message would take
/// `nord` for a misspelt `nan`, and `fast` for `false`.
fn unquoted_word(text: &str, span: Range<usize>) -> Option<String> {
    let (before, word) = (text.get(..span.start)?, text.get(span)?);
    let is_value = before.trim_end().ends_with(['=', ',']);
    let is_word = word.starts_with(char::is_alphabetic) && word.chars().all(char::is_alphanumeric);
    (is_value && is_word)
        .then(|| format!("text needs quotes, as in \"{word}\"; a switch is true or false"))
}

fn is_sound_but_for_comment(line: &str) -> bool {
    let split = line.split_once(char::REPLACEMENT_CHARACTER);
    split.is_none_or(|(before, _)| before.contains('#') && Document::parse(before).is_ok())
}

fn locate(path: &Path, text: &str, span: Option<Range<usize>>, cause: &str) -> String {
    let line = span.map_or(1, |span| line_at(text.as_bytes(), span.start));
    format!("{}:{line}: {}", path.display(), cause.trim().replace('\n', "; "))
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}
