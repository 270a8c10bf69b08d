//! The thread that reads a recording at the pace that the user asks for.

use std::collections::HashSet;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use crate::history::archive::Archive;
use crate::snapshot::{Snapshot, Text};
use crate::sources::playback::{Control, Playback};
use crate::sources::{Disconnected, Waker};

const SPEEDS: [u32; 7] = [1, 2, 4, 10, 30, 100, 600];
const SHORTEST_LEAD_IN: SignedDuration = SignedDuration::from_secs(300);
const MIN_FRAME: Duration = Duration::from_millis(50);
const MAX_BATCH: usize = 64;

pub struct Delivery {
    pub snapshots: Vec<Snapshot>,
    pub playback: Playback,
    pub warning: Option<Text>,
}

pub struct Player {
    archive: Archive,
    pub playback: Playback,
    /// The time of the newest snapshot handed out.
    shown: Timestamp,
    /// How much is read before a jump's target, so that the charts have a past.
    lead_in: SignedDuration,
    has_jumped: bool,
    /// The time of the first snapshot.
    start: Timestamp,
    /// Whether the charts have been filled, which is done when their window is first known.
    is_filled: bool,
    upcoming: Option<Snapshot>,
    round: Round,
    /// Time that has been played since `shown`, but was too short for the next snapshot.
    played: Duration,
    batch: Vec<Snapshot>,
    problem: Option<Text>,
    outbox: SyncSender<Delivery>,
    waker: Waker,
}

/// One snapshot of each host. A step moves by one round.
#[derive(Default)]
struct Round {
    start: Timestamp,
    hosts: HashSet<Text>,
}

impl Round {
    fn is_ended_by(&self, snapshot: &Snapshot) -> bool {
        self.hosts.is_empty() || self.hosts.contains(&snapshot.host.name)
    }
}

impl Player {
    pub fn new(
        archive: Archive,
        first: Snapshot,
        outbox: SyncSender<Delivery>,
        waker: Waker,
    ) -> Self {
        Self {
            archive,
            playback: Playback {
                paused: false,
                speed: 1,
                progress: 0.0,
                ended: false,
                seeking: false,
            },
            shown: first.time,
            lead_in: SHORTEST_LEAD_IN,
            has_jumped: false,
            start: first.time,
            is_filled: false,
            upcoming: Some(first),
            round: Round::default(),
            played: Duration::ZERO,
            batch: Vec::new(),
            problem: None,
            outbox,
            waker,
        }
    }

    /// Plays and obeys `controls` until the consumer has gone.
    pub fn run(mut self, controls: &Receiver<Control>) -> Result<(), Disconnected> {
        self.step()?;
        loop {
            let started = Instant::now();
            self.deliver()?;
            let frame = if self.playback.paused || self.playback.ended {
                Duration::MAX
            } else {
                let left = self.next_step().saturating_sub(self.played);
                MIN_FRAME.max(left / self.playback.speed)
            };
            match controls.recv_timeout(frame.saturating_sub(started.elapsed())) {
                Ok(control) => self.apply(control)?,
                Err(RecvTimeoutError::Timeout) => self.play(frame * self.playback.speed),
                Err(RecvTimeoutError::Disconnected) => return Err(Disconnected),
            }
        }
    }

    /// Returns the recorded time until the next snapshot. A gap in the recording counts as one
    /// second.
    fn next_step(&self) -> Duration {
        let Some(next) = &self.upcoming else { return Duration::MAX };
        let seconds = next.time.duration_since(self.shown).as_secs_f64().max(0.0);
        Duration::from_secs_f64(if seconds > next.longest_step_seconds() { 1.0 } else { seconds })
    }

    fn play(&mut self, recorded_time: Duration) {
        let mut played = self.played + recorded_time;
        while let Some(left) = played.checked_sub(self.next_step()) {
            self.advance();
            played = left;
            // If reading cannot keep up with the speed, the rest of the time is dropped and never
            // caught up.
            if self.batch.len() >= MAX_BATCH {
                return;
            }
        }
        self.played = played;
    }

    fn apply(&mut self, control: Control) -> Result<(), Disconnected> {
        let has_ended = self.upcoming.is_none();
        let Playback { paused, speed, .. } = &mut self.playback;
        *paused |= matches!(control, Control::StepForward | Control::StepBack);
        match control {
            Control::TogglePause if has_ended && !*paused => self.jump(self.start)?,
            Control::TogglePause => *paused = !*paused,
            Control::Faster => *speed = SPEEDS.into_iter().find(|s| s > speed).unwrap_or(*speed),
            Control::Slower => *speed = SPEEDS.into_iter().rfind(|s| s < speed).unwrap_or(*speed),
            Control::StepForward => self.step()?,
            Control::StepBack => {
                self.jump(before(self.round.start, SignedDuration::from_millis(1)))?;
            }
            Control::Jump(time) => {
                self.jump(time)?;
                self.warn_if_far_from(time);
            }
            Control::Window(seconds) => {
                let lead_in = SHORTEST_LEAD_IN.max(SignedDuration::from_secs(seconds.into()));
                let was_shorter = std::mem::replace(&mut self.lead_in, lead_in) < lead_in;
                if was_shorter && self.has_jumped {
                    self.jump(self.shown)?;
                }
                if !std::mem::replace(&mut self.is_filled, true) {
                    self.fill(seconds)?;
                }
            }
        }
        Ok(())
    }

