//! Which GPUs count as free, and what they are called.

use std::time::{Duration, Instant};

use super::GIB;
use crate::support::nvml::{Gpu, Nvml, Process, code};
use crate::support::{Background, Machine, Run, side_by_side};

/// `NVML_FI_DEV_ECC_DBE_VOL_TOTAL`
const UNCORRECTED_ERRORS: u32 = 4;

fn h100(number: u32, change: impl FnOnce(&mut Gpu)) -> Gpu {
    let mut gpu = Gpu::h100(number);
    change(&mut gpu);
    gpu
}

fn uuids(numbers: &[u32]) -> String {
    numbers.iter().map(|&number| Gpu::h100(number).uuid).collect::<Vec<_>>().join(",") + "\n"
}

fn pick(gpus: impl IntoIterator<Item = Gpu>, words: &str) -> (i32, String, String) {
    let machine = Machine::new();
    machine.process(42, "python");
    Nvml::new(&machine, gpus).gputop().args(words.split(' ')).outcome()
}

#[test]
fn it_prints_the_uuids_of_the_emptiest_free_gpus() {
    let with_display = h100(1, |gpu| {
        (gpu.graphics, gpu.memory.used, gpu.busy) = (vec![Process::new(42, GIB / 4)], GIB / 4, 2);
    });
    let gpus = [Gpu::h100(0).running(42, GIB, 90), with_display, Gpu::h100(2), Gpu::h100(3)];
    let cases: [(_, &[u32]); 3] =
        [("pick", &[2]), ("pick -n 3", &[2, 3, 1]), ("pick --gpu 0,3", &[3])];
    side_by_side(cases, |(words, picked)| {
        assert_eq!(pick(gpus.clone(), words), (0, uuids(picked), String::new()));
    });
}

#[test]
fn with_too_few_it_prints_nothing_and_says_why_of_each() {
    let gpus = [
        Gpu::h100(0).running(42, GIB / 4, 0),
        h100(1, |gpu| gpu.busy = 40),
        h100(2, |gpu| gpu.memory.used = GIB),
        h100(3, |gpu| gpu.fail("*", code::GPU_IS_LOST)),
        h100(4, |gpu| gpu.fields.extend([(UNCORRECTED_ERRORS, 2)])),
        h100(5, |gpu| gpu.fail("nvmlDeviceGetUtilizationRates", code::NOT_SUPPORTED)),
        h100(6, |gpu| gpu.fail("nvmlDeviceGetComputeRunningProcesses_v3", code::NO_PERMISSION)),
        Gpu::h100(7),
    ];
    let (status, stdout, stderr) = pick(gpus, "pick -n 2");
    assert_eq!((status, &*stdout, stderr.lines().count()), (1, "", 8), "{stderr}");
    let openings = [
        "gputop: 1 of 8 GPUs free, and 2 wanted",
        "  GPU 0: in use by PID 42 of root",
        "  GPU 1: 40% busy",
        "  GPU 2: 1.0 GiB in use",
        "  GPU 3: lost: ",
        "  GPU 4: fault: uncorrected ECC errors",
        "  GPU 5: its load is unknown: ",
        "  GPU 6: its process list is unknown: ",
    ];
    for (line, opening) in stderr.lines().zip(openings) {
        assert!(line.starts_with(opening), "{stderr}");
    }
}

#[test]
fn free_takes_a_shared_gpu_with_low_load_and_room_but_never_a_faulty_or_hung_one() {
    let gpus = [
        Gpu::h100(0).running(42, 50 * GIB, 0),
        Gpu::h100(1).running(42, GIB, 60),
        h100(2, |gpu| gpu.fields.extend([(UNCORRECTED_ERRORS, 2)])),
        Gpu::h100(3).running(42, 20 * GIB, 10),
    ];
    let cases = [
        (gpus.to_vec(), "pick --free 40GiB"),
        (gpus.to_vec(), "pick --free 40GiB -n 2"),
        (vec![h100(0, |gpu| gpu.hang("*"))], "pick --free 1GiB --timeout 2"),
    ];
    let [one, two, hung] = side_by_side(cases, |(gpus, words)| pick(gpus, words));
    assert_eq!(one.1, uuids(&[3]));
    assert!(two.0 == 1 && two.2.contains("GPU 0: only 29.2 GiB free"), "{two:?}");
    assert!(hung.0 == 1 && hung.2.contains("GPU 0: stale: "), "{hung:?}");
}

#[test]
fn wait_returns_when_enough_are_free_and_never_waits_for_more_than_there_are() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1).running(42, GIB, 90)]);
    let mut waiting =
        Background::start(nvml.gputop().args(["pick", "-n2", "--wait", "--interval=50ms"]));
    waiting.line_with("1 of 2 GPUs free, and 2 wanted; waiting");
    assert_eq!(waiting.stdout(), "");
    nvml.edit_gpu(1, |gpu| *gpu = Gpu::h100(1));
    assert_eq!((waiting.status(), waiting.stdout()), (0, uuids(&[0, 1])));
    assert_eq!(nvml.gputop().args(["pick", "-n3", "--wait"]).outcome().0, 1);
}

#[test]
fn it_watches_a_gpu_for_two_seconds_before_it_takes_it() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    let started = Instant::now();
    assert_eq!(nvml.gputop().arg("pick").text(), uuids(&[0]));
    assert!(started.elapsed() >= Duration::from_secs(2));
}

