//! The real torchrun and mpirun, on the CPU and over loopback.

use std::process::Command;

use super::trees::sorted;
use crate::support::host::{Host, has_ended};
use crate::support::pty::Pty;
use crate::support::{Run, eventually};

const TRAINING: &str = r#"
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
device = open("dev/nvidia0")
batches = iter(torch.utils.data.DataLoader(range(1000), num_workers=2))
with open(f"rank{dist.get_rank()}", "w") as file:
    print(os.getpid(), file=file)
while True:
    dist.all_reduce(torch.ones(1))
    time.sleep(0.1)
"#;

fn is_one_job_that_ends_whole(mut host: Host, command: &mut Command, names: &[&str]) {
    let launcher = host.start(command);
    let ranks = ["rank0", "rank1"].map(|file| host.pid_in(file));
    host.place(&ranks, 90);
    let snapshot = host.gputop().once();
    let [job] = &snapshot["jobs"].as_array().unwrap()[..] else { panic!("{snapshot}") };
    let program = job["program"].as_str().unwrap();
    assert!(job["pid"] == launcher && names.contains(&program), "{job}");
    assert_eq!(job["pids"], sorted(ranks));
    assert_eq!([0, 1].map(|gpu| snapshot["gpus"][gpu]["processes"][0]["rank"].clone()), [0, 1]);

    let mut pty = Pty::start(&mut host.gputop(), 100, 30);
    pty.shows(program).press("x\r").shows("in this order").press("y").shows("Sent SIGTERM");
    eventually("their end", || {
        [launcher, ranks[0], ranks[1]].into_iter().all(has_ended).then_some(())
    });
    assert_eq!(host.pid_in("rank0"), ranks[0], "it was started again");
}

#[test]
#[ignore = "needs PyTorch's torchrun"]
fn torchrun() {
    let host = Host::new();
    host.machine.put("train.py", TRAINING);
    let mut command = Command::new("torchrun");
    command.args(["--nproc-per-node=2", "--max-restarts=3", "--rdzv-backend=c10d"]);
    command.args(["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "train.py"]);
    is_one_job_that_ends_whole(
        host,
        command.env("GLOO_SOCKET_IFNAME", "lo"),
        &["torchrun train.py"],
    );
}

#[test]
#[ignore = "needs Open MPI's mpirun"]
fn mpirun() {
    let rank = "echo $$ > rank$OMPI_COMM_WORLD_RANK; exec sleep 600 < dev/nvidia0";
    let mut command = Command::new("mpirun");
    command.args(["--allow-run-as-root", "--oversubscribe", "-np", "2", "sh", "-c", rank]);
    // Open MPI 5's mpirun replaces itself with prterun.
    is_one_job_that_ends_whole(Host::new(), &mut command, &["mpirun", "prterun"]);
}
