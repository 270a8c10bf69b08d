//! `doctor --capture`: what it saves gives the same values, and names nobody.

use std::fs::{self, File};
use std::io::Read;
use std::process::Command;

use flate2::read::GzDecoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::SLOT;
use crate::apple;
use crate::drm::kit::{GIB, NODE, bridge, column, fdinfo, only, set_link};
use crate::support::nvml::{Gpu, Nvml};
use crate::support::{Machine, Run, gputop, parse};

/// Every personal name and serial number on these machines contains this text.
const SECRET: &str = "5ec2e7";

fn machine() -> Machine {
    let machine = Machine::new();
    machine.put("proc/sys/kernel/hostname", format!("host-{SECRET}"));
    machine.process(50, &format!("game{SECRET} --token={SECRET}"));
    machine.put("proc/50/cgroup", format!("0::/system.slice/{SECRET}.service"));
    machine.put("proc/50/status", "Uid:\t987654\t987654");
    machine
}

/// Takes a capture, checks that it is anonymous, and unpacks it.
fn capture(command: &mut Command) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("capture.tar.gz");
    command.args(["doctor", "--capture"]).arg(&file).text();
    let mut bytes = Vec::new();
    GzDecoder::new(File::open(file).unwrap()).read_to_end(&mut bytes).unwrap();
    let everything = String::from_utf8_lossy(&bytes);
    let in_decimal = u64::from_str_radix(SECRET, 16).unwrap().to_string();
    for personal in [SECRET, &in_decimal, "987654"] {
        assert!(
            !everything.contains(personal),
            "{personal} is in {}",
            everything.replace('\0', "")
        );
    }
    tar::Archive::new(&*bytes).unpack(folder.path()).unwrap();
    folder
}

/// The snapshot's GPUs, without the fields that a capture leaves out.
fn values(mut snapshot: Value) -> Value {
    for gpu in snapshot["gpus"].as_array_mut().unwrap() {
        gpu["uuid"].take();
        gpu["hardware"].as_object_mut().unwrap().remove("rocm_id");
        gpu["missing"].as_object_mut().map(|missing| missing.remove("uuid"));
        for process in gpu["processes"].as_array_mut().unwrap() {
            let kept = ["pid", "busy_percent", "memory_bytes", "engines", "compute", "state"];
            process.as_object_mut().unwrap().retain(|key, _| kept.contains(&&**key));
        }
    }
    snapshot["gpus"].take()
}

/// Returns the only GPU, as the capture gives it once the machine is gone.
fn round_trip(machine: Machine) -> Value {
    let (live, unpacked) = (machine.once(), capture(&mut machine.gputop()));
    assert!(live.to_string().contains(SECRET));
    drop(machine);
    let again = gputop().arg("--root").arg(unpacked.path()).once();
    assert_eq!(values(again.clone()), values(live));
    only(&again)
}

#[test]
fn an_amd_card_reads_the_same_with_its_link_firmware_and_rocm_job() {
    let (machine, port) = (machine(), "0000:00:01.0/0000:01:00.0");
    let card = machine.card(0, &format!("{port}/{SLOT}"), "amdgpu", "1002:744c");
    bridge(&machine, port, "1002", ("8.0", 8));
    set_link(&machine, &card, ("16.0", 16), ("16.0", 16));
    machine.fill(
        &card,
        &[
            ("gpu_busy_percent", "87"),
            ("mem_info_vram_used", "6442450944"),
            ("mem_info_vram_total", "25769803776"),
            ("pp_dpm_sclk", "0: 500Mhz\n1: 2400Mhz *"),
            ("hwmon/hwmon2/temp1_input", "61000"),
            ("unique_id", SECRET),
            ("serial_number", SECRET),
        ],
    );
    let mut metrics = [[120, 0, 1, 3].as_slice(), &[0xff; 116]].concat();
    metrics[22..24].copy_from_slice(&288u16.to_le_bytes());
    machine.put_bytes(&format!("{card}/gpu_metrics"), &metrics);
    let serial = u64::from_str_radix(SECRET, 16).unwrap();
    let properties = format!(
        "simd_count 192\ngfx_target_version 110000\ndrm_render_minor 128\nhive_id {serial}\nunique_id {serial}"
    );
    machine.link("sys/class/kfd/kfd", "../../devices/virtual/kfd/kfd");
    machine.fill(
        "sys/devices/virtual/kfd/kfd",
        &[
            ("topology/nodes/1/gpu_id", "7"),
            ("topology/nodes/1/properties", &properties),
            ("proc/50/vram_7", "4294967296"),
        ],
    );
    let gpu = round_trip(machine);
    let read = json!([gpu["power_watts"], gpu["pcie"]["width"], gpu["arch"]]);
    assert_eq!(read, json!([288.0, 8, "gfx1100"]));
    assert_eq!(gpu["processes"][0]["memory_bytes"], 4 * GIB);
}

