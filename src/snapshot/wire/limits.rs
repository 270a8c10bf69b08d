//! Limits on what one line may hold, far above any real machine's. Code that gets a decoded
//! snapshot need not guard against its size.

use std::cmp::Reverse;

use crate::snapshot::reading::Explained;
use crate::snapshot::stack::{self, Frame, StackGroup};
use crate::snapshot::{
    Engine, Gpu, Job, Process, Reading, Reason, Snapshot, Text, Verdict, Why, Workload,
};

pub const MAX_LINE: u64 = 16 << 20;
const MAX_PROCESSES: usize = 20_000;
/// The most JSON values in a line: about what the longest line holds, if gputop wrote it.
const MAX_VALUES: usize = 1_200_000;
/// The most items in any list other than those of processes and jobs.
const MAX_ITEMS: usize = 1024;
const MAX_NAME: usize = 256;

/// Refuses a line with too many bytes or values. Values are counted before parsing, as a parsed
/// value takes up to a hundred times more memory than its text.
pub fn check_line(line: &[u8]) -> Result<(), Text> {
    if line.len() <= MAX_VALUES {
        return Ok(());
    }
    at_most(MAX_LINE as usize, line.trim_ascii_end().len(), "bytes")?;
    let (mut values, mut quoted, mut bytes) = (0, false, line.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' => _ = bytes.next(),
            b'{' | b'[' | b',' if !quoted => values += 1,
            _ => {}
        }
    }
    at_most(MAX_VALUES, values, "values")
}

/// Drops stacks, or else cuts long commands, or else drops the smaller half of the processes.
/// Returns false if there are no processes left to shrink.
pub fn shrink(snapshot: &mut Snapshot) -> bool {
    const NO_ROOM: Why = Why::new(Reason::Failed, "the stacks were too large to record");
    if let Some(job) = snapshot.jobs.iter_mut().find(|job| !job.stack_groups().is_empty()) {
        job.stacks = Some(Reading::Missing(NO_ROOM));
        return true;
    }
    const LEFT_OUT: Why = Why::new(Reason::Failed, "there were too many processes to record");
    let is_long = |process: &Process| process.command.value().is_some_and(|it| it.len() > MAX_NAME);
    let (has_long, has_any) =
        (snapshot.processes().any(is_long), snapshot.processes().next().is_some());
    for gpu in &mut snapshot.gpus {
        let Some(processes) = gpu.processes.value_mut().filter(|it| !it.is_empty()) else {
            continue;
        };
        if has_long {
            cut_names(processes.iter_mut().map(|process| process.command.value_mut()));
        } else {
            processes.sort_by_key(|process| Reverse(process.memory_bytes.get()));
            processes.truncate(processes.len() / 2);
            gpu.processes.set_partial(LEFT_OUT);
        }
    }
    cut_names(snapshot.jobs.iter_mut().map(|job| job.command.as_mut()));
    snapshot.drop_absent_jobs();
    has_any
}

/// Refuses a list that is too long, and cuts a name that is too long.
pub fn enforce(snapshot: &mut Snapshot) -> Result<(), Text> {
    let processes = snapshot.gpus.iter().map(|gpu| gpu.processes.items().len()).sum();
    at_most(MAX_PROCESSES, processes, "processes")?;
    at_most(MAX_ITEMS, snapshot.backends.len(), "backends")?;
    snapshot.host.name.truncate(MAX_NAME);
    if let Some(network) = &mut snapshot.host.network {
        at_most(MAX_ITEMS, network.ports.len(), "network ports")?;
        cut_names(network.ports.iter_mut().map(|port| Some(&mut port.name)));
    }
    at_most(MAX_ITEMS, snapshot.queue.len(), "waiters")?;
    cut_names(snapshot.queue.iter_mut().map(|waiter| waiter.user.as_mut()));
    at_most(MAX_PROCESSES, snapshot.findings.as_ref().map_or(0, Vec::len), "findings")?;
    for backend in &mut snapshot.backends {
        cut_names([backend.driver_version.as_mut(), backend.cuda_version.as_mut()]);
    }
    at_most(MAX_PROCESSES, snapshot.jobs.len(), "jobs")?;
    snapshot.jobs.iter_mut().try_for_each(on_job)?;
    snapshot.gpus.iter_mut().try_for_each(on_gpu)
}

fn on_job(job: &mut Job) -> Result<(), Text> {
    job.workload.iter_mut().for_each(on_workload);
    cut_names([Some(&mut job.id), job.user.value_mut(), job.rendezvous.as_mut()]);
    let lagging_hosts = job.span.as_ref().map_or(0, |span| span.lagging_hosts.len());
    at_most(MAX_PROCESSES, job.hosts.len().max(lagging_hosts), "hosts in a job")?;
    at_most(MAX_ITEMS, job.gpus.len(), "GPUs in a job")?;
    cut_names(job.gpus.iter_mut().map(Some));
    at_most(MAX_ITEMS, job.wait_places().len(), "waits in a job")?;
    job.wait_places().iter().try_for_each(|wait| on_frames(&wait.frames))?;
    at_most(MAX_ITEMS, job.threads.len(), "kinds of threads in a job")?;
    on_stacks(job.stack_groups())?;
    on_verdict(&job.verdict)
}

fn on_stacks(groups: &[StackGroup]) -> Result<(), Text> {
    at_most(stack::MAX_PROCESSES, groups.len(), "stacks in a list")?;
    groups.iter().try_for_each(|group| {
        on_frames(&group.frames)?;
        on_stacks(&group.workers)
    })
}

