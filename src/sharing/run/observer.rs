//! Follows the command's processes, for the report, a recording and events.

use jiff::Timestamp;

use super::descendants::Descendants;
use super::outcome::Signs;
use crate::command::warn;
use crate::export::{Event, EventKind, Notifier};
use crate::history::{By, Course, Recorder, Report, Total};
use crate::input::filter::Filter;
use crate::snapshot::ending::Outcome;
use crate::snapshot::{Host, Snapshot, Text};

#[derive(Default)]
pub struct Observer {
    /// The ids of the GPUs that were reserved for the command.
    reserved: Vec<Text>,
    /// Whether `-P` keeps command lines out of the report and the events.
    pub hides_arguments: bool,
    recorder: Option<Recorder>,
    notifier: Option<Notifier>,
    descendants: Descendants,
    report: Report,
    total: Total,
    latest: Option<Snapshot>,
    signs: Signs,
}

impl Observer {
    pub fn new(
        reserved: Vec<Text>,
        recorder: Option<Recorder>,
        notifier: Option<Notifier>,
        course: Course,
    ) -> Self {
        let report = Report::new(By::Job, course);
        Self { reserved, recorder, notifier, report, ..Self::default() }
    }

    pub fn add(&mut self, mut snapshot: Snapshot) {
        self.observe(&mut snapshot);
        self.pass_on(snapshot);
    }

    /// Narrows a snapshot down to the command, and takes from it what the outcome will need.
    fn observe(&mut self, snapshot: &mut Snapshot) {
        snapshot.queue.clear();
        for gpu in &mut snapshot.gpus {
            gpu.kept_for = None;
            gpu.reservation.take_if(|_| !self.reserved.contains(&gpu.id));
            if let Some(processes) = gpu.processes.value_mut() {
                processes.retain(|process| self.descendants.includes(process));
            }
        }
        snapshot.drop_absent_jobs();
        snapshot.jobs.iter_mut().for_each(|job| _ = job.command.take_if(|_| self.hides_arguments));
        self.total.add(snapshot, &self.reserved);
        self.signs.observe(snapshot);
    }

    /// Gives an observed snapshot to the report, the recording and the events.
    fn pass_on(&mut self, mut snapshot: Snapshot) {
        self.report.add_sample(&snapshot, &Filter::default());
        self.record(&snapshot);
        if self.hides_arguments {
            let processes = snapshot.gpus.iter_mut().flat_map(|gpu| gpu.processes.items_mut());
            processes.for_each(|process| process.command = process.program_name());
        }
        // Unresponsive GPUs are kept for events too, as a driver that hangs may keep the command
        // from ever being seen on a GPU.
        snapshot
            .gpus
            .retain(|gpu| self.total.gpus_held.contains(&gpu.index) || gpu.is_unresponsive());
        if let Some(notifier) = &mut self.notifier {
            let mut events = notifier.events_in(std::slice::from_ref(&snapshot));
            // `finish` sends an event for the command's own exit instead.
            events.retain(|event| event.event != EventKind::JobEnded);
            events.iter().for_each(|event| notifier.tell(event));
            notifier.take_problem().into_iter().for_each(warn);
        }
        self.latest = Some(snapshot);
    }

    /// Records the snapshot. A failure only stops the recording, as a full disk must not end the
    /// job.
    fn record(&mut self, snapshot: &Snapshot) {
        let Some(recorder) = &mut self.recorder else { return };
        if let Err(error) = recorder.offer(std::slice::from_ref(snapshot)) {
            warn(format_args!("recording stopped: {error:#}"));
            self.recorder = None;
        }
    }

    /// Takes in the sample from after the command's end, finishes the recording and sends the exit
    /// event. Returns the report, cut to the GPUs that the command held if it held any, and the
    /// notifier, whose last command may still be running.
    pub fn finish(
        mut self,
        mut outcome: Outcome,
        last: Option<Snapshot>,
    ) -> (Report, Option<Notifier>) {
        // The outcome needs a snapshot to be recorded in, even if the GPUs could not be read.
        let mut last = last.unwrap_or_else(|| {
            let host = self.latest.take().map_or_else(Host::default, |latest| latest.host);
            Snapshot::new(Timestamp::now(), host)
        });
        self.observe(&mut last);
        self.signs.add_ending(&mut outcome, &last);
        self.total = self.total.finish(&outcome);
        outcome.note = self.signs.note(&outcome, &self.total, &last);
        self.pass_on(Snapshot { outcome: Some(outcome.clone().into()), ..last });
        if let Some(Err(error)) = self.recorder.map(Recorder::finish) {
            warn(format_args!("the recording is incomplete: {error:#}"));
        }
        if let Some((notifier, latest)) = self.notifier.as_mut().zip(self.latest) {
            notifier.tell(&Event::exit_of(&outcome, self.signs.main_job, &latest));
        }
        let held = &self.total.gpus_held;
        self.report.finish();
        self.report.gpus.retain(|gpu| held.is_empty() || held.contains(&gpu.index));
        (self.report.outcome, self.report.total) = (Some(outcome), Some(self.total));
        (self.report, self.notifier)
    }
}
