//! Verdicts, from a driver's numbers to the output. The rules' own scenarios are unit tests.

use jiff::Timestamp;
use serde_json::json;

use crate::support::{Run, eventually, gputop};

#[test]
fn the_demo_shows_most_verdicts_and_the_gpu_that_lags() {
    // The verdicts rest on the demo's past, which a pause of 3 s after its making would cut off.
    let snapshot = eventually("a run without a pause", || {
        let (started, snapshot) = (Timestamp::now(), gputop().arg("--demo").once());
        let taken: Timestamp = snapshot["time"].as_str().unwrap().parse().unwrap();
        (taken.duration_since(started).as_secs() < 3).then_some(snapshot)
    });
    let verdicts = snapshot["gpus"].as_array().unwrap().iter().map(|gpu| &gpu["verdict"]);
    let (kinds, lagging): (Vec<_>, Vec<_>) =
        verdicts.map(|verdict| (&verdict["kind"], verdict["lagging"] == json!(true))).unzip();
    let expected = [
        "compute_bound",
        "communication_bound",
        "thermal",
        "memory_bound",
        "starved",
        "holding",
        "spilling",
        "busy",
        "stalled",
        "underused",
    ];
    assert_eq!(kinds, expected);
    assert_eq!(lagging, (0..10).map(|index| index == 2).collect::<Vec<_>>());
}

#[cfg(feature = "nvidia")]
mod nvidia {
    use serde_json::Value;

    use crate::specs::with_card;
    use crate::support::host::Host;
    use crate::support::nvml::{Gpu, Nvml};
    use crate::support::{Machine, Run, eventually, gputop};

    /// These numbers are from `nvmlClocksEventReason*` and `nvmlGpmMetricId_t`.
    const POWER_CAP: u64 = 0x4;
    const THERMAL_SLOWDOWN: u64 = 0x20;
    const TENSOR: u32 = 5;
    const DRAM: u32 = 10;
    const PCIE_IN: u32 = 21;

    fn flat_out(number: u32) -> Gpu {
        Gpu { busy: 99, mhz: [1980, 1980, 2619, 1545], ..Gpu::h100(number) }
    }

    fn counting(number: u32, metric: u32, percent: f64) -> Gpu {
        let mut gpu = flat_out(number);
        gpu.gpm.insert(metric, percent);
        gpu
    }

    #[test]
    fn gpus_that_all_read_99_percent_are_told_apart_in_one_snapshot() {
        let machine = Machine::new();
        let nvml = Nvml::new(
            &machine,
            [
                Gpu { throttle_bits: THERMAL_SLOWDOWN, celsius: 88, ..flat_out(0) },
                Gpu {
                    throttle_bits: POWER_CAP,
                    milliwatts: 498_000,
                    limit_milliwatts: 500_000,
                    stock_milliwatts: Some(700_000),
                    ..flat_out(1)
                },
                counting(2, DRAM, 91.0),
                counting(3, TENSOR, 78.0),
                Gpu { link: [3, 4], ..counting(4, PCIE_IN, 3000.0) },
                Gpu { busy: 99, memory_busy: 99, link: [4, 16], mhz: [2700; 4], ..Gpu::geforce(5) },
                Gpu { throttle_bits: POWER_CAP, ..Gpu::geforce(6) },
            ],
        );
        let expected = [
            ("thermal", "slowed by heat, core at 88°C, 1980 of 1980 MHz"),
            ("power_capped", "at its power limit, 498 of 500 W, 1980 of 1980 MHz"),
            ("memory_bound", "DRAM at 91% of 3.35 TB/s, tensor cores at 0%"),
            ("compute_bound", "tensor cores at 78%, DRAM at 0% of 3.35 TB/s"),
            ("link_bound", "PCIe at 80% of its 3.94 GB/s, linked at 3 x4 of a possible 5 x16"),
            ("memory_bound", "memory bus 99% busy, 22 of 320 W"),
            ("idle", "0% busy"),
        ];
        let (snapshot, text) = (nvml.once(), nvml.gputop().arg("--once").text());
        for (number, (kind, evidence)) in expected.into_iter().enumerate() {
            let verdict = &snapshot["gpus"][number]["verdict"];
            assert_eq!([&verdict["kind"], &verdict["evidence"]], [kind, evidence]);
            assert!(kind == "idle" || text.contains(evidence), "{evidence}: {text}");
        }
    }

    #[test]
    fn one_snapshot_sees_the_bursts_that_the_driver_remembers_in_the_same_two_calls() {
        let machine = Machine::new();
        machine.process(42, "python train.py");
        // The job works for 0.4 s of every 3 s.
        let load_steps = [[vec![99; 2], vec![0; 13]].concat(), vec![0]];
        let nvml =
            Nvml::new(&machine, [Gpu { load_steps, ..Gpu::h100(0).running(42, 1 << 30, 0) }]);
        assert_eq!(nvml.once()["gpus"][0]["verdict"]["kind"], "starved");
        assert_eq!(nvml.count("GetSamples"), 2 * nvml.count("GetUtilizationRates"));
    }

    #[test]
    fn a_real_games_busiest_thread_tells_the_cpu_from_a_cap() {
        for (script, kind, word) in [
            ("while :; do :; done", "underused", "CPU-bound"),
            ("sleep 600", "frame_capped", "fps-capped"),
        ] {
            let mut host = Host::new();
            let game = host.script("game.sh", script);
            host.place(&[game], 55)
                .edit_gpu(0, |gpu| gpu.graphics = std::mem::take(&mut gpu.compute));
            let has_kind = |it: &Value| it["gpus"][0]["verdict"]["kind"] == kind;
            host.gputop().stream("200ms").until(kind, has_kind);
            eventually("the word in a report", || {
                let file = host.machine.path("game.gz");
                _ = std::fs::remove_file(&file);
                host.gputop().args(["record", "--count=3", "--interval=200ms"]).arg(&file).text();
                gputop().arg("report").arg(&file).text().contains(word).then_some(())
            });
            eventually(word, || host.gputop().arg("--once").text().contains(word).then_some(()));
        }
    }

    #[test]
    fn the_evidence_is_set_against_a_card_files_figure() {
        let machine = Machine::new();
        let nvml = Nvml::new(&machine, [counting(0, DRAM, 91.0)]);
        let card = "memory_bytes_per_second = '2TB/s'";
        let text = with_card(nvml.gputop(), &machine, "card.toml", card).arg("--once").text();
        assert!(text.contains("DRAM at 91% of 2.00 TB/s"), "{text}");
    }
}
