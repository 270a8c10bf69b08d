//! The threads that turn keys, signals and a lost terminal into events on one channel.

use std::ffi::c_int;
use std::sync::mpsc::Sender;
use std::time::Duration;
use std::{io, thread};

use signal_hook::consts::{
    SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH,
    SIGXCPU,
};
use signal_hook::iterator::Signals;

use super::background::{Filtered, Osc11Filter};
use super::terminal;
use crate::ui::series::HostSeries;
use crate::ui::state::Notice;

/// How long the loop gets to end by itself before the process exits without it. The loop may be
/// stuck writing to a stalled terminal.
const GRACE: Duration = Duration::from_millis(700);

pub enum Event {
    Snapshots,
    /// The series of the last hour, read from the history folder.
    Past(Box<HostSeries>),
    Input(crossterm::event::Event),
    /// The terminal's background colour, as `0xRRGGBB`.
    Background(u32),
    Signal(c_int),
    Notice(Notice),
}

/// Asks the loop to end because of a signal, and exits the process if the loop does not.
fn end_by(signal: c_int, events: &Sender<Event>) -> ! {
    drop(events.send(Event::Signal(signal)));
    thread::sleep(GRACE);
    drop(crossterm::terminal::disable_raw_mode());
    signal_hook::low_level::exit(128 + signal)
}

pub fn watch_signals(events: &Sender<Event>) -> io::Result<()> {
    let ending = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM, SIGXCPU, SIGUSR1, SIGUSR2];
    let mut signals = Signals::new(ending.into_iter().chain([SIGTSTP, SIGCONT, SIGWINCH]))?;
    let events = events.clone();
    thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in &mut signals {
            match signal {
                SIGTSTP | SIGCONT | SIGWINCH => drop(events.send(Event::Signal(signal))),
                _ => end_by(signal, &events),
            }
        }
    })?;
    Ok(())
}

pub fn watch_terminal(events: &Sender<Event>) -> io::Result<()> {
    let keys = events.clone();
    thread::Builder::new().name("keys".into()).spawn(move || {
        let mut filter = Osc11Filter::default();
        loop {
            match crossterm::event::read() {
                Ok(input) => {
                    for filtered in filter.pass(input) {
                        let _ = keys.send(match filtered {
                            Filtered::Input(input) => Event::Input(input),
                            Filtered::Background(color) => Event::Background(color),
                        });
                    }
                }
                // Reading also fails if the size is unknown after a resize, so try again.
                Err(_) => thread::sleep(Duration::from_millis(100)),
            }
        }
    })?;
    // crossterm's reader spins on a terminal that has gone, and SIGHUP may never come.
    let events = events.clone();
    thread::Builder::new().name("hang-up".into()).spawn(move || {
        if terminal::hangs_up(None) {
            end_by(SIGHUP, &events)
        }
    })?;
    Ok(())
}
