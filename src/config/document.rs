//! A user's TOML file, with errors that name the file and the line.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use toml_edit::{Document, DocumentMut};

const MAX_FILE: u64 = 1 << 20;
/// Each costs a parse of the whole file.
const MAX_CORRECTIONS: u32 = 64;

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
    /// `None` if there is no such file.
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
        let mut clean = text.replace("\r\n", "\n");
        let (crlf, mut skipped) = (text.contains("\r\n"), Vec::new());
        for _ in 0..MAX_CORRECTIONS {
            let error = match Document::parse(clean.clone()) {
                Ok(document) => return Ok(Self { path: path.into(), document, skipped, crlf }),
                Err(error) => error,
            };
            // TOML has only `true` and `false`, but people write `True`.
            let miscased = |span: &Range<usize>| {
                let word = clean.get(span.clone()).unwrap_or_default();
                ["true", "false"]
                    .iter()
                    .any(|proper| word != *proper && word.eq_ignore_ascii_case(proper))
            };
            if let Some(span) = error.span().filter(miscased) {
                clean[span].make_ascii_lowercase();
                continue;
            }
            let cause = error.span().and_then(|span| unquoted_word(&clean, span));
            let cause = cause.unwrap_or_else(|| error.message().into());
            let at = error.span().filter(|_| bad_line == BadLine::Skip);
            let Some(line) = at.and_then(|span| skippable_line(&clean, span.start)) else {
                let problem = locate(path, &clean, error.span(), &cause);
                return Err(skipped.into_iter().next().unwrap_or(problem));
            };
            let problem = locate(path, &clean, Some(line.clone()), &cause);
            skipped.push(format!("{problem}; the line is ignored"));
            clean.replace_range(line, "");
        }
        Err(skipped.into_iter().next().unwrap_or_else(|| format!("{}: not TOML", path.display())))
    }

    /// An error about a key at the top level.
    pub fn error_at(&self, key: &str, cause: &str) -> String {
        let span = self.document.key(key).and_then(toml_edit::Key::span);
        locate(&self.path, self.document.raw(), span, &format!("{key}: {cause}"))
    }

    /// The file's text after a change, with the line endings that it had.
    pub fn edit(self, change: impl FnOnce(&mut DocumentMut)) -> String {
        let mut document = self.document.into_mut();
        change(&mut document);
        let text = document.to_string();
        if self.crlf { text.replace('\n', "\r\n") } else { text }
    }
}

/// The parser takes `nord` for a misspelt `nan`, and `fast` for `false`.
fn unquoted_word(text: &str, span: Range<usize>) -> Option<String> {
    let (before, word) = (text.get(..span.start)?, text.get(span)?);
    let is_value = before.trim_end_matches([' ', '\t']).ends_with(['=', ',']);
    let is_word = word.starts_with(char::is_alphabetic) && word.chars().all(char::is_alphanumeric);
    (is_value && is_word)
        .then(|| format!("text needs quotes, as in \"{word}\"; a switch is true or false"))
}

fn is_sound_but_for_comment(line: &str) -> bool {
    let split = line.split_once(char::REPLACEMENT_CHARACTER);
    split.is_none_or(|(before, _)| before.contains('#') && Document::parse(before).is_ok())
}

/// Not a table's heading, as the keys below would move. Nor near text of several lines, which may be
/// a command.
fn skippable_line(text: &str, offset: usize) -> Option<Range<usize>> {
    let start_of_line = |before: &str| before.rfind('\n').map_or(0, |newline| newline + 1);
    let is_sound = |text: &str| Document::parse(text).is_ok();
    let mut start = start_of_line(text.get(..offset)?);
    // A list that was left open is noticed only at a later line.
    if is_sound(text[start..].lines().next().unwrap_or_default()) && !is_sound(&text[..start]) {
        start = start_of_line(text[..start].trim_end());
    }
    let line = text[start..].lines().next()?;
    let has_long_text = text.contains("\"\"\"") || text.contains("'''");
    let is_skippable = !line.trim().is_empty() && !line.trim().starts_with('[') && !has_long_text;
    is_skippable.then_some(start..start + line.len())
}

fn locate(path: &Path, text: &str, span: Option<Range<usize>>, cause: &str) -> String {
    let line = span.map_or(1, |span| line_at(text.as_bytes(), span.start));
    format!("{}:{line}: {}", path.display(), cause.trim().replace('\n', "; "))
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}
