//! Keeps the latest of each job that `gputop why` has seen, and lays the jobs out, the worst first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::command::Context;
use crate::diagnosis::stacks::merge;
use crate::input::filter::Filter;
use crate::presentation::DEMO_LABEL;
use crate::presentation::code::{self, Detail, Line};
use crate::presentation::text::wrap;
use crate::snapshot::lists::named_hosts;
use crate::snapshot::network::Traffic;
use crate::snapshot::reading::tenths;
use crate::snapshot::text::join;
use crate::snapshot::wire::{self, HostName};
use crate::snapshot::{Gpu, Job, Snapshot, Text, VerdictKind, Why};

pub struct Answer {
    filter: Filter,
    pub seconds: f64,
    /// Each host's latest snapshot that had data, by the host's name.
    hosts: BTreeMap<Text, Snapshot>,
    /// The hosts that have given no data, with the reason.
    silent: BTreeMap<Text, Why>,
    /// Each host's part of each job, by the host's name and the job's id.
    jobs: BTreeMap<(Text, Text), Seen>,
}

#[derive(Clone, Serialize)]
struct Seen {
    #[serde(flatten)]
    job: Job,
    host: HostName,
    /// Whether the job left the GPUs during the watch.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ended: bool,
    #[serde(skip)]
    title: String,
    #[serde(skip)]
    traffic: Option<Traffic>,
}

#[derive(Serialize)]
pub struct Document {
    demo: bool,
    seconds: f64,
    jobs: Vec<Seen>,
    unreachable: Vec<Unreachable>,
}

#[derive(Serialize)]
struct Unreachable {
    host: HostName,
    #[serde(flatten)]
    why: Why,
}

impl Answer {
    pub fn new(filter: Filter) -> Self {
        let (hosts, silent, jobs) = Default::default();
        Self { filter, seconds: 0.0, hosts, silent, jobs }
    }

    pub fn see(&mut self, snapshots: Vec<Snapshot>) {
        self.filter.follow_spans(&snapshots);
        snapshots.into_iter().for_each(|snapshot| self.see_host(snapshot));
    }

    fn see_host(&mut self, snapshot: Snapshot) {
        let name = snapshot.host.name.clone();
        if let Some(why) = snapshot.host.unreachable {
            return drop(self.silent.insert(name, why));
        }
        self.silent.remove(&name);
        let of_host = self.jobs.range_mut((name.clone(), Text::default())..);
        of_host.take_while(|((host, _), _)| *host == name).for_each(|(_, it)| it.ended = true);
        for job in snapshot.jobs.iter().filter(|job| self.filter.admits_job(job, &snapshot)) {
            let (host, title) = ((&snapshot.host).into(), code::title(job, &snapshot));
            let traffic = snapshot.traffic_of(job).cloned();
            let seen = Seen { job: job.clone(), host, ended: false, title, traffic };
            self.jobs.insert((name.clone(), job.id.clone()), seen);
        }
        self.hosts.insert(name, snapshot);
    }

    /// Returns each job once, with the parts of all its hosts merged, the worst first.
    fn whole_jobs(&self) -> Vec<Seen> {
        let (mut whole, mut spans) = (Vec::new(), BTreeMap::<&Text, Vec<&Seen>>::new());
        for seen in self.jobs.values() {
            match &seen.job.span {
                Some(span) => spans.entry(&span.id).or_default().push(seen),
                None => whole.push(seen.clone()),
            }
        }
        whole.extend(spans.into_values().filter_map(|parts| self.merged(parts)));
        whole.sort_by_key(Seen::order);
        whole
    }

    fn merged(&self, mut parts: Vec<&Seen>) -> Option<Seen> {
        let is_current = |part: &&Seen| !part.ended && !self.silent.contains_key(&part.host.name);
        if parts.iter().any(is_current) {
            parts.retain(is_current);
        }
        let is_main =
            |it: &Seen| it.job.span.as_ref().is_some_and(|span| span.main_host == it.host.name);
        parts.sort_by_key(|part| !is_main(part));
        let job = merge(&Vec::from_iter(parts.iter().map(|part| &part.job)))?;
        Some(Seen { job, ..(*parts.first()?).clone() })
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.gpus_without_jobs().next().is_none()
    }

    pub fn awaits_stacks(&self) -> bool {
        self.jobs.values().any(|seen| !seen.ended && seen.job.awaits_stacks())
    }

    pub fn silent_hosts(&self) -> impl Iterator<Item = String> {
        self.silent.iter().map(|(host, why)| format!("{host}: {why}"))
    }

