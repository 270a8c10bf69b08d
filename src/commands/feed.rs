//! A source for the commands that simply wait for each snapshot.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::{Context, Exit};
use crate::backends::{Demand, Options};
use crate::model::filter::{Filter, Unmatched};
use crate::model::host_limit::HostLimit;
use crate::model::{Snapshot, Vendor};
use crate::output::notifier::{BRIEF_WAIT, LAST_WAIT, Notifier};
use crate::platform::signal::is_ignored;
use crate::sources::periodic::FirstSnapshot;
use crate::sources::{Source, Waker};
use crate::tee::Tee;

/// How long a command gets to finish its line after a signal, before the signal has its way.
const GRACE: Duration = Duration::from_secs(2);

pub enum Event {
    Snapshots,
    /// Ends the feed, with the status to exit with.
    Stop(c_int),
}

/// Yields filtered snapshots in batches: one from this machine, or one from each remote host.
pub struct Feed {
    source: Box<dyn Source>,
    filter: Filter,
    events: Receiver<Event>,
    pub sender: Sender<Event>,
    limit: Option<HostLimit>,
    /// Whether the next batch is one that must have a GPU.
    needs_gpus: bool,
    /// Until the first batch has been seen.
    unmatched: Option<Unmatched>,
    status: c_int,
    notifier: Option<Notifier>,
}

impl Feed {
    /// Runs until `--once` or `--count` is satisfied.
    pub fn open(context: &Context, demand: Demand) -> Result<Self> {
        Self::with_count(context, demand, context.cli.output.sample_count())
    }

    /// With a tee, through which it can be recorded however slowly it is consumed.
    pub fn with_tee(context: &Context, demand: Demand, count: Option<u32>) -> Result<(Self, Tee)> {
        let mut handle = None;
        let feed = Self::new(context, demand, count, |demand, first_snapshot, waker| {
            let open = |waker| context.open(&context.options, demand, first_snapshot, waker);
            Ok(handle.insert(Tee::open(open, waker)?).outlet())
        })?;
        Ok((feed, handle.context("the source was not opened")?))
    }

    /// For choosing GPUs. It has every process, whatever the filters, and wakes sleeping GPUs.
    pub fn of_vendors(context: &Context, vendors: &[Vendor], demand: Demand) -> Result<Self> {
        let options = Options { vendors: vendors.into(), wake: true, ..context.options.clone() };
        let mut feed = Self::with_options(context, &options, demand, None)?.awaiting_processes();
        feed.filter = Filter { vendors: vendors.into(), ..Filter::default() };
        Ok(feed)
    }

    pub fn with_count(context: &Context, demand: Demand, count: Option<u32>) -> Result<Self> {
        Self::with_options(context, &context.options, demand, count)
    }

    fn with_options(
        context: &Context,
        options: &Options,
        demand: Demand,
        count: Option<u32>,
    ) -> Result<Self> {
        Self::new(context, demand, count, |demand, first_snapshot, waker| {
            context.open(options, demand, first_snapshot, waker)
        })
    }

    fn new(
        context: &Context,
        demand: Demand,
        count: Option<u32>,
        open: impl FnOnce(Demand, FirstSnapshot, Waker) -> Result<Box<dyn Source>>,
    ) -> Result<Self> {
        let single = count == Some(1);
        // A single snapshot is of the present, so its load covers a second at most.
        let longest = if single { Duration::from_secs(1) } else { Duration::MAX };
        let demand = Demand { interval: demand.interval.min(longest), ..demand };
        let (sender, events) = mpsc::channel();
        let wake = sender.clone();
        let waker = Arc::new(move || drop(wake.send(Event::Snapshots)));
        let first_snapshot = if single { FirstSnapshot::Only } else { FirstSnapshot::Complete };
        Ok(Self {
            source: open(demand, first_snapshot(context.cli.source.timeout), waker)?,
            filter: context.filter.clone(),
            events,
            sender,
            limit: count.map(HostLimit::new),
            // A remote host may yet come up, so only a single snapshot fails for want of it.
            needs_gpus: single || !context.cli.source.is_remote(),
            unmatched: Some(Unmatched::of(&context.filter)),
            status: 0,
            notifier: None,
        })
    }

    /// One snapshot of each host.
    pub fn once(context: &Context, demand: Demand) -> Result<Vec<Snapshot>> {
        Ok(Self::with_count(context, demand, Some(1))?.flatten().collect())
    }

    /// For a feed that starts before the processes that its filter is for.
    pub fn awaiting_processes(self) -> Self {
        Self { unmatched: Some(Unmatched::of_gpus(&self.filter)), ..self }
    }

    /// Stops the warning about filter entries that match nothing, for a caller that gives its own.
    pub fn silent(self) -> Self {
        Self { unmatched: None, ..self }
    }

    /// Tells the user's command of each event in what it yields.
    pub fn notifying(self, context: &Context) -> Self {
        Self { notifier: context.notifier(), ..self }
    }

    /// Makes a signal end the feed between two snapshots, so that no line is torn.
    pub fn stop_on_signals(&self) -> Result<()> {
        // `nohup` has SIGHUP ignored, and it must stay so.
        let heeded = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal));
        let (mut signals, sender) = (Signals::new(heeded)?, self.sender.clone());
        thread::Builder::new().name("signals".into()).spawn(move || {
            if let Some(signal) = signals.forever().next() {
                drop(sender.send(Event::Stop(128 + signal)));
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

    /// Waits for the commands of the last events, and returns the status to exit with.
    pub fn finish(&mut self) -> Exit {
        let longest = if self.status == 0 { LAST_WAIT } else { BRIEF_WAIT };
        self.notifier.iter_mut().flat_map(|it| it.finish(longest)).for_each(super::warn);
        Exit(self.status)
    }
}

impl Iterator for Feed {
    type Item = Vec<Snapshot>;

    fn next(&mut self) -> Option<Vec<Snapshot>> {
        while !self.limit.as_ref().is_some_and(HostLimit::is_reached) {
            if let Event::Stop(status) = self.events.recv().ok()? {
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
            snapshots.iter_mut().for_each(|snapshot| self.filter.apply(snapshot));
            if let Some(notifier) = &mut self.notifier {
                notifier.offer(&snapshots);
                notifier.take_problem().into_iter().for_each(super::warn);
            }
            if !snapshots.is_empty() {
                return Some(snapshots);
            }
        }
        None
    }
}
