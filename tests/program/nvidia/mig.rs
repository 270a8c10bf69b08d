//! MIG instances: in JSON, in the tables, and for `pick`.

use serde_json::json;

use crate::drm::kit::{GIB, column, watch};
use crate::support::nvml::{Gpu, Memory, Nvml, Process};
use crate::support::{Machine, Run, reason, side_by_side};

/// `NVML_GPM_METRIC_GRAPHICS_UTIL`
const GRAPHICS: u32 = 1;

/// Three instances, of which PID 42 uses the first and PID 43 the last.
fn partitioned(with_gpm: bool) -> Gpu {
    let instance = |id: u32, gib: u64, pid: Option<u32>, load: f64| Gpu {
        name: format!("NVIDIA H100 80GB HBM3 MIG {}g.{gib}gb", gib / 10).into(),
        uuid: format!("MIG-0000000{id}-aaaa"),
        gpu_instance: Some(id),
        memory: Memory { total: gib * GIB, reserved: 0, used: pid.map_or(0, |_| 2 * GIB) },
        compute: Vec::from_iter(pid.map(|pid| Process { pid, bytes: 2 * GIB, instance: id })),
        gpm: [(GRAPHICS, load)].into(),
        ..Gpu::default()
    };
    let used = [instance(1, 40, Some(42), 88.0), instance(9, 10, Some(43), 12.0)];
    let compute = used.iter().flat_map(|it| it.compute.clone()).collect();
    let [first, last] = used.map(Some);
    let mig = vec![first, None, Some(instance(5, 20, None, 0.0)), last];
    let gpm = with_gpm.then_some((GRAPHICS, 0.0)).into_iter().collect();
    Gpu { mig, compute, gpm, ..Gpu::h100(0) }
}

fn machine() -> Machine {
    let machine = Machine::new();
    machine.process(42, "python");
    machine.process(43, "vllm");
    machine
}

#[test]
fn each_instance_has_its_memory_processes_and_load() {
    let machine = machine();
    let nvml = Nvml::new(&machine, [partitioned(true)]);
    let gpu =
        watch(&mut nvml.gputop(), "loads", |gpu| gpu["partitions"][0]["busy_percent"] == 88.0);
    let partitions = &gpu["partitions"];
    assert_eq!(column(partitions, "name"), json!(["MIG 4g.40gb", "MIG 2g.20gb", "MIG 1g.10gb"]));
    assert_eq!(column(partitions, "busy_percent"), json!([88.0, 0.0, 12.0]));
    let memory = json!({"total_bytes": 10 * GIB, "used_bytes": 2 * GIB, "free_bytes": 8 * GIB});
    assert_eq!(partitions[2]["memory"], memory);
    assert_eq!(
        column(&gpu["processes"], "partition"),
        json!([partitions[0]["id"], partitions[2]["id"]])
    );
}

#[test]
fn without_gpm_the_load_is_missing_and_the_rows_are_still_there() {
    let machine = machine();
    let nvml = Nvml::new(&machine, [partitioned(false)]);
    assert_eq!(
        reason(&nvml.gputop().once()["gpus"][0], "partitions.1.busy_percent"),
        "unsupported"
    );
    let (_, text, _) = nvml.gputop().arg("--once").outcome();
    let has_line =
        |words: &[&str]| text.lines().any(|line| words.iter().all(|it| line.contains(it)));
    assert!(has_line(&["0:1", "MIG 2g.20gb", "/20", "free"]), "{text}");
    assert!(has_line(&["43", "0:2", "vllm"]), "{text}");
}

#[test]
fn pick_hands_out_an_instance_only_when_asked() {
    let machine = machine();
    let nvml = Nvml::new(&machine, [partitioned(false)]);
    let pick = |words: &str| nvml.gputop().args(words.split(' ')).outcome();
    let [asked, (status, _, refusal)] = side_by_side(["pick --partition", "pick"], pick);
    assert_eq!(asked, (0, "MIG-00000005-aaaa\n".into(), String::new()));
    assert!(status == 1 && refusal.contains("--partition"), "{refusal}");
    assert_eq!(pick("pick --mig --indices").0, 2);

    let mut confined = nvml.gputop();
    confined.env("CUDA_VISIBLE_DEVICES", "MIG-00000009-aaaa").args(["pick", "--mig"]);
    let (status, _, refusal) = confined.outcome();
    assert!(status == 1 && refusal.contains("GPU 0:2, MIG 1g.10gb: in use by PID 43"), "{refusal}");
}