    /// Plays the first `seconds` at once, so that the charts open full. A pipe may be live, and is
    /// not waited for.
    fn fill(&mut self, seconds: u32) -> Result<(), Disconnected> {
        let end = self.start.checked_add(SignedDuration::from_secs(seconds.into()));
        let Some(end) = end.ok().filter(|_| !self.archive.has_a_pipe()) else { return Ok(()) };
        self.playback.seeking = true;
        self.advance_while(|_, next| next.time <= end)?;
        self.playback.seeking = false;
        Ok(())
    }

    fn step(&mut self) -> Result<(), Disconnected> {
        self.advance();
        self.advance_while(|round, next| !round.is_ended_by(next))
    }

    /// Shows the last snapshot up to `target`, or the very first if none is that early.
    fn jump(&mut self, target: Timestamp) -> Result<(), Disconnected> {
        if self.archive.has_a_pipe() {
            self.problem = Some("A pipe can only be played forwards; give the file's name.".into());
            return Ok(());
        }
        if let Err(refusal) = self.rewind_to_lead_in(target) {
            self.problem = Some(explain(&refusal));
            return Ok(());
        }
        self.has_jumped = true;
        self.round = Round::default();
        self.playback.seeking = true;
        self.read_ahead();
        self.advance();
        self.advance_while(|_, next| next.time <= target)?;
        self.playback.seeking = false;
        Ok(())
    }

    fn warn_if_far_from(&mut self, target: Timestamp) {
        let Some(shown) = self.batch.last() else { return };
        let seconds = target.duration_since(shown.time).as_secs_f64();
        if seconds.abs() <= shown.longest_step_seconds() {
            return;
        }
        let warning = if seconds < 0.0 {
            "The recording starts after that time."
        } else if self.upcoming.is_none() {
            "The recording ends before that time."
        } else {
            "The recording has a gap at that time; this is the sample before it."
        };
        self.problem.get_or_insert(warning.into());
    }

    /// Seeks to `lead_in` before the last snapshot that precedes `target`. The lead-in is not
    /// counted from the target, which may lie in a gap.
    fn rewind_to_lead_in(&mut self, target: Timestamp) -> anyhow::Result<()> {
        let found = self.archive.seek(target)?.unwrap_or(target);
        self.archive.seek(before(found, self.lead_in)).map(drop)
    }

    fn advance_while(
        &mut self,
        wanted: impl Fn(&Round, &Snapshot) -> bool,
    ) -> Result<(), Disconnected> {
        while self.upcoming.as_ref().is_some_and(|next| wanted(&self.round, next)) {
            if self.batch.len() >= MAX_BATCH {
                self.deliver()?;
            }
            self.advance();
        }
        Ok(())
    }

    fn advance(&mut self) {
        let Some(snapshot) = self.upcoming.take() else { return };
        if self.round.is_ended_by(&snapshot) {
            self.round = Round { start: snapshot.time, hosts: HashSet::new() };
        }
        self.round.start = self.round.start.min(snapshot.time);
        self.round.hosts.insert(snapshot.host.name.clone());
        self.shown = snapshot.time;
        self.played = Duration::ZERO;
        self.batch.push(snapshot);
        self.read_ahead();
    }

    fn read_ahead(&mut self) {
        self.upcoming = self.archive.read_joined().unwrap_or_else(|refusal| {
            self.problem = Some(explain(&refusal));
            None
        });
    }

    fn deliver(&mut self) -> Result<(), Disconnected> {
        self.playback.ended = self.upcoming.is_none();
        self.playback.progress = if self.playback.ended { 1.0 } else { self.archive.progress() };
        let warning = self.problem.take().or(self.archive.take_warnings().pop());
        let snapshots = std::mem::take(&mut self.batch);
        self.outbox
            .send(Delivery { snapshots, playback: self.playback, warning })
            .map_err(|_| Disconnected)?;
        (self.waker)();
        Ok(())
    }
}

fn explain(refusal: &anyhow::Error) -> Text {
    format!("The recording cannot be read further: {refusal:#}").into()
}

fn before(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_sub(by).unwrap_or(time)
}
