//! Callers that share a machine never get the same GPU.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::Signal;
use serde_json::json;

use super::GIB;
use crate::drm::kit::{NOBODY, publish};
use crate::support::nvml::{Gpu, Nvml, code};
use crate::support::pty::Pty;
use crate::support::{Background, Machine, Run, eventually, gputop, parse, side_by_side};

/// A script that prints the GPUs it was given, and ends when the machine's folder is gone or has a
/// file `stop`.
const HOLD: &str = r#"echo "got $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER"
    while [ -d "$0" ] && [ ! -e "$0/stop" ]; do sleep 0.1; done"#;

pub fn idle(machine: &Machine, count: u32) -> Nvml<'_> {
    Nvml::new(machine, (0..count).map(Gpu::h100))
}

pub fn with(nvml: &Nvml<'_>, words: &str) -> Command {
    let mut command = nvml.gputop();
    command.args(words.split(' '));
    command
}

pub fn holding(machine: &Machine, mut command: Command) -> Background {
    Background::start(command.args(["--", "sh", "-c", HOLD]).arg(machine.root()))
}

#[test]
fn run_sets_indices_and_holds_its_gpus_in_sight_until_it_is_killed() {
    let machine = Machine::new();
    let nvml = idle(&machine, 3);
    let mut holder = holding(&machine, with(&nvml, "run -n 2"));
    assert_eq!(holder.line_with("got"), "got 0,1 PCI_BUS_ID");
    let (status, _, stderr) = with(&nvml, "pick -n 2").outcome();
    assert!(status == 1 && stderr.contains("GPU 1: reserved by "), "{stderr}");
    let snapshot = nvml.once();
    let user = snapshot["gpus"][0]["reservation"]["user"].as_str().unwrap();
    assert!(snapshot["gpus"][2].get("reservation").is_none());
    Pty::start(&mut nvml.gputop(), 100, 24).shows_line(&["reserved", " 1  H100", user]);

    holder.signal(Signal::KILL);
    holder.status();
    assert_eq!(with(&nvml, "pick -n 3 --indices").text(), "0,1,2\n");
}

#[test]
fn a_plain_pick_reserves_nothing_and_takes_nothing_that_is_reserved() {
    let machine = Machine::new();
    let nvml = idle(&machine, 3);
    let picked = |flags: &str| with(&nvml, &format!("pick --indices {flags}")).outcome().1;
    assert_eq!(["-n1", "--reserve=50", "--wait"].map(picked), ["0\n", "0\n", "1\n"]);
    assert_eq!(side_by_side(["-n1", "-n2"], picked), ["2\n", ""]);
    assert_eq!(picked("-n2 --reserve=1"), "");
}

#[test]
fn a_reservation_keeps_its_owner_however_often_it_is_asked_about() {
    let machine = Machine::new();
    let nvml = idle(&machine, 1);
    with(&nvml, "pick --reserve=30").text();
    // A connection waits while the backlog is full, so all of them get through only if the holder
    // accepts them.
    let name = reservation_name(&machine);
    let asking =
        thread::spawn(move || (0..10_000).for_each(|_| drop(UnixStream::connect_addr(&name))));
    eventually("the answers", || asking.is_finished().then_some(()));
    assert!(nvml.once()["gpus"][0]["reservation"]["user"].is_string());
}

fn reservation_name(machine: &Machine) -> SocketAddr {
    let mut hasher = DefaultHasher::new();
    machine.root().canonicalize().unwrap().hash(&mut hasher);
    let name = format!("gputop-{:x}/gpu/0000:01:00.0", hasher.finish());
    let name = SocketAddr::from_abstract_name(name).unwrap();
    UnixStream::connect_addr(&name).unwrap();
    name
}

