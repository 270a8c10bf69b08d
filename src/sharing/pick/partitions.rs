//! Presents MIG instances and Instinct partitions as GPUs to choose among.

use crate::snapshot::reading::Explained;
use crate::snapshot::{Gpu, Reading, Reason, VerdictKind, Why};

const ELSEWHERE: Why = Why::new(
    Reason::Unsupported,
    "it is in use, by a process that is listed under another or hidden",
);

/// Returns each partition of `gpus` as a GPU, under the name that a refusal shows for it.
pub fn of(gpus: &[Gpu]) -> Vec<Gpu> {
    let places = gpus.iter().flat_map(|gpu| (0..gpu.partitions.len()).map(move |it| (gpu, it)));
    places.map(|(gpu, number)| as_gpu(gpu, number)).collect()
}

fn as_gpu(gpu: &Gpu, number: usize) -> Gpu {
    let partition = &gpu.partitions[number];
    let mut share = partition.as_gpu(gpu);
    share.name = format!("{}:{number}, {}", gpu.index, partition.name).into();
    // To ROCm an Instinct is its first partition, so one reservation must cover both.
    if number == 0 {
        share.id = gpu.id.clone();
    }
    if gpu.verdict.value().is_some_and(|verdict| verdict.kind == VerdictKind::Fault) {
        share.verdict = gpu.verdict.clone();
    }
    match partition.process_count.attempt() {
        Err(why) => share.processes.set_missing(why.clone()),
        // Without GPM counters the load is unknown, but a partition with no process has no load.
        Ok(0) => {
            share.processes = Reading::Value(Vec::new());
            share.busy_percent = Reading::Value(0.0);
        }
        Ok(_) if share.processes.items().is_empty() => share.processes.set_missing(ELSEWHERE),
        Ok(_) => {}
    }
    share
}