#[test]
fn it_keeps_within_the_gpus_that_it_was_given() {
    let alike = [0, 1, 2].map(Gpu::h100).to_vec();
    let unlike = vec![Gpu::geforce(0), Gpu::h100(1)];
    let lost = vec![h100(0, |gpu| gpu.fail("*", code::GPU_IS_LOST)), Gpu::h100(1)];
    let cases = [
        (&alike, "2,1", "", "-n2", Ok(uuids(&[1, 2]))),
        (&alike, "1,2", "", "--gpu=0,2", Ok(uuids(&[2]))),
        (&alike, "2,-1,1", "", "-n2", Err("1 of 1 GPUs in CUDA_VISIBLE_DEVICES can be free")),
        (&alike, "", "", "--wait", Err("CUDA_VISIBLE_DEVICES='' names no GPU; unset it")),
        (&alike, "GPU-", "", "-n1", Err("'GPU-' names no GPU")),
        (&alike, "MIG-1234", "", "-n1", Err("MIG instances")),
        (&unlike, "GPU-00000001", "", "-n1", Ok(uuids(&[1]))),
        (&unlike, "1", "PCI_BUS_ID", "-n1", Ok(uuids(&[1]))),
        (&unlike, "1", "", "--gpu=1", Err("CUDA_DEVICE_ORDER=PCI_BUS_ID")),
        (&lost, "1", "PCI_BUS_ID", "-n1", Err("put UUIDs in it")),
    ];
    side_by_side(cases, |(gpus, list, order, flag, expected)| {
        let machine = Machine::new();
        let nvml = Nvml::new(&machine, gpus.clone());
        let given = [("CUDA_VISIBLE_DEVICES", list), ("CUDA_DEVICE_ORDER", order)];
        let (status, stdout, stderr) = nvml.gputop().envs(given).args(["pick", flag]).outcome();
        match expected {
            Ok(picked) => assert_eq!(stdout, picked, "{list}: {stderr}"),
            Err(words) => {
                assert!(status == 1 && stderr.contains(words), "{list}: {stderr}")
            }
        }
    });
}

#[test]
fn what_it_cannot_pick_is_a_usage_error() {
    // A filter by user could hide a process that keeps a GPU from being free.
    for words in
        ["pick -n 0", "pick --free 40", "pick --intel", "pick --amd --nvidia", "pick --user nobody"]
    {
        assert_eq!(pick([Gpu::h100(0)], words).0, 2, "{words}");
    }
}

/// Three idle cards, of which ROCm knows the second by a UUID.
#[cfg(feature = "amd")]
pub fn radeons() -> Machine {
    const NODES: &str = "sys/class/kfd/kfd/topology/nodes";
    let machine = Machine::new();
    machine.fill(&format!("{NODES}/0"), &[("gpu_id", "0"), ("properties", "simd_count 0")]);
    // ROCm's order is not that of the bus.
    for (node, bus, unique_id) in [(1, 5, 0u64), (2, 4, 0x0abc_0000_0000_1234), (3, 3, 0)] {
        let card = machine.card(node, &format!("0000:0{bus}:00.0"), "amdgpu", "1002:744c");
        machine.fill(&card, &[("gpu_busy_percent", "0"), ("mem_info_vram_used", "0")]);
        machine.put(&format!("{card}/mem_info_vram_total"), 24 * GIB);
        let properties = format!(
            "simd_count 192\ndomain 0\nlocation_id {}\nunique_id {unique_id}\ndrm_render_minor {}",
            bus << 8,
            128 + node
        );
        machine.fill(
            &format!("{NODES}/{node}"),
            &[("gpu_id", &node.to_string()), ("properties", &properties)],
        );
    }
    machine
}

#[test]
#[cfg(feature = "amd")]
fn amd_gpus_go_by_rocms_uuid_or_else_its_number() {
    let machine = radeons();
    machine.process(42, "python");
    machine.put("sys/class/kfd/kfd/proc/42/vram_3", 4096);
    let cases = [("-n2", None), ("-n1", Some(("ROCR_VISIBLE_DEVICES", "0"))), ("-n3", None)];
    let [two, confined, three] = side_by_side(cases, |(count, variable)| {
        machine.gputop().envs(variable).args(["pick", "--amd", count]).outcome()
    });
    assert_eq!((two.0, &*two.1), (0, "GPU-0abc000000001234,0\n"));
    assert_eq!((confined.0, &*confined.1), (0, "0\n"));
    assert!(three.2.contains("GPU 0: in use by PID 42"), "{three:?}");
    let (status, _, stderr) = machine.gputop().arg("pick").outcome();
    assert!(status == 1 && stderr.contains("gputop pick --amd"), "{stderr}");
}

#[test]
fn an_idle_desktop_is_free_but_a_transcode_or_a_paused_game_is_not() {
    let drawing = |bytes| {
        h100(0, |gpu| {
            gpu.compute = vec![Process::new(42, GIB / 40)];
            gpu.graphics = vec![Process::new(42, GIB / 40), Process::new(43, bytes)];
            gpu.memory.used = bytes + GIB / 4;
        })
    };
    let gpus = [drawing(GIB), drawing(6 * GIB), h100(0, |gpu| gpu.encoder = 90)];
    let [desktop, game, transcode] = side_by_side(gpus, |gpu| pick([gpu], "pick"));
    assert_eq!(desktop.1, uuids(&[0]));
    assert!(game.2.contains("GiB in use"), "{game:?}");
    assert!(transcode.2.contains("90% busy"), "{transcode:?}");
}