#[test]
fn an_intel_gpu_reads_the_same_and_its_client_stays_the_compositors() {
    let (machine, address) = (machine(), "0000:00:02.0");
    let card = machine.card(0, address, "i915", "8086:46a6");
    machine.put(&format!("{card}/drm/card0/gt/gt0/rps_act_freq_mhz"), 1100);
    machine.put("sys/devices/platform/coretemp.0/hwmon/hwmon1/temp1_input", 64000);
    // A wireless device's sensor is named after its address.
    machine.put("sys/class/hwmon/hwmon0/name", format!("hid_{SECRET}_battery"));
    machine.process(40, "systemd-logind");
    let keys = format!(
        "drm-client-name:\t{SECRET}\ndrm-engine-render:\t5 ns\ndrm-resident-system0:\t9 MiB"
    );
    for pid in [40, 50] {
        machine.open(pid, 5, NODE, &fdinfo("i915", address, 1, &keys));
    }
    let gpu = round_trip(machine);
    assert_eq!(json!([gpu["clock_mhz"], gpu["temperature_celsius"]]), json!([1100, 64.0]));
    assert_eq!(column(&gpu["processes"], "pid"), json!([50]));
}

#[test]
fn a_gpu_of_another_driver_reads_the_same_in_a_container() {
    let (machine, device) = (machine(), "sys/devices/platform/fb000000.gpu");
    machine.remove("proc/2");
    machine.fill(device, &[("uevent", "DRIVER=panfrost"), ("devfreq/gpu/cur_freq", "300000000")]);
    machine.drm(device, 0);
    machine.open(50, 5, NODE, "drm-driver:\tpanfrost\ndrm-engine-fragment:\t5 ns");
    let gpu = round_trip(machine);
    assert_eq!(gpu["clock_mhz"], 300);
    assert!(gpu["partial"]["busy_percent"].is_object());
}

#[test]
fn nvidias_answers_replay_from_the_snapshot() {
    let machine = machine();
    let secret = |gpu: Gpu| Gpu { uuid: format!("GPU-{SECRET}"), ..gpu };
    let partitioned = Gpu { mig: vec![Some(secret(Gpu::h100(1)))], ..Gpu::h100(1) };
    let nvml = Nvml::new(&machine, [Gpu::geforce(0).running(50, GIB, 40), partitioned].map(secret));
    let (mut live, unpacked) = (nvml.once(), capture(&mut nvml.gputop()));
    let file = unpacked.path().join("snapshot.json");
    let mut replayed = parse(&gputop().args(["replay", "--json"]).arg(file).text());
    assert_eq!(replayed["gpus"][0]["busy_percent"], 40.0);
    for snapshot in [&mut live, &mut replayed] {
        snapshot["gpus"][1]["partitions"][0]["id"].take();
        let instance = snapshot["gpus"][1]["detail"].as_array_mut().unwrap().iter_mut();
        for rows in instance.filter_map(|section| section["rows"].as_array_mut()) {
            rows.retain(|row| row["label"] != "UUID");
        }
    }
    assert_eq!(values(replayed), values(live));

    let cards = gputop().arg("--root").arg(unpacked.path()).once();
    assert_eq!(column(&cards["gpus"], "id"), json!(["0000:01:00.0", "0000:02:00.0"]));
}

#[test]
fn a_macs_capture_gives_the_same_values_on_any_system() {
    let mut sample = apple::sample(&[0, 0, 0, 24]);
    sample["clients"] = json!({"7": apple::client(50, &format!("game{SECRET}"), 300)});
    let machine = apple::mac(machine(), &[sample]);
    let unpacked = capture(&mut machine.gputop());
    let replayed = gputop().arg("--root").arg(unpacked.path()).once();
    assert_eq!(replayed["gpus"][0]["processes"][0]["busy_percent"], 30.0);
    assert_eq!(replayed["host"]["memory_total_bytes"], 64 * GIB);
    assert_eq!(values(replayed), values(machine.once()));
}

#[test]
fn a_path_in_a_reason_loses_its_folder_and_a_machine_with_no_gpu_can_be_captured() {
    let library = format!("/home/{SECRET}/nvml.so");
    let unpacked = capture(machine().gputop().args(["--nvml-library", &library]));
    let snapshot = fs::read_to_string(unpacked.path().join("snapshot.json")).unwrap();
    assert!(snapshot.contains("/nvml.so"), "{snapshot}");
}

#[test]
fn a_capture_overwrites_nothing_and_follows_no_link() {
    let machine = machine();
    machine.put("precious", "data");
    machine.link("dangling", "elsewhere");
    for (name, advice) in
        [("precious", "another name"), ("dangling", "another name"), ("no/folder", "No such file")]
    {
        let (status, _, error) =
            machine.gputop().args(["doctor", "--capture"]).arg(machine.path(name)).outcome();
        assert!(status == 1 && error.contains(name) && error.contains(advice), "{error}");
    }
    assert_eq!(fs::read_to_string(machine.path("precious")).unwrap(), "data\n");
    assert!(!machine.path("elsewhere").exists());
}
