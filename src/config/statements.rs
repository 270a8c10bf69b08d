//! Finds the broken statements of a TOML file, so that they can be skipped and the rest still used.
//!
//! The parser's own recovery drops all that follows a line without `=`, or a list that is left
//! open. So the lexer splits the file into statements here, and the parser judges each statement
//! alone.

use std::collections::HashMap;
use std::ops::Range;

use toml_edit::{Document, TomlError};
use toml_parser::Source;
use toml_parser::lexer::TokenKind as Token;

/// A file with more broken statements than this is not read at all.
const MAX_BROKEN: usize = 64;

pub struct Mistake {
    /// The bytes of the file at which the mistake shows.
    pub span: Range<usize>,
    pub cause: String,
}

impl Mistake {
    /// Converts the parser's error. `offset` is where the text that the parser was given starts in
    /// the file.
    pub fn of(error: &TomlError, offset: usize) -> Self {
        let span = error.span().unwrap_or_default();
        Self { span: offset + span.start..offset + span.end, cause: error.message().into() }
    }
}

fn tokens(text: &str) -> impl Iterator<Item = (Token, Range<usize>)> {
    Source::new(text).lex().map(|token| (token.kind(), token.span().start()..token.span().end()))
}

/// Lowers the case of boolean values. TOML has only `true` and `false`, but people also write
/// `True`.
pub fn lower_booleans(text: &str) -> String {
    let (mut lowered, mut previous) = (text.to_owned(), Token::Newline);
    for (token, span) in tokens(text).filter(|(token, _)| *token != Token::Whitespace) {
        let is_boolean = |word: &&str| text[span.clone()].eq_ignore_ascii_case(word);
        if previous == Token::Equals && ["true", "false"].iter().any(is_boolean) {
            lowered[span].make_ascii_lowercase();
        }
        previous = token;
    }
    lowered
}

/// Returns the broken statements that can be left out without changing what the others mean.
pub fn broken(text: &str) -> Vec<(Range<usize>, Mistake)> {
    // Nothing is skipped in a file with a multi-line string. Such a string may be a command, which
    // stray quotes could cut short.
    if tokens(text).any(|(token, _)| matches!(token, Token::MlBasicString | Token::MlLiteralString))
    {
        return Vec::new();
    }
    let (mut broken, mut keys) = (Vec::new(), Keys::default());
    for statement in split(text) {
        // With the newline before it, a byte order mark is an error here, as it is within a file.
        let start = statement.start.saturating_sub(1);
        let source = text[start..statement.end].trim_end_matches('\n');
        // A heading is never left out, as the keys below it would move to another table.
        if source.lines().any(|line| line.trim_start().starts_with('[')) {
            keys = Keys::default();
            continue;
        }
        let mistake = match Document::parse(source) {
            Err(error) => Mistake::of(&error, start),
            Ok(document) if keys.add(&document) => continue,
            Ok(_) => {
                Mistake { span: statement.start..statement.start, cause: "duplicate key".into() }
            }
        };
        broken.push((statement, mistake));
        if broken.len() == MAX_BROKEN {
            break;
        }
    }
    broken
}

/// The dotted keys that have been set under one heading, each with whether it names a table.
#[derive(Default)]
struct Keys(HashMap<Vec<String>, bool>);

impl Keys {
    /// Returns false if the statement's key clashes with an earlier one.
    fn add(&mut self, statement: &Document<&str>) -> bool {
        let Some((key, _)) = statement.get_values().pop() else { return true };
        let key: Vec<String> = key.iter().map(|part| part.get().into()).collect();
        let are_tables = (1..key.len()).all(|end| *self.0.entry(key[..end].into()).or_insert(true));
        let is_new = are_tables && !self.0.contains_key(&key);
        if is_new {
            self.0.insert(key, false);
        }
        is_new
    }
}

/// A statement ends with the first line at whose end no bracket is open. A bracket that is never
/// closed lasts until a line that looks like the start of another statement.
fn split(text: &str) -> Vec<Range<usize>> {
    let (mut starts, mut open, mut line_start) = (vec![0], Vec::new(), 0);
    for (token, span) in tokens(text) {
        let starts_statement = match token {
            Token::Atom | Token::LeftSquareBracket => span.start == line_start,
            Token::Equals => open.last() == Some(&Token::LeftSquareBracket),
            _ => false,
        };
        if starts_statement && !open.is_empty() {
            open.clear();
            starts.push(line_start);
        }
        match token {
            Token::Newline if text[span.clone()].ends_with('\n') => {
                line_start = span.end;
                starts.extend(open.is_empty().then_some(line_start));
            }
            Token::LeftSquareBracket | Token::LeftCurlyBracket => open.push(token),
            Token::RightSquareBracket | Token::RightCurlyBracket => _ = open.pop(),
            _ => {}
        }
    }
    starts.push(text.len());
    starts.array_windows().map(|&[start, end]| start..end).collect()
}
