//! Running the binary, and reading what it prints.

use std::io::{BufRead, BufReader};
use std::panic::resume_unwind;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

/// The longest wait for any condition. Its only purpose is that a failing test ends: no test
/// measures speed.
pub const DEADLINE: Duration = Duration::from_secs(180);

/// gputop with no config file and a UTF-8 locale.
pub fn gputop() -> Command {
    // A shell starts a background job with these signals ignored, and gputop would inherit that.
    for signal in [libc::SIGINT, libc::SIGQUIT] {
        #[allow(unsafe_code)]
        // SAFETY: the call installs no handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL)
        };
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_gputop"));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("LANG", "C.UTF-8").env("TERM", "xterm-256color").env("TZ", "UTC");
    command
}

pub fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error}: {json}"))
}

/// Why a GPU's or a process's value at a dotted path is missing.
pub fn reason<'a>(owner: &'a Value, path: &str) -> &'a str {
    let value = owner.pointer(&format!("/{}", path.replace('.', "/")));
    assert!(value.is_none_or(Value::is_null), "{path} is {value:?}");
    owner["missing"][path]["reason"]
        .as_str()
        .unwrap_or_else(|| panic!("{path} has no reason: {owner}"))
}

/// Waits until `attempt` gives something.
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + DEADLINE;
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(Instant::now() < deadline, "never saw {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Runs `work` on all the cases at once, so that runs which mostly wait do their waiting together.
pub fn side_by_side<C: Send, T: Send, const N: usize>(
    cases: [C; N],
    work: impl Fn(C) -> T + Sync,
) -> [T; N] {
    thread::scope(|scope| {
        let running = cases.map(|case| scope.spawn(|| work(case)));
        running.map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

pub trait Run {
    /// The exit status, stdout and stderr.
    fn outcome(&mut self) -> (i32, String, String);
    /// The stdout of a run that must succeed.
    fn text(&mut self) -> String;
    fn once(&mut self) -> Value;
    fn stream(&mut self, interval: &str) -> Stream;
}

impl Run for Command {
    fn outcome(&mut self) -> (i32, String, String) {
        let output = self.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap_or(-1), text(output.stdout), text(output.stderr))
    }

    fn text(&mut self) -> String {
        let (status, stdout, stderr) = self.outcome();
        assert_eq!(status, 0, "{stderr}");
        stdout
    }

    fn once(&mut self) -> Value {
        parse(&self.args(["--once", "--json"]).text())
    }

    fn stream(&mut self, interval: &str) -> Stream {
        let mut child =
            self.args(["--json", "--interval", interval]).stdout(Stdio::piped()).spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Stream { child, lines }
    }
}

/// A running `gputop --json`, which ends when this is dropped.
pub struct Stream {
    pub child: Child,
    lines: Receiver<String>,
}

impl Stream {
    pub fn next(&mut self) -> Value {
        parse(&self.lines.recv_timeout(DEADLINE).expect("the stream has stopped"))
    }

    /// The first snapshot from here on that passes the test.
    pub fn until(&mut self, what: &str, mut test: impl FnMut(&Value) -> bool) -> Value {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let snapshot = self.next();
            if test(&snapshot) {
                return snapshot;
            }
            assert!(Instant::now() < deadline, "never saw {what}; the last was {snapshot}");
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