    /// The GPUs that have a verdict worth giving although no job is on them, as under a game.
    fn gpus_without_jobs(&self) -> impl Iterator<Item = (&Snapshot, &Gpu)> {
        let is_wanted = |gpu: &Gpu| {
            let processes = gpu.processes.items();
            gpu.verdict.value().is_some_and(|verdict| verdict.kind != VerdictKind::Idle)
                && processes.iter().all(|process| process.job.is_none())
                && self.filter.job.is_none()
                && self.filter.admits_gpu(gpu)
                && (!self.filter.narrows_processes()
                    || processes.iter().any(|process| self.filter.admits(process, &[])))
        };
        let all = self.hosts.values().flat_map(|host| host.gpus.iter().map(move |gpu| (host, gpu)));
        all.filter(move |(_, gpu)| is_wanted(gpu))
    }

    fn is_demo(&self) -> bool {
        self.hosts.values().any(|snapshot| snapshot.demo)
    }

    pub fn into_document(self) -> Document {
        let demo = self.is_demo();
        let mut jobs = self.whole_jobs();
        jobs.iter_mut().for_each(|seen| wire::note_reasons(&mut seen.job));
        let unreachable = |(name, why)| Unreachable { host: HostName { name }, why };
        let unreachable = self.silent.into_iter().map(unreachable).collect();
        Document { demo, seconds: tenths(self.seconds), jobs, unreachable }
    }

    pub fn text(&self, context: &Context, detail: Detail) -> String {
        let (units, width) = (context.units(), context.width().unwrap_or(u16::MAX));
        let paragraph = |host: &Text, title: String, lines: Vec<Line>| {
            let host = if context.flags.is_remote() { format!("{host}   ") } else { String::new() };
            let rows = lines.iter().flat_map(|line| line.rows(width.saturating_sub(2)));
            let title = join(wrap(&format!("{host}{title}"), width), "\n");
            format!("{title}\n  {}\n", join(rows, "\n  "))
        };
        let of_jobs =
            self.whole_jobs().into_iter().map(|Seen { job, host, ended, title, traffic }| {
                let title = format!("{title}{}", if ended { "   (has ended)" } else { "" });
                let host =
                    if job.span.is_some() { named_hosts(&job.hosts).into() } else { host.name };
                paragraph(&host, title, code::of_job(&job, traffic.as_ref(), units, detail))
            });
        let of_gpus = self.gpus_without_jobs().map(|(snapshot, gpu)| {
            let program =
                gpu.main_process().map(|it| format!("{}   ", it.program_and_arguments().0));
            let title = format!("{}GPU {}", program.unwrap_or_default(), gpu.index);
            let lines = [code::verdict(&gpu.verdict, units)].into_iter();
            paragraph(&snapshot.host.name, title, lines.chain(code::advice(&gpu.verdict)).collect())
        });
        let nothing = self.is_empty().then(|| "No job is on a GPU.\n".to_owned());
        let label = self.is_demo().then(|| format!("{DEMO_LABEL}\n"));
        join(label.into_iter().chain(of_jobs).chain(of_gpus).chain(nothing), "\n")
    }
}

impl Seen {
    /// Sorts the jobs in most trouble first, and among equals those with the most GPUs.
    fn order(&self) -> (bool, u8, Reverse<usize>, u32) {
        use VerdictKind::*;
        let verdict = self.job.verdict.value();
        let trouble = match verdict.map(|verdict| verdict.kind) {
            Some(Fault) => 0,
            Some(Stalled) => 1,
            Some(Thermal | Spilling) => 2,
            Some(Starved) => 3,
            _ if verdict.is_some_and(|verdict| verdict.lagging) => 4,
            Some(Underused | LinkBound | CommunicationBound) => 5,
            Some(Holding | Idle) if !self.job.awaits_requests => 6,
            Some(Holding) | None => 7,
            Some(PowerCapped) => 8,
            Some(MemoryBound | ComputeBound | FrameCapped | Busy | Idle) => 9,
        };
        (self.ended, trouble, Reverse(self.job.gpus.len()), self.job.pid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        crate::testing::fuzz_snapshots(|mut hosts| {
            hosts[1].host.name = "other".into();
            let jobs = hosts.iter_mut().flat_map(|host| &mut host.jobs);
            jobs.for_each(|job| job.span = Some(Box::default()));
            let mut answer = Answer::new(Filter::default());
            answer.see(hosts.into());
            serde_json::to_vec(&answer.into_document()).unwrap();
        });
    }
}
