//! Runs the live view: waits for an event, changes the state, and draws a frame.
//!
//! Other threads send an `Event` over one channel when snapshots arrive, a key is pressed or a
//! signal comes. The loop takes new snapshots from the source into the [`State`]. It passes keys
//! and clicks to `input`, which changes the state and returns an `Effect` for anything that needs
//! I/O. Then `terminal` draws the state with [`crate::ui::draw`]. Slow work, such as saving the
//! settings, runs on a thread of its own and reports back as an event.

mod actions;
pub mod backend;
mod background;
mod events;
mod fleet;
mod input;
mod jump;
pub mod live;
mod navigation;
mod past;
mod prompt;
mod selection;
mod setup;
mod signals;
pub mod terminal;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::Timespec;
use rustix::process::{Signal as Os, kill_current_process_group};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGTSTP, SIGWINCH};

use self::actions::Effect;
use self::events::Event;
use self::input::on_input;
pub use self::past::Past;
use self::terminal::Tui;
use crate::backends::{Demand, StacksOf};
use crate::command::feed::Listener;
use crate::command::warn;
use crate::config::{self, settings::Settings};
use crate::export::Notifier;
use crate::history::{FilteredRecorder, Recorder, Tee};
use crate::input::filter::{Filter, Unmatched};
use crate::sources::playback::Control;
use crate::sources::{Phase, Source, Waker};
use crate::ui::glyphs::Glyphs;
use crate::ui::state::{Colors, Notice, Pane, Recipient, Screen, Signal, State};

/// Opens a source that reads what is demanded, and calls the waker when it has new snapshots.
pub type Open<'a> = Box<dyn FnOnce(Demand, Waker) -> Result<Box<dyn Source>> + 'a>;

pub struct App<'a> {
    pub state: State,
    pub config_path: Option<PathBuf>,
    /// The settings from the config file and the flags. Only changes to these are saved, as a flag
    /// is meant for one run.
    pub at_start: Settings,
    /// The thread that was last started to save the settings. It returns what has been saved.
    pub saving: Option<JoinHandle<Settings>>,
    pub filter: Filter,
    /// Whether the view ends when the job does that its source follows.
    pub until_end: bool,
    /// The recorder that the flags ask for. It moves into `tee` once the source is open.
    pub recorder: Option<Recorder>,
    pub tee: Option<Tee>,
    pub past: Option<Past>,
    pub notifier: Option<Notifier>,
    pub open_demo: Option<Open<'a>>,
}

/// The parts that exist only while the view runs.
struct Running {
    tui: Tui,
    source: Box<dyn Source>,
    events: Sender<Event>,
    waker: Waker,
    /// The filter's entries that have matched nothing yet, and how many more batches of snapshots
    /// to wait for before telling the user. The first snapshots lack UUIDs and users.
    unmatched: Option<(Unmatched, u32)>,
}

