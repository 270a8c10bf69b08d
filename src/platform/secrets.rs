//! Masks the keys and passwords in a command line.
//!
//! A command line passes through here where it enters gputop: when it is read from the system, and
//! when it is read from a recording or from another host. So no output has to remember to mask one.
//! A secret is known by its name (`names`, `values`), by its shape (`tokens`) or by its place in an
//! address (`urls`). `source` applies the same knowledge to a line of a program.

mod names;
mod source;
#[cfg(test)]
mod tests;
mod tokens;
mod urls;
mod values;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

pub use self::source::source_line;
use crate::snapshot::{Reading, Snapshot, Text};

const MASK: &str = "***";
/// Separates the arguments of a command line, as in `/proc/PID/cmdline`.
const END_OF_ARGUMENT: char = '\0';
/// The most bytes that are kept of a command line.
pub const MAX_COMMAND: usize = 4096;

/// Turns arguments that each end in a NUL into a command line to show, with its secrets masked.
pub fn command_line(arguments: &str) -> Text {
    let mut line = Text::new(masked(arguments).replace(END_OF_ARGUMENT, " ").trim());
    line.truncate(MAX_COMMAND);
    line
}

/// Masks the secrets in snapshots, where a server or another gputop may have left some. The same
/// texts come in sample after sample, so the result for each is remembered.
#[derive(Default)]
pub struct Masker(HashMap<Text, Text>);

impl Masker {
    /// The most results that are remembered. A long recording has any number of command lines, and
    /// memory must stay flat.
    const MAX_REMEMBERED: usize = 1024;

    pub fn mask(&mut self, snapshot: &mut Snapshot) {
        let processes = snapshot.gpus.iter_mut().flat_map(|gpu| gpu.processes.items_mut());
        let of_processes = processes.flat_map(|process| {
            // A server may name its model by the URL in its command line.
            let model = process.inference.as_mut().map(|inference| &mut inference.model);
            model.into_iter().chain([&mut process.command])
        });
        let jobs = snapshot.jobs.iter_mut();
        let of_jobs = jobs.flat_map(|job| [job.program.value_mut(), job.command.as_mut()]);
        let of_run = snapshot.outcome.as_mut().map(|outcome| &mut outcome.command);
        for text in of_processes.map(Reading::value_mut).chain(of_jobs).chain([of_run]).flatten() {
            if self.0.len() >= Self::MAX_REMEMBERED {
                self.0.clear();
            }
            let known = self.0.entry(text.clone());
            *text = known.or_insert_with_key(|text| Text::new(&masked(text))).clone();
        }
    }
}

fn masked(line: &str) -> Cow<'_, str> {
    let of_word = |word: Range<usize>| {
        let token = tokens::is_token(&line[word.clone()]).then(|| word.clone());
        [token, values::named_value(line, &word), urls::in_login(line, &word)]
    };
    let of_urls = line.match_indices("://").flat_map(|(place, _)| urls::in_url(line, place));
    let secrets = words(line).flat_map(of_word).chain(of_urls);
    let mut secrets: Vec<Range<usize>> = secrets.flatten().collect();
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

/// Returns the ranges of the line's words, which are runs of the characters that names and tokens
/// are made of.
fn words(line: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let runs = line.as_bytes().split(|&byte| !is_in_word(byte)).map(move |run| {
        let word = start..start + run.len();
        start = word.end + 1;
        word
    });
    runs.filter(|word| !word.is_empty())
}
