//! The binary on a pseudo-terminal, with an emulator that keeps what a user would see.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Action, LocalModes, Winsize, tcflow, tcgetattr, tcsetwinsize};

use super::run::DEADLINE;

pub const END: &str = "\x1b[F";
pub const F2: &str = "\x1bOQ";
pub const F9: &str = "\x1b[20~";
pub const F10: &str = "\x1b[21~";
pub const F12: &str = "\x1b[24~";

/// A running gputop, which ends when this is dropped.
pub struct Pty {
    child: Child,
    /// `None` once the terminal has gone away.
    master: Option<File>,
    /// The terminal's own end is kept open, so that its modes can be read after gputop has ended.
    slave: File,
    emulator: vt100::Parser,
    /// Everything that gputop has written.
    pub output: Vec<u8>,
}

impl Pty {
    pub fn start(command: &mut Command, columns: u16, rows: u16) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        tcsetwinsize(&master, size(columns, rows)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(ptsname(&master, []).unwrap(), flags, Mode::empty()).unwrap();
        let copy = || slave.try_clone().unwrap();
        command.stdin(copy()).stdout(copy()).stderr(copy());
        #[allow(unsafe_code)]
        // SAFETY: between fork and exec the closure only makes two system calls, and stdin is open.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(std::os::fd::BorrowedFd::borrow_raw(0))?)
            });
        }
        let [columns, rows] = shown(columns, rows);
        Self {
            child: command.spawn().unwrap(),
            master: Some(master.into()),
            slave: slave.into(),
            emulator: vt100::Parser::new(rows, columns, 0),
            output: Vec::new(),
        }
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.master.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        tcsetwinsize(&self.slave, size(columns, rows)).unwrap();
        let [columns, rows] = shown(columns, rows);
        self.emulator.screen_mut().set_size(rows, columns);
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Suspends the terminal's output as Ctrl-S does, so that every write blocks.
    pub fn suspend_output(&mut self) -> &mut Self {
        tcflow(&self.slave, Action::OOff).unwrap();
        self
    }

    /// Closes the terminal, as a dropped ssh connection does.
    pub fn hang_up(&mut self) -> &mut Self {
        self.master = None;
        self
    }

    /// Takes in what has been written, waiting briefly. Says whether there was anything.
    fn take_in(&mut self) -> bool {
        let brief = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
        let mut watched: Vec<_> =
            self.master.iter().map(|master| PollFd::new(master, PollFlags::IN)).collect();
        if poll(&mut watched, Some(&brief)) != Ok(1) {
            return false;
        }
        let mut chunk = [0; 1 << 16];
        let count = self.master.as_ref().unwrap().read(&mut chunk).unwrap_or(0);
        self.emulator.process(&chunk[..count]);
        self.output.extend(&chunk[..count]);
        count > 0
    }

    pub fn until(&mut self, what: &str, mut test: impl FnMut(&mut Self) -> bool) -> &mut Self {
        let deadline = Instant::now() + DEADLINE;
        while !test(self) {
            let screen = || self.screen().contents();
            assert!(Instant::now() < deadline, "never saw {what}:\n{}", screen());
            self.take_in();
        }
        self
    }

    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.until(text, |pty| pty.screen().contents().contains(text))
    }

    /// Waits for one line that has all these texts.
    pub fn shows_line(&mut self, texts: &[&str]) -> &mut Self {
        self.until(&texts.join(" and "), |pty| {
            let mut lines = pty.screen().rows(0, u16::MAX);
            lines.any(|line| texts.iter().all(|text| line.contains(text)))
        })
    }

    pub fn ends(&mut self) -> ExitStatus {
        self.until("it end", |pty| pty.child.try_wait().unwrap().is_some());
        while self.take_in() {}
        self.child.wait().unwrap()
    }

    pub fn is_stopped(&self) -> bool {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        stat.contains(") T ")
    }

    /// Whether the terminal is as a shell needs it.
    pub fn is_restored(&self) -> bool {
        let cooked = LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG;
        let screen = self.screen();
        tcgetattr(&self.slave).unwrap().local_modes.contains(cooked)
            && !screen.alternate_screen()
            && !screen.hide_cursor()
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
    }
}

fn size(columns: u16, rows: u16) -> Winsize {
    Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 }
}

/// The emulator's size. A terminal that reports no size is taken to be 80 by 24.
fn shown(columns: u16, rows: u16) -> [std::num::NonZero<u16>; 2] {
    [(columns, 80), (rows, 24)]
        .map(|(size, usual)| size.try_into().or(u16::try_into(usual)).unwrap())
}

impl Drop for Pty {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
