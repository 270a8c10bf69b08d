//! Real trees of processes, as jobs.

use std::os::unix::process::CommandExt;
use std::process::Command;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::drm::kit::{NOBODY, publish};
use crate::support::host::{Host, has_ended};
use crate::support::pty::Pty;
use crate::support::{Run, eventually};

/// Starts a rank again whenever it ends, as torchrun does. Each rank has a worker that is never
/// idle.
const LAUNCHER: &str = r#"
for rank in 0 1; do
    RANK=$rank CUDA_VISIBLE_DEVICES=0,1 API_TOKEN=hunter2 sh rank.sh &
done
trap exit TERM
while :; do sleep 600 & wait; done"#;
const RANK: &str = r#"
nice sh -c 'echo $$ > worker$RANK; while :; do :; done' &
echo $$ > rank$RANK
wait"#;

/// Starts a training job, and returns the PIDs of its launcher and ranks.
fn training(host: &mut Host) -> (u32, [u32; 2]) {
    host.machine.put("rank.sh", RANK);
    let launcher = host.script("torchrun", LAUNCHER);
    let ranks = ["rank0", "rank1"].map(|file| host.pid_in(file));
    host.place(&ranks, 90);
    (launcher, ranks)
}

pub fn sorted<const N: usize>(mut pids: [u32; N]) -> Value {
    pids.sort();
    json!(pids[..])
}

#[test]
fn ranks_have_their_parent_start_and_rank_and_their_job_has_its_workers_cpu() {
    let (mut host, before) = (Host::new(), Timestamp::now());
    let (launcher, ranks) = training(&mut host);
    let has_cpu = |snapshot: &Value| snapshot["jobs"][0]["cpu_percent"].as_f64() > Some(1.0);
    let snapshot = host.gputop().stream("200ms").until("the workers' CPU", has_cpu);
    let [job] = &snapshot["jobs"].as_array().unwrap()[..] else { panic!("{snapshot}") };
    assert_eq!((&job["pid"], &job["program"]), (&json!(launcher), &json!("torchrun")));
    assert_eq!((&job["pids"], &job["memory_bytes"]), (&sorted(ranks), &json!(2u64 << 30)));
    assert_eq!(job["gpus"], json!(["0000:01:00.0", "0000:02:00.0"]));
    for rank in 0..2 {
        let process = &snapshot["gpus"][rank]["processes"][0];
        assert_eq!([&process["rank"], &process["parent_pid"]], [&json!(rank), &json!(launcher)]);
        assert_eq!((&process["job"], &process["cpu_percent"]), (&job["id"], &json!(0.0)));
        let started: Timestamp = process["started"].as_str().unwrap().parse().unwrap();
        // The kernel gives its boot time in whole seconds.
        assert!(
            (before.as_second() - 2..=Timestamp::now().as_second()).contains(&started.as_second())
        );
    }
    assert!(!snapshot.to_string().contains("hunter2"));
    let text = host.gputop().text();
    assert!(text.contains("PARENT") && text.contains("AGE") && text.contains("JOB"), "{text}");
}

#[test]
fn runs_from_one_shell_are_separate_and_none_lags_but_a_rendezvous_joins_them() {
    for (variables, jobs) in [("", 2), ("RANK=$n WORLD_SIZE=2", 1)] {
        let mut host = Host::new();
        let run = "sh -c 'echo $$ > run$0; exec sleep 600' $n";
        let address = "export MASTER_ADDR=localhost MASTER_PORT=29500";
        host.script(
            "sweep.sh",
            &format!("{address}; for n in 0 1; do {variables} {run} & done; wait"),
        );
        let nvml = host.place(&["run0", "run1"].map(|file| host.pid_in(file)), 95);
        nvml.edit_gpu(0, |gpu| gpu.mhz[0] = 1980);
        nvml.edit_gpu(1, |gpu| gpu.mhz[0] = 1200);
        let last = host.gputop().once();
        assert_eq!(last["jobs"].as_array().unwrap().len(), jobs);
        assert_eq!(last["gpus"][1]["verdict"]["lagging"] == true, jobs == 1);
    }
}

#[test]
fn a_ranks_page_has_its_directory_devices_and_family_and_no_other_variable() {
    let mut host = Host::new();
    let (launcher, _) = training(&mut host);
    let worker = host.pid_in("worker1");
    let mut pty = Pty::start(&mut host.gputop(), 200, 60);
    pty.shows("▸ torchrun").press("j\r").shows("rank 1 sh rank.sh").press("jj\r");
    pty.shows("CUDA_VISIBLE_DEVICES=0,1").shows(host.machine.root().to_str().unwrap());
    pty.shows_line(&[&format!("{launcher} "), "torchrun"])
        .shows_line(&[&format!("{worker} "), "%"]);
    assert!(!String::from_utf8_lossy(&pty.output).contains("hunter2"));
}

#[test]
fn a_signal_ends_the_whole_job_after_a_list_and_nothing_else() {
    let mut host = Host::new();
    let (launcher, ranks) = training(&mut host);
    let bystander = host.start(Command::new("sleep").arg("600"));
    host.place(&[ranks[0], ranks[1], bystander], 90);
    let all =
        [[launcher].as_slice(), &ranks, &["worker0", "worker1"].map(|it| host.pid_in(it))].concat();
    let mut pty = Pty::start(&mut host.gputop(), 100, 30);
    pty.shows("▸ torchrun").press("1x\r").shows("in this order");
    for pid in &all {
        pty.shows_line(&["│", &format!(" {pid}  ")]);
    }
    pty.press("y").shows(&format!("Sent SIGTERM to {launcher} and "));
    eventually("their end", || all.iter().all(|&pid| has_ended(pid)).then_some(()));
    assert!(!has_ended(bystander));
}

mod privileged {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn another_user_sees_the_job_without_its_ranks() {
        let mut host = Host::new();
        let (launcher, ranks) = training(&mut host);
        host.machine.install_gputop();
        publish(host.machine.root());
        let mut lowered = Command::new(host.machine.path("gputop"));
        lowered.env_clear().uid(NOBODY).gid(NOBODY);
        let snapshot = host.watching(lowered).once();
        let job = &snapshot["jobs"][0];
        assert_eq!((&job["pid"], &job["pids"]), (&json!(launcher), &sorted(ranks)));
        assert_eq!(snapshot["gpus"][0]["processes"][0]["rank"], Value::Null);
    }
}
