//! `--cupti`, when the library refuses, crashes or hangs, or gputop is ended.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use stand_in_cupti::Fault;

use super::rig::Rig;
use super::{keys, why};
use crate::support::nvml::Gpu;
use crate::support::{Machine, Run, eventually, side_by_side};

const DECODE: &str = "cuptiPmSamplingDecodeData";

fn has_ended(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

#[test]
fn every_failure_is_a_reason_and_spares_the_free_counters() {
    type Mishap = fn(&Rig<'_>);
    let cases: [(Mishap, &str, &str); 10] = [
        (
            |rig| rig.fault("cuptiPmSamplingGetCounterAvailability", Fault::Code(35)),
            "permission",
            "sudo",
        ),
        (|rig| rig.fault("cuptiPmSamplingEnable", Fault::Code(35)), "permission", "CAP_SYS_ADMIN"),
        (|rig| rig.fault("cuptiPmSamplingStart", Fault::Code(26)), "failed", "another profiler"),
        (|rig| rig.fault("cuptiProfilerHostInitialize", Fault::Crash), "failed", "SIGABRT"),
        (|rig| rig.fault("cuInit", Fault::Code(803)), "failed", "error 803"),
        (|rig| rig.fault(DECODE, Fault::Code(8)), "failed", "overflowed"),
        (|rig| rig.edit(|scenario| scenario.overflow = true), "failed", "overflowed"),
        (|rig| rig.edit(|scenario| scenario.gpus[0].level = 250.0), "failed", "impossible"),
        (
            |rig| rig.edit(|scenario| scenario.gpus[0].virtualized = true),
            "unsupported",
            "with vGPU",
        ),
        (|rig| rig.edit(|scenario| scenario.gpus.clear()), "unsupported", "CUDA_VISIBLE_DEVICES"),
    ];
    side_by_side(cases, |(mishap, reason, advice)| {
        let machine = Machine::new();
        let rig = Rig::new(&machine, &[Gpu::h100(0)]);
        mishap(&rig);
        let gpu = &rig.counters("--cupti --metric l1_hit_rate,sm_activity").once()["gpus"][0];
        let why = why(gpu, "l1_hit_rate");
        assert!(why.starts_with(reason) && why.contains(advice), "{why}");
        assert_eq!(gpu["counters"]["sm_activity"], 0.0);
        assert!(!rig.calls().is_empty());
    });
}

#[test]
fn a_library_that_is_absent_or_is_not_cupti_is_a_reason() {
    let machine = Machine::new();
    let rig = Rig::new(&machine, &[Gpu::h100(0)]);
    for (library, advice) in
        [(&machine.path("absent.so"), "cannot load"), (&rig.nvml.library, "12.6")]
    {
        let mut command = rig.counters("--cupti --suite occupancy --cupti-library");
        let why = why(&command.arg(library).once()["gpus"][0], "achieved_occupancy");
        assert!(why.starts_with("no_driver") && why.contains(advice), "{why}");
    }
}

#[test]
fn the_stream_outlives_a_crash_or_a_hang_and_the_child_does_not() {
    let cases = [(Fault::Crash, "60", "failed"), (Fault::Hang, "5", "timed_out")];
    side_by_side(cases, |(fault, timeout, reason)| {
        let machine = Machine::new();
        let rig = Rig::new(&machine, &[Gpu::h100(0)]);
        let mut command = rig.counters("--cupti --metric l1_hit_rate,sm_activity --timeout");
        let mut stream = command.arg(timeout).stream("150ms");
        let has_value = |sample: &Value| sample["gpus"][0]["counters"]["l1_hit_rate"] == 10.0;
        stream.until("a value", has_value);
        rig.fault(DECODE, fault);
        stream.until("no value", |sample| !has_value(sample));
        let gpu = &stream.next()["gpus"][0];
        assert!(why(gpu, "l1_hit_rate").starts_with(reason), "{gpu}");
        assert!(keys(&gpu["counters"]).contains(&"sm_activity"));
        eventually("the child end", || has_ended(rig.calls()[0].0).then_some(()));
        assert_eq!(rig.calls().iter().filter(|(_, call)| call == "cuInit").count(), 1);
    });
}

#[test]
fn a_signal_lets_the_child_release_the_counters() {
    let machine = Machine::new();
    let rig = Rig::new(&machine, &[Gpu::h100(0)]);
    let mut stream = rig.counters("--cupti --suite occupancy").stream("100ms");
    stream.next();
    kill_process(Pid::from_child(&stream.child), Signal::TERM).unwrap();
    assert_eq!(stream.child.wait().unwrap().code(), Some(143));
    assert!(rig.ended_in_order());
}

#[test]
fn a_stuck_child_dies_with_its_parent() {
    let machine = Machine::new();
    let rig = Rig::new(&machine, &[Gpu::h100(0)]);
    rig.fault(DECODE, Fault::Hang);
    let stream = rig.counters("--cupti --suite occupancy").stream("1");
    let (child, _) =
        eventually("the hang", || rig.calls().pop().filter(|(_, call)| call == DECODE));
    assert!(child != stream.child.id() && !has_ended(child));
    drop(stream);
    eventually("the child end", || has_ended(child).then_some(()));
}

#[test]
fn a_slow_start_holds_up_no_stream_and_still_counts() {
    let machine = Machine::new();
    let rig = Rig::new(&machine, &[Gpu::h100(0)]);
    rig.fault("cuInit", Fault::Hang);
    let mut stream = rig.counters("--cupti --metric l1_hit_rate --timeout 1").stream("150ms");
    stream.until("a time-out", |sample| {
        sample["gpus"][0]["missing"]["counters.l1_hit_rate"]["reason"] == "timed_out"
    });
    stream.next();
    rig.edit(|scenario| scenario.fault = None);
    stream.until("a value", |sample| sample["gpus"][0]["counters"]["l1_hit_rate"] == 10.0);
}
