//! Finds the broken statements of a TOML file, so that they can be skipped and the rest still used.
//!
//! The parser's own recovery drops all that follows a line without `=`, or a list that is left
//! open. So the lexer splits the file into statements here, and the parser judges each statement
//! alone.

use std::collections::HashSet;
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
    let (mut broken, mut keys) = (Vec::new(), HashSet::new());
    for statement in split(text) {
        let source = text[statement.clone()].trim_end();
        // A heading is never left out, as the keys below it would move to another table.
        if source.lines().any(|line| line.trim_start().starts_with('[')) {
            keys.clear();
            continue;
        }
        let mistake = match Document::parse(source) {
            Err(error) => Mistake::of(&error, statement.start),
            Ok(document) if !document.is_empty() && !keys.insert(key_of(source)) => {
                Mistake { span: statement.start..statement.start, cause: "duplicate key".into() }
            }
            Ok(_) => continue,
        };
        broken.push((statement, mistake));
        if broken.len() == MAX_BROKEN {
            break;
        }
    }
    broken
}

fn key_of(statement: &str) -> &str {
    statement.split_once('=').map_or(statement, |(key, _)| key).trim()
}

/// Splits the text into statements. A statement ends with the first line at whose end no bracket is
/// open. If a bracket is never closed, the statement ends before the next line that has a key.
fn split(text: &str) -> Vec<Range<usize>> {
    let (mut starts, mut open) = (vec![0], Vec::new());
    // Within brackets, a key may only follow the brace or a comma of an inline table.
    let (mut line_start, mut expects_key) = (0, false);
    for (token, span) in tokens(text) {
        match token {
            Token::Newline => {
                line_start = span.end;
                starts.extend(open.is_empty().then_some(line_start));
            }
            Token::LeftSquareBracket | Token::LeftCurlyBracket => open.push(token),
            Token::RightSquareBracket | Token::RightCurlyBracket => _ = open.pop(),
            Token::Equals if !open.is_empty() && !std::mem::take(&mut expects_key) => {
                open.clear();
                starts.push(line_start);
            }
            _ => {}
        }
        if matches!(token, Token::LeftCurlyBracket | Token::Comma) {
            expects_key = open.last() == Some(&Token::LeftCurlyBracket);
        }
    }
    starts.push(text.len());
    starts.array_windows().map(|&[start, end]| start..end).collect()
}
