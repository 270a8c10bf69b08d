//! Wraps a source as a blocking iterator, for the commands that simply wait for each snapshot.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::host_limit::HostLimit;
use super::{Context, Exit};
use crate::backends::{Demand, Options, Wake};
use crate::input::filter::{Filter, Unmatched};
use crate::platform::signal::is_ignored;
use crate::snapshot::{Snapshot, Vendor};
use crate::sources::periodic::FirstSnapshot;
use crate::sources::{Phase, Source, Waker};

/// How long a command gets to finish its line after a signal, before the signal's default action
/// ends the process.
const GRACE: Duration = Duration::from_secs(2);

/// What ends a feed's wait.
pub enum Wakeup {
    Snapshots,
    /// Ends the feed, with the status to exit with.
    Stop(c_int),
}

/// An observer of every batch that a feed yields.
pub trait Listener {
    fn hear(&mut self, snapshots: &[Snapshot]);

    /// Hears that the job which the feed follows has ended.
    fn hear_end(&mut self, ending: &str);

    /// Ends the listener's work. `was_stopped` means that a signal stopped the feed, so the
    /// listener should hurry.
    fn hang_up(&mut self, was_stopped: bool);
}

/// Yields filtered snapshots in batches: one from this machine, or one from each remote host.
pub struct Feed {
    source: Box<dyn Source>,
    filter: Filter,
    events: Receiver<Wakeup>,
    pub sender: Sender<Wakeup>,
    limit: Option<HostLimit>,
    /// Whether the next batch must have a GPU.
    needs_gpus: bool,
    /// The filter entries to warn about if the first batch with a GPU does not match them. `None`
    /// after that batch.
    unmatched: Option<Unmatched>,
    phase: Phase,
    status: c_int,
    listener: Option<Box<dyn Listener>>,
}

impl Feed {
    /// Reads the source that the flags name, until each host has given `count` snapshots.
    pub fn open(context: &Context, demand: Demand, count: Option<u32>) -> Result<Self> {
        Self::new(context, demand, count, |demand, first_snapshot, waker| {
            context.open(&context.options, demand, first_snapshot, waker)
        })
    }

    /// Reads the source that the flags name, for a caller that must not wait for a slow driver.
    pub fn without_delay(context: &Context, demand: Demand) -> Result<Self> {
        Self::new(context, demand, None, |demand, _, waker| {
            context.open(&context.options, demand, FirstSnapshot::Brief, waker)
        })
    }

    /// Reads these vendors' GPUs, sleeping ones too, with every process, whatever the filters.
    pub fn of_vendors(context: &Context, vendors: &[Vendor], demand: Demand) -> Result<Self> {
        let options =
            Options { vendors: vendors.into(), wake: Wake::new(true), ..context.options.clone() };
        Self::unfiltered(context, &options, vendors.into(), demand)
    }

    /// Heeds only the filter's vendors, for a command that selects whole jobs by the other entries.
    pub fn of_whole_jobs(context: &Context, demand: Demand) -> Result<Self> {
        Self::unfiltered(context, &context.options, context.filter.vendors.clone(), demand)
    }

    /// Yields the GPUs that `demand` chooses among, with every process. The feed also reads the
    /// other vendors in `probed`, for [`Self::after_choosing`].
    pub fn for_choosing(context: &Context, probed: &[Vendor], demand: Demand) -> Result<Self> {
        let options = Options { vendors: probed.into(), ..context.options.clone() };
        Self::unfiltered(context, &options, Vec::from_iter(demand.choosing), demand)
    }

    /// Turns a feed for choosing into one that heeds the flags, and drops its earlier snapshots.
    pub fn after_choosing(mut self, context: &Context, demand: Demand) -> Self {
        self.source.demand(demand);
        self.source.poll();
        Self { filter: context.filter.clone(), ..self }
    }

    fn unfiltered(
        context: &Context,
        options: &Options,
        vendors: Vec<Vendor>,
        demand: Demand,
    ) -> Result<Self> {
        let feed = Self::new(context, demand, None, |demand, first_snapshot, waker| {
            context.open(options, demand, first_snapshot, waker)
        })?;
        Ok(Self { filter: Filter { vendors, ..Filter::default() }, ..feed.awaiting_processes() })
    }

    /// Like [`Self::open`], for a caller that starts the source itself.
    pub fn new(
        context: &Context,
        demand: Demand,
        count: Option<u32>,
        open: impl FnOnce(Demand, FirstSnapshot, Waker) -> Result<Box<dyn Source>>,
    ) -> Result<Self> {
        let single = count == Some(1);
        // A single snapshot should show the present, so its load covers a second at most.
        let longest = if single { Duration::from_secs(1) } else { Duration::MAX };
        let demand = Demand { interval: demand.interval.min(longest), ..demand };
        let (sender, events) = mpsc::channel();
        let wake = sender.clone();
        let waker = Arc::new(move || drop(wake.send(Wakeup::Snapshots)));
        let first_snapshot = if single { FirstSnapshot::Only } else { FirstSnapshot::Complete };
        // A remote host may come up later, so with `--ssh` only a single snapshot fails for lack of
        // GPUs. That failure names a job that is not found, which then needs no warning.
        let needs_gpus = single || !context.flags.is_remote();
        let job = context.filter.job.clone().filter(|_| !needs_gpus);
        Ok(Self {
            source: open(demand, first_snapshot(context.flags.machine.timeout), waker)?,
            filter: context.filter.clone(),
            events,
            sender,
            limit: count.map(HostLimit::new),
            needs_gpus,
            unmatched: Some(Unmatched::of(&Filter { job, ..context.filter.clone() })),
            phase: Phase::Running,
            status: 0,
            listener: None,
        })
    }

