//! Notes when the jobs on one GPU start and end, as events of the report.

use std::collections::BTreeMap;

use super::job_names::Key;
use crate::history::tally::GpuTally;
use crate::history::tally::events::{Event, Events, JobName, Kind};
use crate::input::filter::Filter;
use crate::snapshot::ending::{EndWatch, Ending, OomKills};
use crate::snapshot::moment::Moment;
use crate::snapshot::sweep::{Launch, Sweeps};
use crate::snapshot::{Job, Snapshot, Text};

#[derive(Default)]
pub struct JobWatch {
    events: Events,
    /// The jobs in the latest sample, by id.
    running: BTreeMap<Text, Running>,
    /// The time of the latest sample that listed the GPU's processes.
    seen: Option<Moment>,
}

struct Running {
    key: Key,
    name: JobName,
    watch: EndWatch,
}

/// The end of a job on one GPU, at the last sample that had the job there.
pub struct JobEnd {
    pub key: Key,
    pub time: Moment,
    pub ending: Ending,
}

impl JobWatch {
    /// Takes in a tally, and returns the jobs that were seen to end before it.
    pub fn add(
        &mut self,
        tally: &GpuTally,
        host: &Snapshot,
        filter: &Filter,
        kills: OomKills,
    ) -> Vec<JobEnd> {
        let GpuTally { cast, sums } = tally;
        let Some(processes) = cast.gpu.processes.value() else { return Vec::new() };
        // A step back in time, as in files joined out of order, says nothing of starts and ends.
        let before = self.seen.replace(sums.end).filter(|&before| before <= sums.start);
        let is_gap =
            before.is_some_and(|it| sums.start.seconds_since(it) > host.longest_step_seconds());
        let mut earlier = std::mem::take(&mut self.running);
        let wanted =
            processes.iter().filter(|it| !filter.no_processes && filter.admits(it, &cast.jobs));
        for (id, process) in wanted.filter_map(|process| Some((process.job.as_ref()?, process))) {
            if self.running.contains_key(id) {
                continue;
            }
            let (name, mut watch) = match earlier.remove(id) {
                Some(running) => (running.name, running.watch),
                None => {
                    let mut name = JobName::of(process, cast);
                    if let Some(user) = process.user.value() {
                        name.rest = format!("{} of {user}", name.rest).into();
                    }
                    if let Some(before) = before {
                        // After a gap, the job's own start time is more exact than its first sample.
                        let started = cast.job_of(process).and_then(|job| job.started.get());
                        let started =
                            started.filter(|it| is_gap && (before..sums.start).contains(it));
                        self.note(
                            Kind::JobStarted,
                            started.unwrap_or(sums.start),
                            name.clone(),
                            None,
                        );
                    }
                    (name, EndWatch::default())
                }
            };
            let fills_memory = cast.job_of(process).is_some_and(Job::fills_memory_by_design);
            let full = sums.nearly_full.filter(|_| !fills_memory);
            watch.note(sums.end, full, tally.host_memory_of(process));
            let key = Key::of_job(process, cast.job_of(process), &host.host.name);
            self.running.insert(id.clone(), Running { key, name, watch });
        }
        let Some(time) = before else { return Vec::new() };
        let mut ends = Vec::new();
        for Running { key, mut name, watch } in earlier.into_values() {
            let ending = Some(watch.ending(kills)).filter(|_| !is_gap);
            if is_gap {
                name.rest = format!("{}, in the gap after this", name.rest).into();
            }
            self.note(Kind::JobEnded, time, name, ending);
            ends.extend(ending.map(|ending| JobEnd { key, time, ending }));
        }
        ends
    }

    fn note(&mut self, kind: Kind, time: Moment, name: JobName, ending: Option<Ending>) {
        let event =
            Event { ending, job: Some(name.into()), ..Event::at(time, kind, Text::default()) };
        self.events.keep(event, |_| false);
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.events.kept.iter().filter_map(|event| event.job.as_ref()?.launch.as_ref())
    }

    pub fn finish(mut self, sweeps: &Sweeps) -> Events {
        for event in &mut self.events.kept {
            event.detail = event
                .job
                .take()
                .map(|name| name.with(name.arguments(sweeps).as_ref()))
                .unwrap_or_default();
        }
        self.events
    }
}
