//! What comes from KFD: the target, partitions and ROCm's processes.

use serde_json::json;

use super::{ADDRESS, CARD, bare, discrete, set_pool};
use crate::drm::kit::{GIB, NODE, Opens, column, detail, fdinfo, only};
use crate::support::{Machine, Run, reason};

const KFD: &str = "sys/class/kfd/kfd";

/// A partition of the card. Its `gpu_id` is 1234 plus its number.
fn partition(machine: &Machine, number: u32, target: u32) {
    machine.fill(
        &format!("{KFD}/topology/nodes/0"),
        &[("gpu_id", "0"), ("properties", "simd_count 0")],
    );
    let properties = format!(
        "simd_count 152\nsimd_per_cu 4\ngfx_target_version {target}\ndomain 0\nlocation_id {}\n\
         drm_render_minor {}",
        3 << 8 | number,
        128 + number
    );
    machine.fill(
        &format!("{KFD}/topology/nodes/{}", number + 1),
        &[("gpu_id", &(1234 + number).to_string()), ("properties", &properties)],
    );
}

#[test]
fn the_target_is_spelled_as_the_compiler_spells_it() {
    let machine = bare();
    assert_eq!(reason(&only(&machine.once()), "arch"), "unsupported");
    for (version, name) in [(90010, "gfx90a"), (110003, "gfx1103"), (120001, "gfx1201")] {
        partition(&machine, 0, version);
        assert_eq!(only(&machine.once())["arch"], name);
    }
}

#[test]
fn a_rocm_process_has_memory_and_an_unknown_load() {
    let machine = discrete();
    partition(&machine, 0, 110000);
    machine.put(&format!("{CARD}/gpu_busy_percent"), 100);
    // Process 43 has only opened /dev/kfd, and process 44 uses another GPU.
    for (pid, file, bytes) in
        [(42, "vram_1234", 4 * GIB), (43, "vram_1234", 0), (44, "vram_9", GIB)]
    {
        machine.process(pid, "python");
        machine.put(&format!("{KFD}/proc/{pid}/{file}"), bytes);
    }
    let same_memory = "drm-memory-vram:\t4194304 KiB\ndrm-engine-gfx:\t5 ns";
    machine.open(42, 5, NODE, &fdinfo("amdgpu", ADDRESS, 1, same_memory));
    let gpu = only(&machine.once());
    assert_eq!(gpu["busy_percent"], 100.0);
    assert_eq!(column(&gpu["processes"], "pid"), json!([42]));
    assert_eq!(gpu["processes"][0]["memory_bytes"], 4 * GIB);
    assert_eq!(reason(&gpu["processes"][0], "busy_percent"), "unsupported");
    assert_eq!(reason(&gpu, "engines.compute.busy_percent"), "unsupported");
}

#[test]
fn in_a_container_a_rocm_process_is_listed_once_under_its_local_number() {
    let machine = discrete();
    partition(&machine, 0, 110000);
    machine.remove("proc/2");
    machine.process(7, "python");
    machine.open(7, 5, NODE, &fdinfo("amdgpu", ADDRESS, 1, "drm-memory-vram:\t4202496 KiB"));
    // Another container's job comes first, and then a job of this container.
    machine.put(&format!("{KFD}/proc/40000/vram_1234"), 3 * GIB);
    machine.put(&format!("{KFD}/proc/50000/vram_1234"), 4 * GIB);
    let processes = &only(&machine.once())["processes"];
    assert_eq!(column(processes, "pid"), json!([7, 40000]));
    assert_eq!(column(processes, "compute"), json!([true, true]));
    assert_eq!(column(processes, "state"), json!(["running", "foreign"]));
    assert_eq!(reason(&processes[0], "busy_percent"), "unsupported");
}

#[test]
fn a_count_of_memory_that_went_below_zero_is_missing() {
    let machine = discrete();
    partition(&machine, 0, 110000);
    machine.process(42, "python");
    machine.put(&format!("{KFD}/proc/42/vram_1234"), u64::MAX - 4095);
    assert_eq!(reason(&only(&machine.once())["processes"][0], "memory_bytes"), "failed");
}

#[test]
fn partitions_are_one_gpu_with_all_their_units_and_processes() {
    let machine = discrete();
    machine.put(&format!("{CARD}/current_compute_partition"), "CPX");
    (0..8).for_each(|number| partition(&machine, number, 90402));
    for number in 1..8 {
        let device = format!("sys/devices/platform/amdgpu_xcp_{}", number - 1);
        machine.put(&format!("{device}/uevent"), "MODALIAS=platform:amdgpu_xcp");
        machine.drm(&device, number);
    }
    machine.process(42, "python");
    machine.put(&format!("{KFD}/proc/42/vram_1236"), GIB);
    machine.put(&format!("{KFD}/proc/42/vram_1237"), GIB);
    machine.process(43, "ffmpeg");
    let client = fdinfo("amdgpu", ADDRESS, 1, "drm-memory-vram:\t4 KiB");
    machine.open(43, 5, "/dev/dri/renderD133", &client);

    let gpu = only(&machine.once());
    assert_eq!([&gpu["arch"], detail(&gpu, "State", "compute partition")], ["gfx942", "CPX"]);
    assert_eq!(gpu["hardware"]["fp32_lanes"], 304 * 64);
    assert_eq!(column(&gpu["processes"], "memory_bytes"), json!([2 * GIB, 4096]));
}

