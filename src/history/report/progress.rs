//! Shows a progress bar on stderr while a long recording is read.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const REDRAW: Duration = Duration::from_millis(100);
const WIDTH: usize = 30;

/// A progress bar, which is wiped when dropped.
pub struct Progress {
    /// When to draw next, or `None` if stderr is not a terminal.
    next_draw: Option<Instant>,
    is_shown: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            next_draw: io::stderr().is_terminal().then(|| Instant::now() + REDRAW),
            is_shown: false,
        }
    }

    pub fn show(&mut self, share: impl FnOnce() -> f64) {
        if self.next_draw.is_none_or(|next| next > Instant::now()) {
            return;
        }
        let share = share();
        let bar = "#".repeat((share * WIDTH as f64) as usize);
        let _ = write!(io::stderr(), "\rReading [{bar:<WIDTH$}] {:3.0}%", share * 100.0);
        (self.next_draw, self.is_shown) = (Some(Instant::now() + REDRAW), true);
    }

    pub fn wipe(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            let _ = write!(io::stderr(), "\r{:1$}\r", "", WIDTH + "Reading [] 100%".len());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.wipe();
    }
}
