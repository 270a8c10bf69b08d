//! The flags and the output of `gputop why`, on jobs that need no Python.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::host::Host;
use crate::support::nvml::{Gpu, Nvml};
use crate::support::pty::Pty;
use crate::support::{Machine, Run, gputop, parse, reason, side_by_side};

fn in_demo(flags: &str) -> (i32, String, String) {
    gputop().args(["why", "--demo", "--for", "1"]).args(flags.split_whitespace()).outcome()
}

fn programs(flags: &str) -> Vec<Value> {
    let document = parse(&in_demo(&format!("--json {flags}")).1);
    assert!(document["kind"] == "why" && document["seconds"].as_f64() > Some(0.9), "{document}");
    document["jobs"].as_array().unwrap().iter().map(|job| job["program"].clone()).collect()
}

#[test]
fn the_worst_job_comes_first_and_a_filter_selects_whole_jobs() {
    let worst = ["python pretrain.py", "torchrun train.py", "python finetune.py"];
    assert_eq!(programs("")[..3], worst);
    let naming_one = ["--job 8812", "--job 41187", "--pid 41201", "--gpu 2", "--user ml"];
    for (_, text, _) in side_by_side(naming_one, in_demo) {
        assert_eq!(text.matches("   PID ").count(), 1, "{text}");
        assert!(text.contains("GPUs 0-2") && text.contains("ranks 0-2: "), "{text}");
    }
}

#[test]
fn what_matches_nothing_or_makes_no_sense_is_an_error() {
    for (flags, expected, words) in [
        ("--job 1", 1, "no job matches"),
        ("--user ml --gpu 4", 1, "no job matches"),
        ("--gpu 77", 1, "no GPU matches"),
        ("--for 0", 2, "from 1s to 10m"),
        ("--for 1h", 2, "from 1s to 10m"),
        ("-P", 2, "takes no -P"),
    ] {
        let (status, text, message) = in_demo(flags);
        assert!(status == expected && text.is_empty() && message.contains(words), "{message}");
    }
}

#[test]
fn a_game_gets_its_verdict_and_an_empty_machine_a_quick_answer() {
    let text = gputop().args(["why", "--demo=gaming", "--for", "1"]).text();
    assert!(text.contains("Cyberpunk2077.exe   GPU 0\n  "), "{text}");
    let machine = Machine::new();
    let mut command = Nvml::new(&machine, [Gpu::h100(0)]).gputop();
    assert_eq!(command.args(["why", "--for", "10m"]).text(), "No job is on a GPU.\n");
}

#[test]
fn a_job_without_python_gets_its_threads() {
    let mut host = Host::new();
    let pid = host.start(Command::new("sleep").arg("600"));
    host.place(&[pid], 0);
    let job = parse(&host.gputop().args(["why", "--json", "--for", "3"]).text())["jobs"][0].take();
    assert_eq!([reason(&job, "stacks"), reason(&job, "waits")], ["unsupported"; 2]);
    let [main] = &job["threads"].as_array().unwrap()[..] else { panic!("{job}") };
    assert_eq!([&main["role"], &main["name"], &main["state"]], ["main", "sleep", "sleeping"]);
    assert_eq!(main["pids"], json!([pid]));
}

#[test]
fn the_threads_single_out_the_rank_that_waits_elsewhere() {
    let machine = Machine::new();
    machine.process(40, "torchrun train.py");
    let ranks = [(41, "futex_wait"), (42, "do_sys_poll.constprop.0"), (43, "futex_wait")];
    for (pid, wait) in ranks {
        machine.child(40, pid, "python train.py");
        machine.link(&format!("proc/{pid}/task/{pid}"), machine.path(&format!("proc/{pid}")));
        machine.put(&format!("proc/{pid}/wchan"), wait);
    }
    let gpus =
        (0..).zip(ranks).map(|(number, (pid, _))| Gpu::h100(number).running(pid, 1 << 30, 0));
    let text = Nvml::new(&machine, gpus).gputop().args(["why", "--for", "3"]).text();
    let expected = "  process 42       main thread python  asleep in do_sys_poll\n  \
        processes 41,43  main thread python  asleep in futex_wait\n  \
        No stacks: a tree under --root has no stacks.\n";
    assert!(text.contains(expected), "{text}");
}

#[test]
fn the_key_that_the_verdict_names_opens_the_jobs_page() {
    let mut pty = Pty::start(gputop().arg("--demo"), 80, 24);
    pty.shows("finetune.py").press("4").shows_line(&["works in bursts", "(y: why)"]);
    pty.press("y").shows_line(&["on the CPU", "data.py:88", "decode_images"]);
    pty.press("\r").shows("/home/vision/finetune.py:");
    pty.press("8").shows("dist.barrier()").press("y").shows("TEMP");
}