#[test]
fn jobs_are_found_after_the_gpu_is_partitioned_anew() {
    let machine = discrete();
    partition(&machine, 0, 90402);
    machine.put(&format!("{KFD}/topology/generation_id"), 2);
    let mut stream = machine.gputop().stream("100ms");
    stream.until("a reading", |snapshot| snapshot["gpus"][0]["arch"] == "gfx942");
    machine.put(&format!("{KFD}/topology/nodes/1/gpu_id"), 777);
    machine.put(&format!("{KFD}/topology/generation_id"), 4);
    machine.put(&format!("{KFD}/proc/42/vram_777"), GIB);
    stream.until("the job", |snapshot| snapshot["gpus"][0]["processes"][0]["pid"] == 42);
}

#[test]
fn queues_and_partitions_clients_are_not_read_again_for_every_gpu() {
    let machine = Machine::new();
    for gpu in 0..4 {
        machine.card(gpu, &format!("0000:1{gpu}:00.0"), "amdgpu", "1002:74a1");
        let properties = format!("simd_count 152\ndrm_render_minor {}", 128 + gpu);
        machine.fill(
            &format!("{KFD}/topology/nodes/{gpu}"),
            &[("gpu_id", &(100 + gpu).to_string()), ("properties", &properties)],
        );
        machine.put(&format!("{KFD}/proc/42/vram_{}", 100 + gpu), 0);
    }
    let queue = format!("{KFD}/proc/42/queues/0/gpuid");
    machine.put(&queue, 102);
    machine.open(43, 5, "/dev/dri/renderD140", &fdinfo("amdgpu", "0000:11:00.0", 1, ""));
    let [queue, client] = [&queue, "proc/43/fdinfo/5"].map(|path| Opens::of(&machine, path));

    let snapshot = machine.once();
    let pids = (0..4).map(|gpu| column(&snapshot["gpus"][gpu]["processes"], "pid"));
    assert_eq!(json!(pids.collect::<Vec<_>>()), json!([[], [43], [42], []]));
    // A snapshot takes two samples. The three other GPUs read the client's fdinfo only in the
    // first.
    assert_eq!(queue.count(), 2);
    assert!(client.count() <= 2 + 3);
}

#[test]
fn pick_prints_only_what_rocm_takes_and_the_discrete_gpu_first() {
    let machine = discrete();
    machine.put(&format!("{CARD}/gpu_busy_percent"), 0);
    machine.put(&format!("{CARD}/unique_id"), "ab");
    set_pool(&machine, "vram", 0, 24 * GIB);
    let pick = |count: &str| machine.gputop().args(["pick", "--amd", "-n", count]).outcome();
    assert!(pick("1").2.contains("GPU 0: ROCm does not list it"));

    let node = |number: u32, bus: u32, unique_id: u32| {
        let properties = format!("simd_count 4\nlocation_id {}\nunique_id {unique_id}", bus << 8);
        let folder = format!("{KFD}/topology/nodes/{number}");
        machine.fill(&folder, &[("gpu_id", &number.to_string()), ("properties", &properties)]);
    };
    let apu = machine.card(1, "0000:02:00.0", "amdgpu", "1002:13c0");
    machine.fill(
        &apu,
        &[
            ("gpu_busy_percent", "0"),
            ("hwmon/hwmon1/in1_input", "900"),
            ("mem_info_gtt_used", "0"),
            ("mem_info_gtt_total", &(31 * GIB).to_string()),
        ],
    );
    node(1, 2, 0);
    node(2, 3, 0xab);
    assert_eq!(pick("2").1, "GPU-00000000000000ab,0\n");
    // The card gets a second partition, which has the same unique id.
    node(3, 3, 0xab);
    assert_eq!(pick("2").1, "1,0\n");
}

#[test]
fn an_instincts_partitions_have_their_own_memory_and_processes_and_can_be_picked() {
    let machine = discrete();
    machine.put(&format!("{CARD}/current_compute_partition"), "DPX");
    for number in 0..2 {
        partition(&machine, number, 90402);
        let bank = format!("{KFD}/topology/nodes/{}/mem_banks/0/properties", number + 1);
        machine.put(&bank, format!("heap_type 1\nsize_in_bytes {}", 96 * GIB));
    }
    machine.process(42, "python");
    machine.put(&format!("{KFD}/proc/42/vram_1234"), 4 * GIB);
    let gpu = only(&machine.once());
    let partitions = &gpu["partitions"];
    assert_eq!(column(partitions, "name"), json!(["DPX partition 0", "DPX partition 1"]));
    assert_eq!(column(&column(partitions, "memory"), "free_bytes"), json!([92 * GIB, 96 * GIB]));
    assert_eq!(gpu["processes"][0]["partition"], format!("{ADDRESS}/0"));
    assert_eq!(machine.gputop().args(["pick", "--amd", "--partition"]).outcome().1, "1\n");
}