fn on_frames(frames: &[Frame]) -> Result<(), Text> {
    at_most(stack::MAX_FRAMES, frames.len(), "frames in a stack")
}

fn on_verdict(verdict: &Reading<Verdict>) -> Result<(), Text> {
    let figures = verdict.value().map_or(0, |verdict| verdict.figures.len());
    at_most(MAX_ITEMS, figures, "figures in a verdict")
}

fn on_gpu(gpu: &mut Gpu) -> Result<(), Text> {
    let rows = gpu.detail.iter().map(|section| 1 + section.rows.len()).sum();
    at_most(MAX_ITEMS, rows, "rows of detail on a GPU")?;
    at_most(MAX_ITEMS, gpu.faults.items().len(), "faults on a GPU")?;
    at_most(MAX_ITEMS, gpu.throttle.items().len(), "throttle causes on a GPU")?;
    on_verdict(&gpu.verdict)?;
    at_most(MAX_ITEMS, gpu.hardware.nvlink_peers.len(), "NVLink peers of a GPU")?;
    at_most(MAX_ITEMS, gpu.hardware.xgmi_peers.len(), "XGMI peers of a GPU")?;
    cut_names(gpu.hardware.nvlink_peers.iter_mut().chain(&mut gpu.hardware.xgmi_peers).map(Some));
    if let Some(health) = &gpu.health {
        let xids = health.xids.as_ref().map_or(0, Vec::len);
        at_most(MAX_ITEMS, health.counts.len() + xids, "counts on a GPU")?;
    }
    cut_names([gpu.reservation.as_mut().and_then(|reservation| reservation.user.as_mut())]);
    cut_names([gpu.kept_for.as_mut().and_then(|waiter| waiter.user.as_mut())]);
    if let Some(counters) = gpu.counters.value_mut() {
        at_most(MAX_ITEMS, counters.len(), "counters on a GPU")?;
        // A counter with too long a name is dropped, as a cut name would match no counter either.
        counters.retain(|name, _| name.len() <= MAX_NAME);
    }
    cut_names([Some(&mut gpu.id), Some(&mut gpu.name), gpu.hardware.pci_id.as_mut()]);
    cut_names([gpu.hardware.rocm_id.as_mut(), gpu.hardware.virtual_function_of.as_mut()]);
    cut_names([&mut gpu.uuid, &mut gpu.driver, &mut gpu.arch].map(Reading::value_mut));
    for section in &mut gpu.detail {
        section.title.truncate(MAX_NAME);
        cut_names(section.rows.iter_mut().map(|row| Some(&mut row.label)));
    }
    at_most(MAX_ITEMS, gpu.partitions.len(), "partitions of a GPU")?;
    for partition in &mut gpu.partitions {
        cut_names([Some(&mut partition.id), Some(&mut partition.name)]);
    }
    on_engines(gpu.engines.items_mut())?;
    gpu.processes.items_mut().iter_mut().try_for_each(on_process)
}

fn on_process(process: &mut Process) -> Result<(), Text> {
    process.workload.iter_mut().for_each(on_workload);
    cut_names([process.user.value_mut(), process.name.value_mut(), process.job.as_mut()]);
    cut_names([process.partition.as_mut()]);
    if let Some(inference) = &mut process.inference {
        at_most(MAX_ITEMS, inference.models.len(), "models in a server")?;
        cut_names([inference.model.value_mut()]);
        cut_names(inference.models.iter_mut().map(|model| Some(&mut model.name)));
    }
    on_engines(process.engines.items_mut())
}

fn on_workload(workload: &mut Workload) {
    cut_names([Some(&mut workload.id)]);
    if let Some(pod) = &mut workload.pod {
        cut_names([Some(&mut pod.name), Some(&mut pod.namespace), pod.container.as_mut()]);
    }
}

fn on_engines(engines: &mut [Engine]) -> Result<(), Text> {
    cut_names(engines.iter_mut().map(|engine| Some(&mut engine.name)));
    at_most(MAX_ITEMS, engines.len(), "engines in a list")
}

fn cut_names<'a>(names: impl IntoIterator<Item = Option<&'a mut Text>>) {
    names.into_iter().flatten().for_each(|name| name.truncate(MAX_NAME));
}

fn at_most(limit: usize, count: usize, what: &str) -> Result<(), Text> {
    if count <= limit { Ok(()) } else { Err(format!("it has more than {limit} {what}").into()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::WorkloadKind;
    use crate::snapshot::process::Pod;
    use crate::testing::demo_snapshot;

    #[test]
    fn the_names_of_pods_and_peers_are_cut_like_any_other() {
        let (mut snapshot, long) = (demo_snapshot(0), Text::from("n".repeat(1000)));
        let pod =
            Pod { name: long.clone(), namespace: long.clone(), container: Some(long.clone()) };
        let workload = Workload {
            pod: Some(pod.into()),
            ..Workload::new(WorkloadKind::Kubernetes, long.clone())
        };
        snapshot.jobs[0].workload = Some(workload.clone());
        snapshot.gpus[0].processes.items_mut()[0].workload = Some(workload);
        snapshot.gpus[0].hardware.nvlink_peers = vec![long.clone()];
        snapshot.gpus[0].hardware.xgmi_peers = vec![long];
        enforce(&mut snapshot).unwrap();
        let line = serde_json::to_string(&snapshot).unwrap();
        assert_eq!(line.matches(&format!("\"{}…\"", "n".repeat(253))).count(), 10);
    }
}
