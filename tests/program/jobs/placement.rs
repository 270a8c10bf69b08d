//! The variables by which `run` keeps its command to its GPUs.

use std::process::Command;

use super::GIB;
use super::reservations::{holding, idle, with};
use crate::support::nvml::{Gpu, Nvml, code};
use crate::support::{Machine, Run, side_by_side};

const SHOW: &str = "echo $ROCR_VISIBLE_DEVICES/$HIP_VISIBLE_DEVICES/$CUDA_VISIBLE_DEVICES";

/// The variables that the command got for ROCr, HIP and CUDA, or else gputop's refusal.
fn placed(command: &mut Command) -> Result<String, String> {
    match command.args(["--", "sh", "-c", SHOW]).outcome() {
        (0, stdout, _) => Ok(stdout.trim().into()),
        (_, stdout, stderr) => Err(stdout + &stderr),
    }
}

#[test]
fn run_with_gpu_alone_runs_on_all_that_it_names_even_in_use() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1), Gpu::h100(2).running(42, GIB, 90)]);
    assert_eq!(placed(&mut with(&nvml, "run --gpu 1")).unwrap(), "//1");
    assert_eq!(placed(&mut with(&nvml, "run --gpu 2,01:00.0")).unwrap(), "//0,2");
    assert!(with(&nvml, "run --gpu 2 true").outcome().2.contains("GPU 2 is not free: in use"));
}

#[test]
fn run_with_gpu_alone_starts_nothing_on_one_that_is_absent_lost_reserved_or_not_allowed() {
    let machine = Machine::new();
    let nvml = idle(&machine, 3);
    nvml.edit_gpu(2, |gpu| gpu.fail("*", code::GPU_IS_LOST));
    let holder = holding(&machine, with(&nvml, "run --gpu 1"));
    holder.line_with("got");
    for (list, cause) in
        [("0,7", "no GPU matches --gpu 7"), ("2", "GPU 2: lost"), ("0,1", "GPU 1: reserved by")]
    {
        let message = placed(&mut with(&nvml, &format!("run --gpu {list}"))).unwrap_err();
        assert!(message.starts_with("gputop: ") && message.contains(cause), "{message}");
    }
    let confined = placed(with(&nvml, "run --gpu 0").env("CUDA_VISIBLE_DEVICES", "1"));
    assert!(confined.unwrap_err().contains("not among the GPUs in CUDA_VISIBLE_DEVICES"));
}

#[test]
fn beside_a_lost_gpu_the_others_go_by_their_numbers_where_those_are_certain_and_else_by_uuid() {
    let [first, lost, last] = [0, 1, 2].map(|number| Gpu::h100(number).uuid);
    let (both, after_lost) = (format!("//{first},{last}"), format!("{lost},{last}"));
    let cases = [
        ("run -n 1", None, "//0"),
        ("run -n 2", None, &both),
        ("run -n 2", Some("0,1,2"), &both),
        ("run -n 1", Some(&after_lost), &format!("//{last}")),
    ];
    side_by_side(cases, |(words, visible, expected)| {
        let machine = Machine::new();
        let nvml = idle(&machine, 3);
        nvml.edit_gpu(1, |gpu| gpu.fail("*", code::GPU_IS_LOST));
        let inherited = visible.map(|list| ("CUDA_VISIBLE_DEVICES", list));
        assert_eq!(placed(with(&nvml, words).envs(inherited)).unwrap(), expected);
    });
}

#[test]
fn a_named_gpu_whose_driver_hangs_is_refused_and_its_neighbour_is_not() {
    let machine = Machine::new();
    let nvml = idle(&machine, 2);
    nvml.edit_gpu(1, |gpu| gpu.hang("nvmlDeviceGetUtilizationRates"));
    let [hung, neighbour] =
        side_by_side(["run --gpu 1", "run --gpu 0"], |words| placed(&mut with(&nvml, words)));
    let message = hung.unwrap_err();
    assert!(message.contains("GPU 1: its driver is not answering"), "{message}");
    assert_eq!(neighbour.unwrap(), "//0");
}

#[test]
#[cfg(feature = "amd")]
fn on_amd_all_three_variables_are_heeded_and_set_to_agree() {
    let run = |words: &str, inherited: &[(&str, &str)]| {
        let machine = super::pick::radeons();
        let variables =
            inherited.iter().map(|(name, list)| (format!("{name}_VISIBLE_DEVICES"), list));
        placed(machine.gputop().args(words.split(' ')).envs(variables))
    };
    let cases = [
        ("run --amd -n 1", &[("HIP", "2")][..], "2/0/0"),
        ("run --amd -n 1", &[("CUDA", "1")], "1/0/0"),
        ("run --amd -n 1", &[("HIP", "1"), ("CUDA", "2")], "1/0/0"),
        ("run --amd -n 1", &[("ROCR", "2,0"), ("HIP", "1")], "0/0/0"),
        ("run --amd -n 1", &[("ROCR", "0,GPU-0abc000000001234"), ("CUDA", "1")], "1/0/0"),
        ("run --amd -n 2", &[("HIP", "1,2")], "1,2/0,1/0,1"),
        ("run --gpu 0", &[], "2/0/0"),
    ];
    side_by_side(cases, |(words, inherited, expected)| {
        assert_eq!(run(words, inherited).unwrap(), expected, "{words} with {inherited:?}");
    });
    let message = run("run --amd -n 1", &[("ROCR", "2"), ("HIP", "2")]).unwrap_err();
    assert!(
        message.contains("HIP_VISIBLE_DEVICES='2' within ROCR_VISIBLE_DEVICES='2' names no GPU")
    );
}

#[test]
fn run_reads_every_vendor_through_the_sampler_that_chose_its_gpus() {
    let machine = Machine::new();
    let (nvml, file) = (idle(&machine, 1), machine.path("run.jsonl"));
    with(&nvml, "run -n 1 --record").arg(&file).arg("true").text();
    assert_eq!(nvml.count("nvmlInit"), 1);
    let recording = std::fs::read_to_string(file).unwrap();
    assert!(recording.lines().next().unwrap().contains(r#""vendor":"amd""#), "{recording}");
}
