//! Recordings of a real H200 under the loads of `tests/hardware/loads.py`, and a cluster of them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use flate2::read::GzDecoder;
use jiff::Timestamp;

use crate::diagnosis::judge::{FleetJudge, Judge};
use crate::snapshot::Reading::Value;
use crate::snapshot::{
    Gpu, GpuState, Host, Process, Reason, Snapshot, Text, Throttle, Workload, WorkloadKind, wire,
};
use crate::ui::state::State;

pub fn recording(load: &str) -> Vec<Snapshot> {
    let path = format!("{}/tests/hardware/h200/{load}.jsonl.gz", env!("CARGO_MANIFEST_DIR"));
    let lines = BufReader::new(GzDecoder::new(File::open(path).unwrap())).lines();
    lines.map(|line| wire::decode(line.unwrap().as_bytes()).ok().unwrap()).collect()
}

/// Hosts whose GPUs each have one rank of Slurm's job 8812.
#[derive(Default)]
pub struct Cluster {
    recordings: HashMap<&'static str, Vec<Snapshot>>,
    judges: HashMap<usize, Judge>,
    fleet: FleetJudge,
}

impl Cluster {
    /// Returns what each host sends in one second. `loads` has the load of each host's GPUs, and
    /// `change` is given each host's place and snapshot before that host judges it. A host without
    /// loads gives no data.
    pub fn sent(
        &mut self,
        second: i64,
        loads: &[&[&'static str]],
        change: impl Fn(usize, &mut Snapshot),
    ) -> Vec<Snapshot> {
        let mut ranks = 0..;
        let of_host = |(place, loads): (usize, &&[&'static str])| {
            let unreachable =
                loads.is_empty().then(|| Reason::Failed.because("ssh: No route to host"));
            let name = Text::from(format!("n{}", place + 1));
            let time = Timestamp::from_second(1_800_000_000 + second).unwrap();
            let mut snapshot = Snapshot::new(time, Host { name, unreachable, ..Host::default() });
            for ((index, &load), rank) in (0..).zip(*loads).zip(&mut ranks) {
                let samples = self.recordings.entry(load).or_insert_with(|| recording(load));
                let gpu = samples[second as usize % samples.len()].gpus[0].clone();
                let processes = Value(vec![rank_on(&gpu, index, rank)]);
                snapshot.gpus.push(Gpu { id: index.to_string().into(), index, processes, ..gpu });
            }
            snapshot.tree = snapshot.processes().cloned().chain([launcher()]).collect();
            change(place, &mut snapshot);
            self.judges.entry(place).or_default().judge(&mut snapshot);
            wire::decode(&wire::encode(snapshot).unwrap()).unwrap()
        };
        loads.iter().enumerate().map(of_host).collect()
    }

    /// Returns the snapshots of each second, with their jobs judged as a whole.
    pub fn run(
        &mut self,
        seconds: Range<i64>,
        loads: &[&[&'static str]],
        change: impl Fn(usize, &mut Snapshot),
    ) -> Vec<Vec<Snapshot>> {
        let round = |second| {
            let mut round = self.sent(second, loads, &change);
            self.fleet.judge(&mut round);
            round
        };
        seconds.map(round).collect()
    }
}

/// A live view of 30 hosts. One job trains on most of them, n7 is hot, n12 has lost a GPU, n20 has
/// one too few, n25 gives no data, and the last three are free.
pub fn fleet_view() -> State {
    let mut loads: Vec<&[&str]> = vec![&["training"; 8]; 30];
    (loads[19], loads[24]) = (&["training"; 7], &[]);
    loads[27..].fill(&["idle"; 8]);
    let rounds = Cluster::default().run(0..3, &loads, |place, host| match place + 1 {
        7 => host.gpus[4].throttle = Value(vec![Throttle::Thermal]),
        12 => {
            host.gpus[7] =
                host.gpus[7].unread(GpuState::Lost, &Reason::Lost.because("it has left the bus"))
        }
        28.. => host.gpus.iter_mut().for_each(|gpu| gpu.processes = Value(Vec::new())),
        _ => {}
    });
    let mut state = State::default();
    state.look.remote = true;
    rounds.into_iter().flatten().for_each(|snapshot| state.take_in(snapshot));
    state
}

fn launcher() -> Process {
    Process {
        command: Value("torchrun train.py".into()),
        user: Value("ml".into()),
        ..Process::new(10)
    }
}

fn rank_on(gpu: &Gpu, index: u32, rank: u32) -> Process {
    Process {
        command: Value("python train.py".into()),
        user: Value("ml".into()),
        parent_pid: Value(launcher().pid),
        compute: true,
        rank: Some(rank),
        workload: Some(Workload::new(WorkloadKind::Slurm, "8812".into())),
        busy_percent: gpu.busy_percent.clone(),
        memory_bytes: Value(1 << 30),
        ..Process::new(100 + index)
    }
}