#[test]
fn a_reservation_keeps_no_pipe_of_its_script_open_and_is_waited_for() {
    let machine = Machine::new();
    let nvml = idle(&machine, 1);
    let (inner, mut script) = (nvml.gputop(), Command::new("sh"));
    script.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    script.args(["-c", r#"exec 7>&1; "$0" "$@" pick --reserve 50s"#]);
    script.arg(inner.get_program()).args(inner.get_args()).text();
    Background::start(&mut with(&nvml, "pick --max-wait 50")).line_with("waiting");
}

#[test]
fn a_reservation_runs_out() {
    let machine = Machine::new();
    let (nvml, started) = (idle(&machine, 1), Instant::now());
    with(&nvml, "pick --reserve 4s").text();
    assert_eq!(with(&nvml, "pick --indices --max-wait 50").text(), "0\n");
    // The first caller watches the GPU for 2 s before its reservation begins.
    assert!(started.elapsed() >= Duration::from_secs(2 + 4));
}

#[test]
fn an_implied_reservation_ends_when_its_job_starts() {
    let machine = Machine::new();
    let nvml = idle(&machine, 1);
    with(&nvml, "pick --wait").text();
    assert!(nvml.once()["gpus"][0]["reservation"].is_object());
    nvml.edit(|driver| driver.gpus[0] = Gpu::h100(0).running(42, GIB, 90));
    eventually("its end", || nvml.once()["gpus"][0]["reservation"].is_null().then_some(()));
}

#[test]
fn a_wait_for_a_lost_gpu_fails_and_a_run_within_a_run_keeps_its_gpu_when_that_ends() {
    let machine = Machine::new();
    let nvml = idle(&machine, 2);
    nvml.edit_gpu(1, |gpu| gpu.fail("*", code::GPU_IS_LOST));
    assert!(with(&nvml, "pick -n 2 --wait").outcome().2.contains("GPU 1: lost"));

    nvml.edit(|driver| driver.gpus[1] = Gpu::h100(1));
    let (inner, mut outer) = (nvml.gputop(), with(&nvml, "run -n 1 sh -c"));
    outer
        .arg(r#""$0" "$@" pick --reserve 50"#)
        .arg(inner.get_program())
        .args(inner.get_args())
        .text();
    assert_eq!(with(&nvml, "pick --indices").text(), "1\n");
}

#[test]
fn what_can_never_be_met_fails_and_so_does_a_wait_that_runs_out() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0).running(42, GIB, 90), Gpu::geforce(1)]);
    for (words, cause) in [
        ("pick --wait -n 3", "at most 2 of 2 GPUs can be free, and 3 wanted"),
        ("run --wait -n 2 --free 40GiB false", "GPU 1: it has only 15.7 GiB in all"),
        ("pick --wait --gpu 0 --free 79.5GiB", "GPU 0: it has only 79.2 GiB in all"),
        ("run --max-wait 1 -n 2 echo started", "and 2 wanted, after 1s\n  GPU 0: in use"),
    ] {
        let (status, stdout, stderr) = with(&nvml, words).outcome();
        assert!(status == 1 && stdout.is_empty() && stderr.contains(cause), "{words}: {stderr}");
    }
}

#[test]
fn a_caller_that_needs_two_is_not_overtaken_by_a_later_one_that_needs_one() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0).running(42, GIB, 90), Gpu::h100(1)]);
    let first = holding(&machine, with(&nvml, "run --wait -n 2"));
    first.line_with("waiting");
    let second = holding(&machine, with(&nvml, "run --wait -n 1"));
    second.line_with("waiting");
    nvml.edit(|driver| driver.gpus[0] = Gpu::h100(0));
    assert_eq!((first.line_with("got"), second.stdout()), ("got 0,1 PCI_BUS_ID".into(), "".into()));
    machine.put("stop", "");
    second.line_with("got");
}