impl App<'_> {
    /// Shows the view until the user or a signal ends it, and returns the exit status.
    pub fn run(mut self, open: Open<'_>) -> Result<i32> {
        let status = match self.show(open) {
            // Any use of a lost terminal can fail before the hang-up arrives as an event.
            Err(_) if terminal::hangs_up(Some(&Timespec::default())) => Ok(128 + SIGHUP),
            status => status,
        };
        // However the view ended, the settings and the recording must still reach the disk.
        self.saving.map(JoinHandle::join);
        self.tee.map_or(Ok(()), Tee::finish)?;
        if let Phase::Ended(text) | Phase::NotFound(text) = &self.state.phase {
            warn(text);
            self.notifier.iter_mut().for_each(|notifier| notifier.hang_up(false));
        }
        status
    }

    fn show(&mut self, open: Open<'_>) -> Result<i32> {
        let (events, inbox) = mpsc::channel();
        let sender = events.clone();
        let waker: Waker = Arc::new(move || drop(sender.send(Event::Snapshots)));
        let mut demand = self.demand();
        let source = match self.recorder.take() {
            Some(recorder) => {
                let tee = Tee::open(|waker| open(demand, waker), Arc::clone(&waker))?;
                tee.record(FilteredRecorder::new(recorder, &self.filter, None))?;
                self.tee.insert(tee).outlet()
            }
            None => open(demand, Arc::clone(&waker))?,
        };
        if let Some(past) = &self.past {
            past.start(&self.filter, events.clone())?;
        }
        events::watch_signals(&events)?;
        let tui = Tui::enter().context("cannot read keys; --once needs no keyboard")?;
        let unmatched = Some((Unmatched::of(&self.filter), 3));
        let mut running = Running { tui, source, events, waker, unmatched };
        events::watch_terminal(&running.events)?;
        if self.state.look.colors != Colors::None && self.state.look.glyphs == Glyphs::Unicode {
            terminal::send(background::QUESTION.as_bytes())?;
        }
        let mut window = 0;
        loop {
            if window != self.state.settings.window_seconds {
                window = self.state.settings.window_seconds;
                running.source.control(Control::Window(window));
            }
            // Handle all events that have piled up, and then draw a single frame.
            let patience = self.state.notice.as_ref().map_or(Duration::MAX, |it| it.time_left);
            let waiting = Instant::now();
            let first = inbox.recv_timeout(patience).ok();
            self.state.notice.take_if(|notice| notice.ends_after(waiting.elapsed()));
            for event in first.into_iter().chain(inbox.try_iter()) {
                if let Some(status) = self.handle(event, &mut running)? {
                    return Ok(status);
                }
            }
            if running.tui.draw(&mut self.state).is_err() {
                return Ok(128 + SIGHUP);
            }
            if demand != self.demand() {
                demand = self.demand();
                running.source.demand(demand);
            }
        }
    }

    /// What the source should read. Costly values are read only while the screen shows them or a
    /// recording stores them.
    fn demand(&self) -> Demand {
        let (state, stored) = (&self.state, self.state.recording);
        let charted = state.charts().iter().any(|&name| matches!(name, "pcie_rx" | "pcie_tx"));
        let detail = stored || matches!(state.screen, Screen::Gpu(Pane::Details | Pane::Counters));
        let stacks = state.shown_job().map(|(_, job)| StacksOf::JobOf(job.pid));
        let shows_counters = detail || charted || state.screen == Screen::Gpu(Pane::Specs);
        Demand {
            detail,
            link_rates: stored || charted || state.screen == Screen::Gpu(Pane::Details),
            provisional: !shows_counters && stacks.is_none() && state.screen != Screen::Process,
            relatives: state.screen == Screen::Process,
            stacks,
            servers: state.settings.servers,
            ..Demand::gauges(state.settings.interval)
        }
    }

    /// Returns the exit status if the view is to end.
    fn handle(&mut self, event: Event, running: &mut Running) -> Result<Option<i32>> {
        match event {
            Event::Snapshots => {
                self.take_snapshots(running);
                return Ok(self.follow_phase(running.source.phase()));
            }
            Event::Past(series) => {
                if let Some(past) = self.past.take() {
                    past.put_before(*series, &mut self.state);
                }
            }
            Event::Background(color) => self.state.look.background = Some(color),
            Event::Notice(notice) => self.state.notice = Some(notice),
            Event::Signal(SIGWINCH) => running.tui.repaint()?,
            Event::Signal(SIGCONT) => running.tui.resume()?,
            Event::Signal(SIGTSTP) => running.tui.suspend()?,
            Event::Signal(signal) => return Ok(Some(128 + signal)),
            Event::Input(input) => match on_input(&mut self.state, &input) {
                Some(Effect::Quit) => return Ok(Some(0)),
                // Stop the whole group, as the terminal would, so that a script that started gputop
                // stops too.
                Some(Effect::Suspend) => kill_current_process_group(Os::TSTP)?,
                Some(Effect::Repaint) => running.tui.repaint()?,
                Some(Effect::Save) => self.save(running.events.clone())?,
                Some(Effect::Send(recipients, signal)) => {
                    send(recipients, signal, running.events.clone())?
                }
                Some(Effect::Replay(control)) => running.source.control(control),
                Some(Effect::StartDemo) => {
                    let Some(open) = self.open_demo.take() else { return Ok(None) };
                    running.source = open(self.demand(), Arc::clone(&running.waker))?;
                    (self.tee, self.past) = (None, None);
                    (self.notifier, running.unmatched) = (None, None);
                    self.state.recording = false;
                    self.filter = Filter::default();
                    self.state.signals_off = Some(SIMULATED);
                    self.state.live.clear();
                }
                None => {}
            },
        }
        Ok(None)
    }

    fn take_snapshots(&mut self, running: &mut Running) {
        let Running { source, unmatched, .. } = running;
        let mut snapshots = source.poll();
        if let Some((entries, batches_left)) = unmatched {
            snapshots.iter().for_each(|snapshot| entries.see(snapshot));
            *batches_left -= u32::from(snapshots.iter().any(|snapshot| !snapshot.gpus.is_empty()));
        }
        let named = unmatched.take_if(|(_, left)| *left == 0).and_then(|(it, _)| it.message());
        self.filter.apply_to_all(&mut snapshots);
        self.notifier.iter_mut().for_each(|notifier| notifier.offer(&snapshots));
        let warning = source.take_warning().map(|warning| warning.to_string()).or(named);
        let unsent = || self.notifier.as_mut()?.take_problem().map(Notice::loss);
        if let Some(notice) = warning.map(Notice::problem).or_else(unsent) {
            self.state.notice = Some(notice);
        }
        if let Some(Err(error)) = self.tee.as_ref().map(Tee::check) {
            self.state.recording = false;
            self.state.notice = Some(Notice::loss(format!("Recording stopped: {error:#}")));
        }
        self.past.take_if(|past| !past.keep(&snapshots));
        self.state.playback = source.playback();
        if self.filter.job.is_some() && self.state.look.remote {
            self.state.drop_hosts_without_gpus(&mut snapshots);
        }
        snapshots.into_iter().for_each(|snapshot| self.state.take_in(snapshot));
    }

    /// Shows a change in the job that the source follows. Returns the exit status if the view is to
    /// end with the job.
    fn follow_phase(&mut self, phase: Phase) -> Option<i32> {
        if std::mem::replace(&mut self.state.phase, phase) == self.state.phase {
            return None;
        }
        // The last snapshots of a job that no longer runs must not pass for the present.
        if self.state.phase != Phase::Running {
            self.state.live.clear();
        }
        match &self.state.phase {
            Phase::Ended(ending) => {
                self.notifier.iter_mut().for_each(|notifier| notifier.hear_end(ending));
                self.until_end.then_some(0)
            }
            Phase::NotFound(_) => Some(1),
            Phase::Waiting(_) | Phase::Running => None,
        }
    }

    /// Saves the settings on another thread, because a busy disk can take seconds to sync.
    fn save(&mut self, events: Sender<Event>) -> Result<()> {
        const NOWHERE: &str = "neither XDG_CONFIG_HOME nor HOME is set; give --config FILE";
        let (path, settings) = (self.config_path.clone(), self.state.settings.clone());
        let (earlier, at_start) = (self.saving.take(), self.at_start.clone());
        self.saving = Some(thread::Builder::new().spawn(move || {
            let before = earlier.and_then(|thread| thread.join().ok()).unwrap_or(at_start);
            let path = path.ok_or(NOWHERE.into());
            let saved =
                path.and_then(|path| config::save(&path, &before, &settings).map(|()| path));
            let (notice, saved) = match saved {
                Ok(path) => (Notice::news(format!("Saved to {}", path.display())), settings),
                Err(problem) => (Notice::problem(format!("Not saved: {problem}")), before),
            };
            let _ = events.send(Event::Notice(notice));
            saved
        })?);
        Ok(())
    }
}

/// The reason why no signal can be sent in the demo.
pub const SIMULATED: &str = "these processes are simulated";

/// Sends a signal from another thread, because sending reads `/proc`, which can block.
fn send(recipients: Vec<Recipient>, chosen: Signal, events: Sender<Event>) -> Result<()> {
    let work = move || events.send(Event::Notice(signals::send(&recipients, chosen)));
    thread::Builder::new().spawn(work)?;
    Ok(())
}
