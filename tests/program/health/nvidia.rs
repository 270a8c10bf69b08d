use super::{check, kernel_log};
use crate::support::nvml::{Gpu, Nvml, code};
use crate::support::pty::Pty;
use crate::support::{Machine, Run, side_by_side};

fn with_links(number: u32, name: &str, up: usize) -> Gpu {
    let nvlinks = (0..18).map(|link| link < up).collect();
    Gpu { name: name.into(), nvlinks, ..Gpu::h100(number) }
}

#[test]
fn each_count_of_the_driver_is_a_finding_with_its_level() {
    let machine = Machine::new();
    let with_field = |(number, field): (u32, (u32, u64))| {
        let mut gpu = Gpu::h100(number);
        gpu.fields.extend([field]);
        gpu
    };
    let fields = [(3, 7), (4, 2), (143, 1), (144, 1), (145, 1), (230, 1), (230, 2), (230, 0)];
    let nvml = Nvml::new(&machine, (0..).zip(fields).map(with_field));
    nvml.edit_gpu(7, |gpu| gpu.pcie_replays = 5000);
    machine
        .put(&format!("{}/aer_dev_fatal", nvml.card(7)), "Undefined 0\nDLP 1\nTOTAL_ERR_FATAL 1");
    let expected = [
        "fail 1 uncorrected ECC errors: 2",
        "fail 3 a memory row awaits remapping",
        "fail 4 remapping a memory row has failed",
        "fail 5 the driver asks for a reset",
        "fail 6 the driver asks for a reboot",
        "fail 7 fatal PCIe errors: 1",
        "warning 0 corrected ECC errors: 7",
        "warning 2 rows remapped after uncorrectable errors: 1",
        "warning 7 PCIe replays: 5000",
    ];
    assert_eq!(check(nvml.gputop(), ""), (1, expected.map(String::from).into()));
    assert_eq!(check(nvml.gputop(), "--gpu 0,2").0, 0);
    let text = nvml.gputop().args(["health", "--timeout=1m"]).outcome().1;
    assert!(
        text.starts_with("fail: GPU 1 (0000:02:00.0): uncorrected ECC errors: 2; drain"),
        "{text}"
    );
    assert!(text.contains("\nnot checked: GPU 0-4: a pending reset: "), "{text}");
    assert!(text.contains("\nnot checked: Xids and resets in the kernel log: "), "{text}");
}

#[test]
fn links_that_are_down_fail_a_gpu_unless_they_may_be_so_by_design() {
    let (board, bridged) = ("NVIDIA H100 80GB HBM3", "NVIDIA H100 NVL");
    for (name, ups, expected) in [
        (board, &[18, 12][..], &["fail 1 only 12 of 18 NVLinks are up"][..]),
        (board, &[12], &["fail 0 only 12 of 18 NVLinks are up"]),
        (board, &[0, 18], &["fail 0 only 0 of 18 NVLinks are up"]),
        (board, &[0], &[]),
        (bridged, &[0, 0], &[]),
        (bridged, &[12], &["warning 0 only 12 of 18 NVLinks are up"]),
    ] {
        let machine = Machine::new();
        let nvml = Nvml::new(&machine, (0..).zip(ups).map(|(n, &up)| with_links(n, name, up)));
        assert_eq!(check(nvml.gputop(), "").1, expected);
    }
}

#[test]
fn the_doctor_and_the_details_tell_of_links_too_and_of_peers_and_the_numa_node() {
    let machine = Machine::new();
    let on_switch = |number, up| Gpu {
        nvlink_peer: Some("0000:c0:00.0".into()),
        ..with_links(number, "NVIDIA H100 80GB HBM3", up)
    };
    let nvml = Nvml::new(&machine, [on_switch(0, 12), on_switch(1, 18), on_switch(2, 18)]);
    machine.put(&format!("{}/numa_node", nvml.card(0)), 1);
    let text = nvml.gputop().arg("doctor").text();
    assert!(text.contains("only 12 of 18 NVLinks") && !text.contains("No problem"), "{text}");
    let mut view = Pty::start(&mut nvml.gputop(), 200, 50);
    view.shows("H100").press("d").shows("only 12 of 18 NVLinks");
    view.shows_line(&["NVLink peers", "GPU 1,2"]).shows_line(&["NUMA node", "1"]);
}