    /// Takes one snapshot of each host.
    pub fn once(context: &Context, demand: Demand) -> Result<Vec<Snapshot>> {
        Ok(Self::open(context, demand, Some(1))?.flatten().collect())
    }

    /// Takes one snapshot of each host, whatever the filters.
    pub fn of_whole_hosts(context: &Context, demand: Demand) -> Result<Vec<Snapshot>> {
        let feed = Self::open(context, demand, Some(1))?.silent();
        Ok(Self { filter: Filter::default(), ..feed }.flatten().collect())
    }

    /// Stops the warning about `--user` and `--pid` entries that match nothing, for a feed that
    /// starts before those processes do.
    pub fn awaiting_processes(self) -> Self {
        Self { unmatched: Some(Unmatched::of_gpus(&self.filter)), ..self }
    }

    /// Stops the warning about filter entries that match nothing, for a caller that gives its own.
    pub fn silent(self) -> Self {
        Self { unmatched: None, ..self }
    }

    pub fn telling(self, listener: Option<impl Listener + 'static>) -> Self {
        Self { listener: listener.map(|it| Box::new(it) as _), ..self }
    }

    /// Makes a signal end the feed between two snapshots, so that no line is torn.
    pub fn stop_on_signals(&self) -> Result<()> {
        // Ignored signals stay ignored, as `nohup` relies on that for SIGHUP.
        let heeded = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal));
        let (mut signals, sender) = (Signals::new(heeded)?, self.sender.clone());
        thread::Builder::new().name("signals".into()).spawn(move || {
            if let Some(signal) = signals.forever().next() {
                drop(sender.send(Wakeup::Stop(128 + signal)));
                thread::sleep(GRACE);
                drop(emulate_default_handler(signal));
            }
        })?;
        Ok(())
    }

    /// Fails if this is the first batch, and there is no GPU to wait for.
    pub fn require_gpus_at_first(&mut self, context: &Context, batch: &[Snapshot]) -> Result<()> {
        if std::mem::take(&mut self.needs_gpus) { context.require_gpus(batch) } else { Ok(()) }
    }

    pub fn demand(&mut self, demand: Demand) {
        self.source.demand(demand);
    }

    /// Waits for the listener, and returns the status to exit with.
    pub fn finish(&mut self) -> Exit {
        self.listener.iter_mut().for_each(|listener| listener.hang_up(self.status != 0));
        Exit(if matches!(self.phase, Phase::NotFound(_)) { 1 } else { self.status })
    }

    /// Like [`Self::finish`], for a command that is ordinarily ended by a signal.
    pub fn finish_quietly(&mut self) -> Exit {
        let exit = self.finish();
        if self.status == 0 { exit } else { Exit::SUCCESS }
    }

    /// Tells of a change in the job that the source follows. Returns whether the feed goes on.
    fn follow_phase(&mut self) -> bool {
        let phase = self.source.phase();
        match &phase {
            _ if phase == self.phase => {}
            Phase::Running => {}
            Phase::Waiting(text) | Phase::NotFound(text) => super::warn(text),
            Phase::Ended(text) => {
                super::warn(text);
                self.listener.iter_mut().for_each(|listener| listener.hear_end(text));
            }
        }
        self.phase = phase;
        matches!(self.phase, Phase::Waiting(_) | Phase::Running)
    }
}

impl Iterator for Feed {
    type Item = Vec<Snapshot>;

    fn next(&mut self) -> Option<Vec<Snapshot>> {
        while !self.limit.as_ref().is_some_and(HostLimit::is_reached) && self.follow_phase() {
            if let Wakeup::Stop(status) = self.events.recv().ok()? {
                self.status = status;
                break;
            }
            let mut snapshots = self.source.poll();
            self.source.take_warning().into_iter().for_each(super::warn);
            if let Some(limit) = &mut self.limit {
                snapshots.retain(|snapshot| limit.take(&snapshot.host));
            }
            let has_gpus = snapshots.iter().any(|snapshot| !snapshot.gpus.is_empty());
            if let Some(mut unmatched) = self.unmatched.take_if(|_| has_gpus) {
                snapshots.iter().for_each(|snapshot| unmatched.see(snapshot));
                unmatched.message().into_iter().for_each(super::warn);
            }
            self.filter.apply_to_all(&mut snapshots);
            self.listener.iter_mut().for_each(|listener| listener.hear(&snapshots));
            if !snapshots.is_empty() {
                return Some(snapshots);
            }
        }
        None
    }
}
