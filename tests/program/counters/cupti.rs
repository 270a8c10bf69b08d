//! `--cupti`, against the stand-in.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use stand_in_cupti::{Fault, SAMPLE_SECONDS, SAMPLES_IN_A_BURST};

use super::rig::Rig;
use super::{SUITES, configure, keys, why};
use crate::support::nvml::Gpu;
use crate::support::{Machine, Run, parse};

fn samples(gpu: &Value) -> usize {
    (gpu["cupti_seconds"].as_f64().unwrap() / SAMPLE_SECONDS).round() as usize
}

#[test]
fn each_gpu_gets_its_own_samples_summed_up() {
    let machine = Machine::new();
    let rig = Rig::new(&machine, &[Gpu::h100(0), Gpu::h100(1)]);
    let (status, stdout, stderr) =
        rig.counters("--cupti --suite global_access --json --count 3 --interval 100ms").outcome();
    assert_eq!((status, stdout.lines().count()), (0, 3), "{stderr}");
    assert!(["experimental", "privilege", "other profilers"].iter().all(|w| stderr.contains(w)));
    for (line, sample) in stdout.lines().map(parse).enumerate() {
        for (index, level) in [10.0, 20.0].into_iter().enumerate() {
            let gpu = &sample["gpus"][index];
            // Samples come in whole bursts, and gputop drops the very first sample.
            assert_eq!((samples(gpu) + usize::from(line == 0)) % SAMPLES_IN_A_BURST, 0, "{gpu}");
            assert_eq!(gpu["counters"]["dram_bytes_read"], level * samples(gpu) as f64);
            assert_eq!(gpu["counters"]["dram_read_throughput"], level);
            assert!(gpu["proxies"].is_null() && gpu["missing"].is_null(), "{gpu}");
        }
    }
    assert_eq!(rig.calls().iter().map(|(pid, _)| pid).collect::<BTreeSet<_>>().len(), 2);
}

#[test]
fn proxies_are_labelled_in_json_and_in_text() {
    let machine = Machine::new();
    let rig = Rig::new(&machine, &[Gpu::h100(0)]);
    let gpu = &rig.counters("--cupti --suite cache_hit_rate,atomic_access").once()["gpus"][0];
    assert_eq!(keys(&gpu["proxies"]), ["global_op_atom", "global_op_reduction", "l2_hit_rate"]);
    // The counter is 10% of 10 sectors in each sample.
    assert_eq!(gpu["counters"]["global_op_atom"], samples(gpu) as f64);
    let text = rig.counters("--cupti --once --suite cache_hit_rate").text();
    assert!(text.contains(" 10.0%   ~10.0%\nGPU 0: L2 HITS: ~ marks a proxy: "), "{text}");
    assert!(rig.ended_in_order());
}

#[test]
fn cupti_gives_only_what_is_not_free() {
    let machine = Machine::new();
    let mut hopper = Gpu::h100(0);
    hopper.gpm.insert(10, 77.0);
    let rig = Rig::new(&machine, &[hopper, Gpu::geforce(1)]);
    let free = rig.counters("--metric dram_utilization").once();
    assert!(why(&free["gpus"][1], "dram_utilization").starts_with("not_requested"));
    assert!(rig.counters("--gpu 1 --once").text().contains("--cupti samples others"));
    rig.counters("--cupti --gpu 0 --metric dram_utilization").once();
    assert_eq!(rig.calls(), []);

    let both = rig.counters("--cupti --metric dram_utilization").once();
    assert_eq!(
        [0, 1].map(|n| both["gpus"][n]["counters"]["dram_utilization"].clone()),
        [77.0, 20.0]
    );
    let unnamed = &rig.counters("--cupti").once()["gpus"][0]["counters"];
    assert_eq!([&unnamed["dram_utilization"], &unnamed["sm_throughput"]], [77.0, 10.0]);
}

#[test]
fn a_sleeping_gpu_is_left_alone() {
    let machine = Machine::new();
    let rig = Rig::new(&machine, &[Gpu::geforce(0)]);
    machine.put(&format!("{}/power/runtime_status", rig.nvml.card(0)), "suspended");
    let gpu = &rig.counters("--cupti --suite occupancy").once()["gpus"][0];
    assert!(why(gpu, "achieved_occupancy").starts_with("asleep"), "{gpu}");
    assert_eq!(rig.calls(), []);
}

#[test]
fn older_chips_get_the_modes_that_they_have() {
    let machine = Machine::new();
    let rig = Rig::new(&machine, &[Gpu::geforce(0)]);
    for chip in ["TU104", "GA100"] {
        rig.edit(|scenario| scenario.gpus[0].chip = chip.into());
        let gpu = &rig.counters("--cupti --suite occupancy").once()["gpus"][0];
        assert_eq!(gpu["counters"]["achieved_occupancy"], 10.0, "{gpu}");
    }
}

#[test]
fn a_users_metrics_are_sampled_and_what_does_not_fit_says_why() {
    let machine = Machine::new();
    let rig = Rig::new(&machine, &[Gpu::h100(0)]);
    let config = "[counters.metrics]
        doubled = { header = 'A', format = 'count', cupti = 'sm__inst_executed.avg', scale = 2 }
        l2_share = { header = 'B', format = 'count', source = 'l2_hit_rate', scale = 0.5 }
        misspelt = { header = 'C', format = 'count', cupti = 'nonsense' }";
    let run = |args: &str| {
        let mut command = rig.counters(args);
        configure(&mut command, &machine, config);
        command.once()["gpus"][0].take()
    };
    let gpu = run("--cupti --metric misspelt");
    assert_eq!(why(&gpu, "misspelt"), "unsupported: this chip cannot sample nonsense");
    assert!(rig.calls().iter().all(|(_, call)| call != "cuptiPmSamplingEnable"));

    let gpu = run("--cupti --suite shared_access,occupancy --metric doubled,l2_share");
    assert_eq!([&gpu["counters"]["doubled"], &gpu["counters"]["l2_share"]], [20.0, 5.0]);
    assert_eq!(keys(&gpu["proxies"]), ["l2_share"]);
    assert!(why(&gpu, "achieved_occupancy").contains("ask for fewer"));
}

#[test]
fn a_chip_is_planned_with_the_host_half_alone() {
    let machine = Machine::new();
    let rig = Rig::new(&machine, &[]);
    let plan = parse(&rig.counters("--list --cupti --chip gh100 --json").text());
    assert_eq!((&plan["chip"], keys(&plan["suites"])), (&json!("GH100"), SUITES.to_vec()));
    let cache = &plan["suites"]["cache_hit_rate"];
    assert_eq!(cache["passes"], 1);
    assert!(cache["counters"]["l1_hit_rate"]["proxy"].is_null());
    assert!(cache["counters"]["l2_hit_rate"]["proxy"].is_string());

    let text = rig.counters("--list --cupti --chip GH100 --suite shared_access,occupancy").text();
    assert!(text.contains("shared_access,occupancy: 1 pass\n"), "{text}");
    assert!(text.contains("left out: it does not fit one pass"), "{text}");
    let (status, _, stderr) = rig.counters("--list --cupti --chip XY1").outcome();
    assert!(status == 2 && stderr.contains("TU104, GA100, GH100"), "{stderr}");
    assert!(rig.calls().iter().all(|(_, call)| call.starts_with("cuptiProfilerHost")));

    rig.fault("cuptiProfilerHostInitialize", Fault::Crash);
    let (status, _, stderr) = rig.counters("--list --cupti --chip GH100").outcome();
    assert!(status == 1 && stderr.contains("CUPTI crashed"), "{stderr}");
}
