//! The simulated machine behind `--demo`. Its values are a function of the time.

mod scenario;
mod simulation;
mod stacks;

use std::collections::BTreeMap;

use clap::ValueEnum;
use jiff::{SignedDuration, Timestamp};
use strum::Display;

use self::scenario::{GpuScenario, Machine, Model, Places, Scenario};
use self::simulation::noise;
use super::periodic::{Sampler, Timeouts};
use crate::backends::Demand;
use crate::diagnosis::judge::Judge;
use crate::snapshot::reading::tenths;
use crate::snapshot::units::GIB;
use crate::snapshot::{BackendStatus, Host, Reading, Snapshot, Vendor};
use crate::specs::Specs;

/// How much past is simulated at start-up: enough to fill the default chart, and for every verdict
/// to have formed.
const PAST_SECONDS: i64 = 150;

#[derive(Clone, Copy, Default, ValueEnum, Display)]
#[strum(serialize_all = "snake_case")]
pub enum Scene {
    #[default]
    Server,
    Gaming,
}

pub struct Demo {
    models: BTreeMap<String, Model>,
    places: Places,
    machine: Machine,
    judge: Judge,
    unpublished_past: Option<Vec<Snapshot>>,
    /// The time of the first sample, from which the programs' ages count.
    origin: Option<Timestamp>,
    latest: Option<Timestamp>,
}

impl Demo {
    pub fn new(scene: Scene, judge: Judge) -> Result<Self, toml_edit::de::Error> {
        let Scenario { models, places, server, gaming } =
            toml_edit::de::from_str(include_str!("../../assets/demo.toml"))?;
        let machine = match scene {
            Scene::Server => server,
            Scene::Gaming => gaming,
        };
        Ok(Self {
            models,
            places,
            machine,
            judge,
            unpublished_past: None,
            origin: None,
            latest: None,
        })
    }

    pub fn at(&mut self, time: Timestamp, demand: Demand) -> Snapshot {
        let seconds = time.as_millisecond() as f64 / 1e3;
        let Machine { ram_gib: (ram_used, ram_total), gpus } = &self.machine;
        let host = Host {
            name: "demo".into(),
            cpu_percent: Reading::Value(tenths(38.0 + 6.0 * noise(seconds, 11.0))),
            busiest_core_percent: Reading::Value(tenths(78.0 + 14.0 * noise(seconds, 12.0))),
            memory_used_bytes: Reading::Value(ram_used * GIB),
            memory_total_bytes: Reading::Value(ram_total * GIB),
            ..Host::default()
        };
        self.latest = Some(time);
        let origin = *self.origin.get_or_insert(time);
        let gpu = |(index, scenario): (u32, &GpuScenario)| {
            Some(scenario.simulate(self.models.get(&scenario.model)?, index, seconds, demand))
        };
        let mut snapshot = Snapshot {
            demo: true,
            interval_seconds: demand.interval.as_secs_f64(),
            backends: [Vendor::Nvidia, Vendor::Amd, Vendor::Intel]
                .map(BackendStatus::available)
                .into(),
            gpus: (0..).zip(gpus).filter_map(gpu).collect(),
            ..Snapshot::new(time, host)
        };
        for (gpu, scenario) in snapshot.gpus.iter_mut().zip(gpus) {
            let specs = demand.servers.then(|| Specs::of(gpu, self.judge.spec_files()));
            for (process, program) in gpu.processes.items_mut().iter_mut().zip(&scenario.processes)
            {
                program.place(process, origin, &mut snapshot.tree);
                if let Some((service, specs)) = program.serves.as_ref().zip(specs.as_ref()) {
                    process.inference =
                        Some(Box::new(service.simulate(program.pid, specs, seconds)));
                }
            }
        }
        self.judge.judge(&mut snapshot);
        if let Some(wanted) = demand.stacks {
            stacks::add(&mut snapshot, gpus, &self.places, wanted);
        }
        snapshot
    }

    /// Simulates the recent past, with one snapshot a second up to just before `now`.
    pub fn lead_up(&mut self, now: Timestamp, servers: bool) -> Vec<Snapshot> {
        let demand = Demand { servers, ..Demand::gauges(std::time::Duration::from_secs(1)) };
        let times = (1..=PAST_SECONDS)
            .rev()
            .filter_map(|ago| now.checked_sub(SignedDuration::from_secs(ago)).ok());
        times.map(|time| self.at(time, demand)).collect()
    }

    /// Simulates the seconds that were missed if a sample is late, as on an overloaded machine. The
    /// judge would otherwise take them for a gap, and forget every verdict.
    fn catch_up(&mut self, now: Timestamp, demand: Demand) {
        let late = |latest: &Timestamp| {
            now.duration_since(*latest).as_secs_f64() > demand.interval.as_secs_f64() + 1.0
        };
        let Some(latest) = self.latest.filter(late) else { return };
        let missed = now.duration_since(latest).as_secs().min(PAST_SECONDS);
        for ago in (1..missed).rev() {
            self.at(now - SignedDuration::from_secs(ago), demand);
        }
    }
}

impl Sampler for Demo {
    fn sample(&mut self, demand: Demand, _: Timeouts) -> Snapshot {
        let now = Timestamp::now();
        self.catch_up(now, demand);
        self.unpublished_past = Some(if self.unpublished_past.is_none() {
            self.lead_up(now, demand.servers)
        } else {
            Vec::new()
        });
        self.at(now, demand)
    }

    fn past(&mut self) -> Vec<Snapshot> {
        self.unpublished_past.as_mut().map(std::mem::take).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::VerdictKind;
    use crate::testing::{demo_run, gaming_run};

    #[test]
    fn a_late_sample_keeps_the_verdicts() {
        let mut demo = Demo::new(Scene::Server, Judge::default()).unwrap();
        let demand = Demand::gauges(std::time::Duration::from_secs(1));
        let [start, late] = [0, 8].map(|it| Timestamp::from_second(1_800_000_000 + it).unwrap());
        demo.lead_up(start, false);
        demo.catch_up(late, demand);
        let snapshot = demo.at(late, demand);
        assert_eq!(snapshot.gpus[5].verdict.value().unwrap().kind, VerdictKind::Holding);
    }

    #[test]
    fn the_game_is_limited_by_the_gpu_the_cpu_a_cap_and_heat_in_turn() {
        let run = gaming_run(0..180);
        let mut words: Vec<_> =
            run[100..].iter().map(|it| it.gpus[0].verdict.value().unwrap().word()).collect();
        words.dedup();
        assert_eq!(words, ["GPU-bound", "CPU-bound", "fps-capped", "GPU-bound", "hot"]);
    }

    #[test]
    fn each_gpu_keeps_its_verdict_and_none_leaks() {
        let kinds = |snapshot: &Snapshot| -> Vec<_> {
            snapshot.gpus.iter().map(|gpu| gpu.verdict.value().unwrap().kind).collect()
        };
        let run = demo_run(0..3000);
        run[70..].iter().for_each(|snapshot| assert_eq!(kinds(snapshot), kinds(&run[70])));
        let mut gpus = run.iter().flat_map(|snapshot| &snapshot.gpus);
        assert!(gpus.all(|gpu| gpu.memory.full_in_seconds.is_none()));
    }
}