#[test]
fn a_lost_or_missing_gpu_fails_and_a_servers_display_chip_is_not_counted() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1)]);
    machine.card(0, "0000:c1:00.0", "ast", "1a03:2000");
    assert_eq!(check(nvml.gputop(), "--expect 2"), (0, Vec::new()));
    assert_eq!(check(nvml.gputop(), "--expect 3").1, ["fail null 2 GPUs found, and 3 expected"]);
    let text = nvml.gputop().args(["health", "--timeout=1m"]).text();
    assert!(text.contains("keep a job off 2 x NVIDIA H100"), "{text}");
    let absent = ["fail null there is no GPU 9", "fail null there is no GPU 0000:1f:00.0"];
    assert_eq!(check(nvml.gputop(), "--gpu 0,9,1f:00.0"), (1, absent.map(String::from).into()));
    // The replay counter is among the last calls, so its failure plays a GPU that is lost during
    // the check.
    for call in ["nvmlDeviceGetPcieReplayCounter", "*"] {
        nvml.edit_gpu(1, |gpu| gpu.fail(call, code::GPU_IS_LOST));
        let (status, findings) = check(nvml.gputop(), "");
        assert!(status == 1 && findings.iter().any(|it| it.contains("it is lost")), "{findings:?}");
    }
}

#[test]
fn a_card_that_the_driver_does_not_list_warns_and_fails_if_its_start_failed() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1)]);
    nvml.edit(|driver| driver.gpus.truncate(1));
    let unlisted = "warning null the nvidia driver has 2 cards, and lists 1";
    assert_eq!(check(nvml.gputop(), ""), (0, vec![unlisted.into()]));
    let failed =
        |bus| format!("NVRM: GPU 0000:{bus}:00.0: RmInitAdapter failed! (0x26:0xffff:1290)");
    kernel_log(&machine, &[&failed("01"), &failed("02")]);
    let expected = [
        "fail null the driver failed to start the GPU",
        unlisted,
        "warning 0 the driver failed to start the GPU",
    ];
    assert_eq!(check(nvml.gputop(), ""), (1, expected.map(String::from).into()));
}

#[test]
fn it_ends_and_fails_when_the_driver_hangs_at_its_start_or_on_one_gpu() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1)]);
    let outcome = || nvml.gputop().args(["health", "--timeout=4"]).outcome();
    nvml.edit_gpu(1, |gpu| gpu.hang("nvmlDeviceGetUtilizationRates"));
    let (status, text, _) = outcome();
    assert!(
        status == 1 && text.contains("GPU 1 (0000:02:00.0): its driver did not answer"),
        "{text}"
    );
    nvml.edit(|driver| driver.hang("nvmlInit_v2"));
    let (status, text, _) = outcome();
    assert!(status == 1 && text.starts_with("fail: "), "{text}");
}

#[test]
fn xids_since_the_driver_was_loaded_are_taken_from_the_kernel_log() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1)]);
    kernel_log(
        &machine,
        &[
            "NVRM: Xid (PCI:0000:01:00): 48, pid='<unknown>', name=<unknown>, An uncorrectable error",
            "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.178.04",
            "NVRM: Xid (PCI:0000:01:00): 31, pid=7, name=a): 79, Ch 00000008",
            "NVRM: Xid (PCI:0000:01:00 GPU-I:01): 31, pid=8, name=python",
            "NVRM: Xid (PCI:0000:02:00): 119, pid=9, name=nvidia-smi, Timeout",
            "NVRM: Xid (PCI:0000:02:00): 154, GPU recovery action changed from 0x1 to 0x0 (None)",
            "NVRM: Xid (PCI:0000:3B:00): 79, GPU has fallen off the bus.",
            "NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.",
            "python[7]: NVRM: Xid (PCI:0000:01:00): 64, segfault at 0",
        ],
    );
    let expected = [
        "fail null Xid 79: the GPU has fallen off the bus",
        "fail 1 Xid 119: one of the GPU's controllers has failed",
        "warning 0 Xid 31: a page fault in GPU memory, 2 times",
    ];
    assert_eq!(check(nvml.gputop(), ""), (1, expected.map(String::from).into()));
    assert_eq!(check(nvml.gputop(), "--gpu 0"), (0, vec![expected[2].into()]));
    assert_eq!(check(nvml.gputop(), "--since 2s"), (0, Vec::new()));
}

