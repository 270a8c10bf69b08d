//! Notices when a job comes to an unused GPU, and when the jobs that a GPU's verdict is about have
//! left it, so that the verdict begins and ends with them.

use std::collections::HashMap;

use super::IDLE_PERCENT;
use super::sample::SHORT_WINDOW;
use crate::snapshot::{Gpu, Process, Text};

/// How long a driver's load may still include the work of a job that has left, as that load covers
/// up to the last second.
const DRIVER_LAG_SECONDS: f64 = 1.0;

#[derive(PartialEq, Eq, Hash)]
enum Owner {
    Job(Text),
    /// A process that is in no job, such as a game.
    Process(u32),
}

#[derive(Default)]
pub struct Owners {
    /// The load of each owner in the last sample, plus its earlier loads, which fade.
    loads: HashMap<Owner, f64>,
    last_seen: f64,
    left_at: Option<f64>,
}

impl Owners {
    /// Takes in a sample, and returns whether the earlier samples are from before the present work.
    pub fn have_changed(&mut self, gpu: &Gpu, now: f64) -> bool {
        let Some(processes) = gpu.processes.value() else { return false };
        let before = std::mem::replace(&mut self.last_seen, now);
        let mut present = HashMap::<Owner, f64>::with_capacity(processes.len());
        for process in processes {
            *present.entry(owner_of(process)).or_default() += load_of(process, gpu);
        }
        let (stayed, gone): (Vec<_>, Vec<_>) =
            self.loads.drain().partition(|(owner, _)| present.contains_key(owner));
        let load = |owners: &[(Owner, f64)]| owners.iter().map(|(_, load)| load).sum::<f64>();
        let has_job =
            |owners: &[(Owner, f64)]| owners.iter().any(|it| matches!(it.0, Owner::Job(_)));
        if load(&gone) > load(&stayed) || (has_job(&gone) && !has_job(&stayed)) {
            self.left_at = Some(now);
        }
        let fading = ((before - now) / SHORT_WINDOW).exp();
        let mean_load = load(&stayed) * (1.0 - fading);
        let was_unused = !has_job(&stayed) && mean_load < IDLE_PERCENT;
        let has_arrived = was_unused && present.keys().any(|it| matches!(it, Owner::Job(_)));
        for (owner, earlier) in stayed {
            *present.entry(owner).or_default() += earlier * fading;
        }
        self.loads = present;
        has_arrived || self.left_at.is_some_and(|left_at| before < left_at + DRIVER_LAG_SECONDS)
    }
}

fn owner_of(process: &Process) -> Owner {
    process.job.clone().map_or(Owner::Process(process.pid), Owner::Job)
}

/// Returns a process's load. A compute process falls back on the GPU's load, as not every driver
/// gives its own.
fn load_of(process: &Process, gpu: &Gpu) -> f64 {
    let of_gpu = gpu.busy_percent.get().filter(|_| process.compute);
    process.busy_percent.get().or(of_gpu).unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use crate::diagnosis::judge::Judge;
    use crate::snapshot::Reading::Value;
    use crate::snapshot::*;

    /// Returns the GPU's verdict at each second. `processes` gives each process's PID, its load and
    /// whether it computes.
    fn verdicts(
        seconds: i64,
        processes: impl Fn(i64) -> Vec<(u32, f64, bool)>,
    ) -> Vec<VerdictKind> {
        let mut judge = Judge::default();
        let process = |(pid, load, compute)| Process {
            busy_percent: Value(load),
            memory_bytes: Value(1 << 30),
            compute,
            ..Process::new(pid)
        };
        let verdict = |second| {
            let busy_percent = Value(processes(second).iter().map(|it| it.1).sum());
            let processes = Value(processes(second).into_iter().map(process).collect());
            let mut snapshot =
                Snapshot::new(Timestamp::from_second(second).unwrap(), Host::default());
            snapshot.gpus.push(Gpu { busy_percent, processes, ..Gpu::default() });
            judge.judge(&mut snapshot);
            snapshot.gpus[0].verdict.value().unwrap().kind
        };
        (0..seconds).map(verdict).collect()
    }

    fn bursts(second: i64) -> f64 {
        if second % 2 == 0 { 90.0 } else { 0.0 }
    }

    #[test]
    fn a_verdict_ends_with_its_job_or_its_game_whoever_else_stays() {
        for (compute, other) in
            [(true, None), (true, Some((2, 0.0, true))), (false, Some((2, 1.0, false)))]
        {
            let seen = verdicts(21, |t| {
                (t < 20).then(|| (1, bursts(t), compute)).into_iter().chain(other).collect()
            });
            assert_eq!(seen[19..], [VerdictKind::Starved, VerdictKind::Idle]);
        }
    }

    #[test]
    fn a_job_does_not_inherit_the_idle_time_of_the_one_before_it() {
        let seen = verdicts(71, |t| vec![(if t < 70 { 1 } else { 2 }, 0.0, true)]);
        assert_eq!(seen[69..], [VerdictKind::Holding, VerdictKind::Idle]);
    }

    #[test]
    fn a_job_is_not_judged_by_the_idle_seconds_before_it_came() {
        let seen = verdicts(23, |t| {
            (t >= 20).then_some((1, 40.0, true)).into_iter().chain([(2, 1.0, false)]).collect()
        });
        assert_eq!(seen[19], VerdictKind::Idle);
        assert_eq!(seen[20..], [VerdictKind::Underused; 3]);
    }

    #[test]
    fn a_verdict_outlasts_a_process_that_had_little_part_in_it() {
        let seen = verdicts(21, |t| {
            [(1, bursts(t), true)].into_iter().chain((t < 20).then_some((2, 3.0, true))).collect()
        });
        assert_eq!(seen[20], VerdictKind::Starved);
    }
}