#[test]
fn a_command_shares_out_what_was_reserved_for_it() {
    let machine = Machine::new();
    let nvml = idle(&machine, 3);
    let inner = nvml.gputop();
    let mut outer = with(&nvml, "run -n 2 --gpu 1,2 sh -c");
    outer.arg(r#"for n in 1 2; do "$0" "$@" pick --wait --indices; done"#);
    assert_eq!(outer.arg(inner.get_program()).args(inner.get_args()).text(), "1\n2\n");
}

#[test]
fn several_gpus_are_those_joined_by_nvlink_or_else_on_one_numa_node() {
    let (pair, switch) = ([4, 3].map(|peer| Gpu::h100(peer).address), "0000:c5:00.0");
    let cases = [
        ([None; 5], "-n2", "1,3\n"),
        ([None, None, None, Some(&*pair[0]), Some(&pair[1])], "-n2", "3,4\n"),
        ([Some(switch), None, Some(switch), Some(&pair[0]), Some(switch)], "-n3", "0,2,4\n"),
    ];
    side_by_side(cases, |(peers, count, expected)| {
        let machine = Machine::new();
        let nvml = idle(&machine, 5);
        for (number, node) in [0, 1, 2, 1, 2].into_iter().enumerate() {
            machine.put(&format!("{}/numa_node", nvml.card(number)), node);
            nvml.edit_gpu(number, |gpu| gpu.nvlink_peer = peers[number].map(Into::into));
        }
        assert_eq!(with(&nvml, "pick --indices").arg(count).text(), expected);
    });
}

#[test]
fn the_report_totals_the_job_in_a_file_of_its_own_and_a_recording_has_its_samples() {
    let machine = Machine::new();
    let nvml = idle(&machine, 3);
    machine.put("report", "an earlier one");
    let mut command = with(&nvml, "--record day.gz run -n 2 --json --interval 100ms -o report");
    command.current_dir(machine.root());
    let mut run = holding(&machine, command);
    run.line_with("got");
    nvml.edit_gpu(1, |gpu| gpu.busy = 80);
    let before = nvml.count("GetUtilizationRates");
    eventually("more samples", || (nvml.count("GetUtilizationRates") > before + 30).then_some(()));
    machine.put("stop", "");
    assert_eq!((run.status(), run.stderr()), (0, String::new()));

    let report = parse(&fs::read_to_string(machine.path("report")).unwrap());
    let total = &report["total"];
    assert_eq!([&total["gpus_held"], &total["gpus_unused"]], [&json!([0, 1]), &json!([0])]);
    assert_eq!(total["advice"][0], "it used 1 of its 2 GPUs: ask for fewer");
    let hours = 2.0 * report["gpus"][0]["seconds"].as_f64().unwrap() / 3600.0;
    assert!((total["gpu_hours"].as_f64().unwrap() - hours).abs() < 2e-6, "{total}");
    assert!((total["energy_watt_hours"].as_f64().unwrap() - hours * 72.0).abs() < 1e-4, "{total}");
    let recorded = parse(&gputop().args(["report", "--json"]).arg(machine.path("day.gz")).text());
    assert_eq!(recorded["samples"], report["samples"]);

    let (status, stdout, stderr) =
        with(&nvml, "run -o /no/such/folder/report echo started").outcome();
    assert!(status == 1 && stdout.is_empty() && stderr.contains("cannot write"), "{stderr}");
}

/// Twenty callers race for eight GPUs. `as_user` gets each caller's command and number, and may
/// change its user.
fn race(as_user: impl Fn(&mut Command, usize)) {
    let machine = Machine::new();
    let mut nvml = idle(&machine, 8);
    fs::copy(&nvml.library, machine.path("nvml.so")).unwrap();
    nvml.library = machine.path("nvml.so");
    machine.install_gputop();
    machine.put("held/.keep", "");
    publish(machine.root());
    Command::new("chmod").arg("777").arg(machine.path("held")).text();
    // A folder can be made only once, so a GPU that is given twice fails its second command.
    let work = r#"for n in $(echo $CUDA_VISIBLE_DEVICES | tr , ' '); do mkdir held/$n || exit; done
        echo $CUDA_VISIBLE_DEVICES; sleep 1
        for n in $(echo $CUDA_VISIBLE_DEVICES | tr , ' '); do rmdir held/$n; done"#;
    let caller = |number: usize| {
        let (model, mut command) = (nvml.gputop(), Command::new(machine.path("gputop")));
        command.args(model.get_args()).env_clear().current_dir(machine.root());
        command.envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.args(["run", "--wait", "-n", &(1 + number % 3).to_string(), "sh", "-c", work]);
        as_user(&mut command, number);
        Background::start(&mut command)
    };
    for (number, mut caller) in (0..20).map(caller).collect::<Vec<_>>().into_iter().enumerate() {
        assert_eq!(caller.status(), 0, "{}", caller.stderr());
        let stdout = caller.stdout();
        assert_eq!(stdout.trim().split(',').collect::<BTreeSet<_>>().len(), 1 + number % 3);
    }
}

#[test]
fn twenty_racing_callers_all_get_their_turn_and_never_share() {
    race(|_, _| ());
}

mod privileged {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn nor_do_those_of_two_users() {
        race(|command, number| _ = command.uid(NOBODY - number as u32 % 2).gid(NOBODY));
    }
}
