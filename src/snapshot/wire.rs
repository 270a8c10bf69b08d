//! Encodes and decodes schema 1: one JSON object per line. The same lines serve as the stream, as
//! recordings, and over ssh.
//!
//! A missing value is written as null. Encoding gathers the reasons of all readings into the
//! `missing` and `partial` maps, and decoding scatters them back. `limits` bounds what a line may
//! hold.

mod limits;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::limits::MAX_LINE;
use super::notes::Notes;
use super::reading::Explained;
use super::units::plain;
use super::{Host, Job, SCHEMA, Snapshot, Text, Verdict};

/// The bytes that begin each gzip member of a recording: the magic number, deflate, no flags and no
/// time. A reader searches for them after a seek or after damage.
pub const MEMBER_START: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0";

type Visit<'a> = &'a mut dyn FnMut(&str, &mut dyn Explained);

struct Gathered {
    missing: Notes,
    partial: Notes,
}

/// Builds the `missing` and `partial` maps for all readings that `visit_readings` reaches.
fn gather(visit_readings: impl FnOnce(Visit<'_>)) -> Gathered {
    let (mut missing, mut partial) = (Notes::default(), Notes::default());
    visit_readings(&mut |path, reading| {
        missing.note(path, reading.missing());
        partial.note(path, reading.partial());
    });
    Gathered { missing, partial }
}

fn scatter(mut missing: Notes, mut partial: Notes, visit_readings: impl FnOnce(Visit<'_>)) {
    if missing.is_empty() && partial.is_empty() {
        return;
    }
    visit_readings(&mut |path, reading| {
        if let Some(why) = missing.0.remove(path).filter(|_| reading.missing().is_some()) {
            reading.set_missing(why);
        } else if let Some(why) = partial.0.remove(path) {
            reading.set_partial(why);
        }
    });
}

fn visit_host(host: &mut Host, visit: Visit<'_>) {
    visit("cpu_percent", &mut host.cpu_percent);
    visit("busiest_core_percent", &mut host.busiest_core_percent);
    visit("memory_used_bytes", &mut host.memory_used_bytes);
    visit("memory_total_bytes", &mut host.memory_total_bytes);
    host.network.iter_mut().for_each(|network| network.visit_readings(visit));
}

/// Encodes a snapshot as one line, with its newline.
pub fn encode(mut snapshot: Snapshot) -> serde_json::Result<Vec<u8>> {
    line_of(&mut snapshot)
}

/// Encodes a line that [`decode`] accepts, with as many of the processes as there is room for.
pub fn encode_within_limits(mut snapshot: Snapshot) -> Result<Vec<u8>, Text> {
    loop {
        let line = limits::enforce(&mut snapshot).and_then(|()| {
            let line = line_of(&mut snapshot).map_err(|error| error.to_string())?;
            limits::check_line(&line).map(|()| line)
        });
        if line.is_ok() || !limits::shrink(&mut snapshot) {
            return line;
        }
    }
}

fn line_of(snapshot: &mut Snapshot) -> serde_json::Result<Vec<u8>> {
    Gathered { missing: snapshot.host.missing, partial: snapshot.host.partial } =
        gather(|visit| visit_host(&mut snapshot.host, visit));
    for gpu in &mut snapshot.gpus {
        let notes = gather(|visit| gpu.visit_readings(visit));
        gpu.missing = notes.missing;
        gpu.partial = notes.partial;
        for process in gpu.processes.items_mut() {
            process.program = process.program_name();
            let notes = gather(|visit| {
                process.visit_readings(visit);
                visit("program", &mut process.program);
            });
            process.missing = notes.missing;
            process.partial = notes.partial;
        }
    }
    snapshot.jobs.iter_mut().for_each(note_reasons);
    let mut line = serde_json::to_vec(snapshot)?;
    line.push(b'\n');
    Ok(line)
}

/// Fills in a job's `missing` and `partial` maps, which it needs before it is serialized.
pub fn note_reasons(job: &mut Job) {
    Gathered { missing: job.missing, partial: job.partial } =
        gather(|visit| job.visit_readings(visit));
}

/// Encodes something other than a snapshot as one line. Its `kind` keeps it from being taken for a
/// snapshot.
pub fn document(kind: &str, body: &impl Serialize) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Document<'a, T> {
        schema: u32,
        kind: &'a str,
        #[serde(flatten)]
        body: T,
    }
    Ok(serde_json::to_string(&Document { schema: SCHEMA, kind, body })? + "\n")
}

/// A host in a [`document`]. It is an object with a `name`, as in a snapshot.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct HostName {
    pub name: Text,
}

impl From<&Host> for HostName {
    fn from(host: &Host) -> Self {
        Self { name: host.name.clone() }
    }
}

#[derive(Debug, PartialEq)]
pub enum DecodeError {
    NewerSchema(u64),
    OtherKind(Text),
    /// The line is a snapshot, but holds more than any real machine has.
    Excessive(Text),
    Corrupt(Text),
}

