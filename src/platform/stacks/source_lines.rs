//! Looks up the text of the lines that frames point at. The files may lie on the very file system
//! that a job hangs on, so they are read on a worker.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::{Duration, Instant};

use crate::platform::secrets::source_line;
use crate::platform::worker::Worker;
use crate::platform::{ProcessView, Root};
use crate::snapshot::stack::Frame;
use crate::snapshot::{Process, Text};

const TIMEOUT: Duration = Duration::from_millis(100);
const MAX_FILE: u64 = 4 << 20;
/// The most bytes that are kept of a line.
const MAX_LINE: usize = 200;
/// The most bytes of a line that are masked. The time for that grows with the square of the length.
const MAX_MASKED: usize = 2048;
const MAX_REMEMBERED: usize = 4096;
/// A process's start is known only to within a second, and it reads its files after that.
const START_MARGIN_SECONDS: i64 = 2;

/// A line of a file, as one process sees the file.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Wanted {
    pid: u32,
    uid: Option<u32>,
    /// When the process started, in Unix seconds.
    started: i64,
    file: Text,
    line: u32,
}

type Lines = Vec<(Wanted, Option<Text>)>;

pub struct SourceLines {
    worker: Worker<Vec<Wanted>, Lines>,
    known: HashMap<Wanted, Option<Text>>,
}

impl SourceLines {
    pub fn new(root: &Root) -> Self {
        let root = root.clone();
        let read_all = move |all: Vec<Wanted>| {
            all.into_iter().map(|wanted| (wanted.clone(), read(&root, &wanted))).collect()
        };
        Self { worker: Worker::spawn("source", move || read_all.clone()), known: HashMap::new() }
    }

    /// Sets the `source` of frames of `process`, where their lines can be read in time.
    pub fn fill_in(&mut self, process: &Process, frames: Vec<&mut Frame>) {
        let Some(started) = process.started.get().map(|it| it.0.as_second()) else { return };
        let wanted = |frame: &Frame| {
            let (file, line) = (frame.file.clone(), frame.line);
            Wanted { pid: process.pid, uid: process.uid, started, file, line }
        };
        if self.known.len() >= MAX_REMEMBERED {
            self.known.clear();
        }
        let all = frames.iter().map(|frame| wanted(frame));
        let unknown: Vec<Wanted> = all.filter(|it| !self.known.contains_key(it)).collect();
        if !unknown.is_empty() {
            self.worker.ask(unknown);
            let answer = self.worker.answer(Instant::now() + TIMEOUT);
            self.known.extend(answer.and_then(Result::ok).unwrap_or_default());
        }
        for frame in frames {
            frame.source = self.known.get(&wanted(frame)).cloned().flatten();
        }
    }
}

/// A process can name any path as a frame's file. So only a plain Python file is read, and only if
/// the process's owner could read it too.
fn read(root: &Root, wanted: &Wanted) -> Option<Text> {
    let path = ProcessView::new(root, wanted.pid).path(&*wanted.file);
    let is_plain = wanted.file.ends_with(".py") && path.metadata().ok()?.is_file();
    let mut options = File::options();
    options.read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    let file = is_plain.then(|| options.open(path).ok())??;
    file.metadata().ok().filter(|metadata| may_show(metadata, wanted))?;
    let mut lines = BufReader::new(file.take(MAX_FILE)).split(b'\n');
    let mut bytes = lines.nth(wanted.line.checked_sub(1)? as usize)?.ok()?;
    bytes.truncate(MAX_MASKED);
    let mut text = source_line(&String::from_utf8_lossy(&bytes));
    text.truncate(MAX_LINE);
    Some(text).filter(|text| !text.is_empty())
}

/// A file that has changed since the process started may have other lines than those that run.
fn may_show(file: &Metadata, wanted: &Wanted) -> bool {
    let is_same_user = wanted.uid == Some(rustix::process::geteuid().as_raw());
    let is_readable = is_same_user || Some(file.uid()) == wanted.uid || file.mode() & 0o004 != 0;
    file.is_file() && is_readable && file.ctime() <= wanted.started + START_MARGIN_SECONDS
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::testing::Folder;

    #[test]
    fn only_a_line_that_the_process_runs_and_may_read_is_shown_and_without_its_secrets() {
        let folder = Folder::new();
        let text = b"import os\r\n    login(token=\"abcdefgh12345\")  # \x1b[2J \xff\r\n";
        for name in ["a.py", "a.txt", "private.py"] {
            folder.put(&format!("proc/7/root/{name}"), text);
        }
        let private = folder.dir().path().join("proc/7/root/private.py");
        std::fs::set_permissions(private, PermissionsExt::from_mode(0o600)).unwrap();
        let now = jiff::Timestamp::now().as_second();
        let line = |file: &'static str, line, started| {
            let wanted = Wanted { pid: 7, uid: Some(54321), started, file: file.into(), line };
            read(&Root::at(folder.dir().path()), &wanted)
        };
        assert_eq!(line("/a.py", 2, now).unwrap(), "login(token=\"***\")  # \u{fffd}[2J \u{fffd}");
        for (file, number, started) in
            [("/a.py", 1, now - 60), ("/a.py", 0, now), ("/a.py", 9, now), ("/a.txt", 1, now)]
        {
            assert_eq!(line(file, number, started), None, "{file}:{number}");
        }
        assert_eq!(line("/private.py", 1, now), None);
        folder.put("proc/7/root/table.py", format!("words = [{}]", "'a', ".repeat(200_000)));
        assert!(line("/table.py", 1, now).unwrap().starts_with("words = ['a', 'a', "));
    }
}