#[test]
fn a_fabric_that_has_not_come_up_fails_the_gpu_and_keeps_it_from_being_picked() {
    side_by_side([&[][..], &["nvmlDeviceGetGpuFabricInfoV"]], |lacking| {
        let machine = Machine::new();
        let on_fabric = |(number, fabric)| Gpu { fabric: Some(fabric), ..Gpu::h100(number) };
        let fabrics = [(0, 0), (1, 0), (2, 0), (3, code::NO_PERMISSION), (3, 0)];
        let nvml = Nvml::new(&machine, (0..).zip(fabrics).map(on_fabric)).lacking(lacking);
        let expected = [
            "fail 1 its NVLink fabric has not come up, so CUDA cannot start",
            "fail 2 its NVLink fabric has not come up, so CUDA cannot start",
            "fail 3 its NVLink fabric has failed with NVML's error 4, so CUDA cannot start",
        ];
        assert_eq!(check(nvml.gputop(), ""), (1, expected.map(String::from).into()));
        let (status, _, stderr) = nvml.gputop().args(["pick", "-n3"]).outcome();
        assert!(status == 1 && stderr.contains("2 of 5 GPUs free"), "{stderr}");
        assert!(stderr.contains("GPU 2: fault: its NVLink fabric"), "{stderr}");
    });
}

#[test]
fn an_nvlink_xid_fails_a_gpu_only_if_the_log_calls_it_fatal() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1)]);
    kernel_log(
        &machine,
        &[
            "NVRM: Xid (PCI:0000:01:00): 149, NETIR_BER_EVENT Nonfatal XC0 i0 Link 01 (0x13 0x0)",
            "NVRM: Xid (PCI:0000:02:00): 145, pid=7, name=a Nonfatal, RLW_REMAP  Fatal   XC1 i0",
        ],
    );
    let expected =
        ["fail 1 Xid 145: a fatal NVLink error", "warning 0 Xid 149: a non-fatal NVLink error"];
    assert_eq!(check(nvml.gputop(), ""), (1, expected.map(String::from).into()));

    let mut stream = nvml.gputop().stream("50ms");
    stream.next();
    nvml.edit_gpu(0, |gpu| gpu.xids.push(149));
    let snapshot = stream.until("the Xid", |it| it["gpus"][0]["faults"][0].is_object());
    assert_eq!(snapshot["gpus"][0]["faults"][0]["serious"], false);
}

#[test]
fn heat_that_slows_a_gpu_is_never_ok_and_fails_it_if_the_hardware_has_stepped_in() {
    let machine = Machine::new();
    let slowed =
        |(number, (celsius, throttle_bits))| Gpu { celsius, throttle_bits, ..Gpu::h100(number) };
    // The third state is that of a laptop which sets the thermal flag while it is cold.
    let states = [(93, 0x48), (87, 0x20), (40, 0x20), (92, 0x8), (60, 0x88)];
    let nvml = Nvml::new(&machine, (0..).zip(states).map(slowed));
    let expected = [
        "fail 0 it is in thermal slowdown, at 93°C",
        "fail 4 its hardware slows it down, for heat or power",
        "warning 1 heat holds its clock down, at 87°C",
        "warning 3 its hardware slows it down, for heat or power",
    ];
    assert_eq!(check(nvml.gputop(), ""), (1, expected.map(String::from).into()));
    let text = nvml.gputop().args(["health", "--timeout=1m", "--gpu=1"]).text();
    assert!(text.starts_with("warning: GPU 1") && !text.contains("ok"), "{text}");
}

#[test]
fn without_nvml_it_names_the_library_and_blames_no_card() {
    let machine = Machine::new();
    for flag in ["--nvidia", "--expect=8", "--gpu=0"] {
        let words = ["health", "--timeout=1m", "--nvml-library=/no/libnvidia-ml.so.1", flag];
        let (status, text, _) = machine.gputop().args(words).outcome();
        assert!(
            status == 1 && text.contains("NVML cannot be loaded") && !text.contains("bus"),
            "{text}"
        );
    }
}