/// Returns the time of a line that begins as gputop's lines do, without parsing the rest.
pub fn peek_time(line: &[u8]) -> Option<Timestamp> {
    let rest = line.strip_prefix(br#"{"schema":1,"time":""#)?;
    str::from_utf8(rest.split(|&byte| byte == b'"').next()?).ok()?.parse().ok()
}

pub fn decode(line: &[u8]) -> Result<Snapshot, DecodeError> {
    use std::mem::take;

    limits::check_line(line).map_err(DecodeError::Excessive)?;
    // Checking the UTF-8 once here spares the parser from checking it string by string.
    let text = str::from_utf8(line).map_err(|_| DecodeError::Corrupt("it is not JSON".into()))?;
    let parsed = serde_json::from_str::<Snapshot>(text);
    let mut snapshot = match parsed {
        Ok(snapshot) if snapshot.schema == SCHEMA && snapshot.kind.is_none() => snapshot,
        _ => return Err(diagnose(line, parsed.err())),
    };
    let host = &mut snapshot.host;
    scatter(take(&mut host.missing), take(&mut host.partial), |visit| visit_host(host, visit));
    for gpu in &mut snapshot.gpus {
        scatter(take(&mut gpu.missing), take(&mut gpu.partial), |visit| gpu.visit_readings(visit));
        for process in gpu.processes.items_mut() {
            let (missing, partial) = (take(&mut process.missing), take(&mut process.partial));
            scatter(missing, partial, |visit| process.visit_readings(visit));
        }
    }
    for job in &mut snapshot.jobs {
        scatter(take(&mut job.missing), take(&mut job.partial), |visit| job.visit_readings(visit));
    }
    limits::enforce(&mut snapshot).map_err(DecodeError::Excessive)?;
    snapshot.verdicts_mut().for_each(place_figures);
    Ok(snapshot)
}

/// Finds where each figure stands in a verdict's evidence. Schema 1 does not store those places,
/// but lists the figures in the order in which the evidence has them, in the default units.
fn place_figures(verdict: &mut Verdict) {
    let mut from = 0;
    for figure in &mut verdict.figures {
        let written = plain(figure.unit, figure.value);
        if let Some(offset) = verdict.evidence[from..].find(&written) {
            figure.span = from + offset..from + offset + written.len();
            from = figure.span.end;
        }
    }
}

/// Works out why a line was refused. A newer schema or another kind may not parse as a snapshot at
/// all, so those two fields are parsed separately.
fn diagnose(line: &[u8], error: Option<serde_json::Error>) -> DecodeError {
    #[derive(Deserialize)]
    struct Versioned {
        schema: u64,
        kind: Option<Text>,
    }
    match (serde_json::from_slice(line), error) {
        (Ok(Versioned { schema, .. }), _) if schema > SCHEMA.into() => {
            DecodeError::NewerSchema(schema)
        }
        (Ok(Versioned { kind: Some(kind), .. }), _) => DecodeError::OtherKind(kind),
        (_, Some(error)) if error.is_eof() => DecodeError::Corrupt("it is cut short".into()),
        (_, Some(error)) if error.is_syntax() => DecodeError::Corrupt("it is not JSON".into()),
        _ => DecodeError::Corrupt("it is not a gputop snapshot".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::stack::{Frame, StackGroup};
    use crate::snapshot::{Process, Reading};
    use crate::testing::demo_snapshot;

    #[test]
    fn stacks_come_back_with_their_reasons_and_give_way_if_they_are_too_large() {
        let mut snapshot = crate::testing::demo_with_stacks();
        let read = decode(&encode(snapshot.clone()).unwrap()).unwrap();
        for (read, written) in read.jobs.iter().zip(&snapshot.jobs) {
            assert_eq!((&read.stacks, &read.waits), (&written.stacks, &written.waits));
        }
        let frame = Frame { file: "f".repeat(500).into(), ..Frame::default() };
        let group = StackGroup { frames: vec![frame; 200], ..StackGroup::default() };
        snapshot.jobs[0].stacks = Some(Reading::Value(vec![group; 256]));
        let read = decode(&encode_within_limits(snapshot.clone()).unwrap()).unwrap();
        assert!(read.jobs[0].stacks.as_ref().unwrap().missing().unwrap().detail.contains("large"));
        assert_eq!(read.processes().count(), snapshot.processes().count());
    }

    #[test]
    fn a_line_for_a_recording_is_one_that_can_be_read() {
        // The first line is just too long, as each quote takes two bytes. The second has too many
        // processes.
        for (count, command_bytes, kept) in [(2050, 4096, 2050), (30_000, 10, 7500)] {
            let process = |pid| Process {
                command: Reading::Value("\"".repeat(command_bytes).into()),
                ..Process::new(pid)
            };
            let mut snapshot = demo_snapshot(0);
            snapshot.gpus.truncate(1);
            snapshot.gpus[0].processes = Reading::Value((0..count).map(process).collect());
            assert!(decode(&encode(snapshot.clone()).unwrap()).is_err());
            let read = decode(&encode_within_limits(snapshot).unwrap()).unwrap();
            let processes = &read.gpus[0].processes;
            assert_eq!(
                (processes.items().len(), processes.partial().is_some()),
                (kept, kept < count as usize)
            );
        }
    }
}
