//! Tests of which processes form one job. The command lines are as the launchers write them.

mod orphans;
mod titles;

use std::sync::Arc;

use jiff::Timestamp;

use super::find_jobs;
use super::ids::JobIds;
use crate::snapshot::Reading::Value;
use crate::snapshot::process::{Environment, Lineage};
use crate::snapshot::*;

const SPAWNED: &str = "/env/bin/python -c from multiprocessing.spawn import spawn_main; \
    spawn_main(tracker_fd=5, pipe_handle=7) --multiprocessing-fork";
const KERNEL: &str = "/env/bin/python -m ipykernel_launcher -f kernel.json";

/// Builds a snapshot from each process's PID, parent and command. Each process with a PID of 100 or
/// more uses its own GPU.
fn machine(processes: &[(u32, u32, &'static str)], change: impl Fn(&mut Process)) -> Snapshot {
    next_sample(&mut JobIds::default(), processes, change)
}

fn next_sample(
    ids: &mut JobIds,
    processes: &[(u32, u32, &'static str)],
    change: impl Fn(&mut Process),
) -> Snapshot {
    let mut snapshot = Snapshot::new(Timestamp::UNIX_EPOCH, Host::default());
    for &(pid, parent, command) in [(1, 0, "systemd"), (2, 1, "-bash")].iter().chain(processes) {
        let name = command.split([' ', ':']).next().unwrap().rsplit('/').next().unwrap();
        let mut process = Process {
            name: Value(name.into()),
            command: Value(command.into()),
            parent_pid: Value(parent),
            start_ticks: Some(pid.into()),
            cpu_percent: Value(10.0),
            busy_percent: Value(f64::from(pid % 100)),
            memory_bytes: Value(1000),
            compute: pid >= 100,
            lineage: Lineage {
                is_init: pid == 1,
                has_title: command.contains(':'),
                ..Lineage::default()
            },
            ..Process::new(pid)
        };
        change(&mut process);
        snapshot.tree.insert(process.clone());
        let gpu =
            Gpu { id: pid.to_string().into(), processes: Value(vec![process]), ..Gpu::default() };
        snapshot.gpus.extend((pid >= 100).then_some(gpu));
    }
    find_jobs(&mut snapshot, ids);
    snapshot
}

fn jobs(snapshot: &Snapshot) -> Vec<(u32, Vec<u32>)> {
    snapshot.jobs.iter().map(|job| (job.pid, job.pids.clone())).collect()
}

/// Returns a function that gives each listed PID its session and process group. Other processes get
/// the session and group of PID 1.
fn in_groups(groups: &[(u32, u32, u32)]) -> impl Fn(&mut Process) {
    move |process| {
        let &(_, session, group) =
            groups.iter().find(|it| it.0 == process.pid).unwrap_or(&(0, 1, 1));
        (process.lineage.session, process.lineage.process_group) = (Some(session), Some(group));
    }
}

fn set_environment(process: &mut Process, environment: Environment) {
    (process.rank, process.environment) = (environment.rank, Value(Arc::new(environment)));
}

fn leftovers(snapshot: &Snapshot) -> Vec<u32> {
    snapshot.processes().filter(|process| process.leftover).map(|process| process.pid).collect()
}

fn in_workload(kind: WorkloadKind) -> impl Fn(&mut Process) {
    move |process| process.workload = Some(Workload::new(kind, "7".into()))
}

#[test]
fn what_a_launcher_started_is_one_job() {
    for (launcher, rank) in [
        (
            "/env/bin/python3.12 /env/bin/torchrun --nproc-per-node 2 t.py",
            "/env/bin/python -u t.py",
        ),
        ("python -m torch.distributed.run t.py", "python -u t.py"),
        ("python /env/bin/accelerate launch t.py", "python -u t.py"),
        ("python -u -m deepspeed.launcher.launch --world_info=e30= t.py", "python -u t.py"),
        ("mpirun -np 2 ./solver", "./solver"),
        ("/usr/bin/mpiexec.hydra -n 2 ./solver", "./solver"),
        ("srun ./solver", "./solver"),
        ("python t.py", SPAWNED),
        ("python t.py --epochs 3", "python t.py --epochs 3"),
        ("python /env/bin/vllm serve model", "VLLM::Worker_TP0"),
        ("python offline.py", "VLLM::EngineCore"),
        ("python3 -m sglang.launch_server", "sglang::scheduler_TP0"),
        ("/usr/bin/ollama serve", "/usr/bin/ollama runner --port 1"),
    ] {
        let snapshot = machine(&[(10, 2, launcher), (100, 10, rank), (101, 10, rank)], |_| ());
        assert_eq!(jobs(&snapshot), [(10, vec![100, 101])], "{launcher}");
    }
}

#[test]
fn the_outermost_launcher_counts_with_the_cpu_of_all_below_it() {
    let snapshot = machine(
        &[
            (10, 2, "python /bin/deepspeed t.py"),
            (11, 10, "python -m deepspeed.launcher.launch t.py"),
            (12, 11, "bash wrapper.sh"),
            (120, 12, "python t.py"),
            (160, 11, "python t.py"),
            (13, 160, "python t.py"),
        ],
        |_| (),
    );
    assert_eq!(jobs(&snapshot), [(10, vec![120, 160])]);
    let job = &snapshot.jobs[0];
    assert_eq!(job.program, Value("deepspeed t.py".into()));
    assert_eq!([&job.cpu_percent, &job.busy_percent], [&Value(60.0), &Value(40.0)]);
    assert_eq!((&job.memory_bytes, job.gpus.len()), (&Value(2000), 2));
}

#[test]
fn runs_of_one_shell_sweep_container_or_jupyter_server_are_separate() {
    for (parent, child) in [
        ("bash sweep.sh", "python t.py"),
        ("python sweep.py", "python t.py"),
        ("python t.py --sweep", "python t.py --seed 1"),
        ("python /env/bin/wandb agent me/project/1", "python t.py"),
        ("python /env/bin/jupyter-lab", KERNEL),
        ("/usr/lib/systemd/systemd --user", SPAWNED),
        ("bash", SPAWNED),
        ("/sbin/docker-init -- serve.sh", "VLLM::EngineCore"),
        ("python /env/bin/jupyter-lab", SPAWNED),
    ] {
        let processes = [(10, 2, parent), (100, 10, child), (101, 10, child)];
        let snapshot = machine(&processes, in_workload(WorkloadKind::Docker));
        assert_eq!(jobs(&snapshot), [(100, vec![100]), (101, vec![101])], "{parent}");
    }
}

#[test]
fn a_slurm_job_or_a_pod_is_one_job_but_for_its_kernels_and_its_sweep_has_no_laggard() {
    for kind in [WorkloadKind::Slurm, WorkloadKind::Kubernetes] {
        for (parent, is_sweep) in [("slurmstepd: [7.0]", false), ("bash batch.sh", true)] {
            let tasks = [(10, 1, parent), (100, 10, "./a"), (101, 10, "./a"), (102, 10, KERNEL)];
            let snapshot = machine(&tasks, in_workload(kind));
            assert_eq!(jobs(&snapshot), [(100, vec![100, 101]), (102, vec![102])]);
            assert_eq!(snapshot.jobs[0].is_sweep, is_sweep);
        }
    }
}

#[test]
fn ranks_that_meet_at_one_address_are_one_job_if_they_are_one_users() {
    let ranks = [100, 101, 102, 103].map(|pid| (pid, 2, "python t.py"));
    let snapshot = machine(&ranks, |process| {
        let address = if process.pid == 102 { "localhost:2" } else { "localhost:1" };
        let environment = Environment { rendezvous: Some(address.into()), ..Default::default() };
        process.environment = Value(Arc::new(environment));
        process.uid = Some((process.pid == 103).into());
    });
    assert_eq!(jobs(&snapshot), [(100, vec![100, 101]), (102, vec![102]), (103, vec![103])]);
    assert!(!snapshot.jobs[0].is_sweep);
}

#[test]
fn ranks_that_a_killed_launcher_left_are_not_those_of_the_next_run_at_its_address() {
    let old = [(100, 1, "python old.py"), (101, 1, "python old.py")];
    let new = [(10, 2, "torchrun new.py"), (102, 10, "python new.py"), (103, 10, "python new.py")];
    let snapshot = machine(&[&old[..], &new].concat(), |process| {
        let environment = Environment { rendezvous: Some("a:1".into()), ..Default::default() };
        (process.environment, process.rank) = (Value(Arc::new(environment)), Some(process.pid % 2));
        process.start_ticks = Some(if process.parent_pid == Value(1) { 1 } else { 2 });
    });
    assert_eq!(jobs(&snapshot), [(10, vec![102, 103]), (100, vec![100, 101])]);
}

#[test]
fn runs_with_a_wrapper_each_and_the_models_of_one_server_do_not_wait_for_each_other() {
    let wrapped =
        [(11, 10, "bash one.sh"), (12, 10, "bash one.sh"), (100, 11, "./a"), (101, 12, "./a")];
    let batch = [(9, 1, "slurmstepd: [7.batch]"), (10, 9, "bash slurm_script")];
    let step = [(10, 1, "slurmstepd: [7.0]")];
    for (above, is_sweep) in [(&batch[..], true), (&step, false)] {
        let snapshot = machine(&[above, &wrapped].concat(), in_workload(WorkloadKind::Slurm));
        assert_eq!(snapshot.jobs[0].is_sweep, is_sweep);
    }
    let models = [(10, 1, "ollama serve"), (100, 10, "ollama runner"), (101, 10, "ollama runner")];
    assert!(machine(&models, |_| ()).jobs[0].is_sweep);
}

#[test]
fn a_circle_of_parents_ends() {
    let snapshot = machine(&[(10, 11, "mpirun a"), (11, 10, "sh"), (100, 10, "a")], |_| ());
    assert_eq!(jobs(&snapshot), [(10, vec![100])]);
}

#[test]
fn fuzz() {
    let seeds = [
        "python -m torch.distributed.run --nproc 2 t.py\npython -u é.py --local-rank=1",
        "raylet --node=1\nray::RayTrainWorker.run",
        "vllm serve m\nVLLM::Worker_TP0",
    ];
    crate::testing::fuzz_text(&seeds, |text| {
        let (parent, child) = text.split_once('\n').unwrap_or((text, text));
        machine(&[(10, 2, "a"), (190, 10, "b:"), (191, 10, "b:")], |process| {
            process.command = Value(Text::new(if process.compute { child } else { parent }));
        });
    });
}
