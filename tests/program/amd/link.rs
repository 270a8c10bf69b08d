//! The PCIe link and its traffic.

use rustix::fs::{Mode, OFlags};
use serde_json::{Value, json};

use super::firmware::set_metrics;
use super::{CARD, bare, discrete};
use crate::drm::kit::{bridge, only, set_link, while_counting};
use crate::support::{Machine, Run, reason};

/// The PCIe link's present generation and width, and then its best.
fn link(machine: &Machine) -> Value {
    let pcie = &only(&machine.once())["pcie"];
    json!([pcie["generation"], pcie["width"], pcie["max_generation"], pcie["max_width"]])
}

#[test]
fn a_speed_becomes_its_generation_and_an_unknown_one_is_missing() {
    let machine = bare();
    set_link(&machine, CARD, ("8.0", 1), ("16.0", 16));
    assert_eq!(link(&machine), json!([3, 1, 4, 16]));
    machine.put(&format!("{CARD}/current_link_speed"), "Unknown");
    assert_eq!(reason(&only(&machine.once()), "pcie.generation"), "unsupported");
}

#[test]
fn the_link_is_the_narrowest_one_outside_the_card() {
    let machine = Machine::new();
    let (root, riser) = ("0000:00:01.0", "0000:00:01.0/0000:01:00.0");
    let upstream = format!("{riser}/0000:02:00.0");
    let downstream = format!("{upstream}/0000:03:00.0");
    let card = machine.card(0, &format!("{downstream}/0000:04:00.0"), "amdgpu", "1002:73ff");
    set_link(&machine, &card, ("2.5", 1), ("16.0", 16));
    bridge(&machine, &downstream, "1002", ("2.5", 1));
    bridge(&machine, &upstream, "1002", ("8.0", 8));
    bridge(&machine, riser, "10b5", ("8.0", 8));
    bridge(&machine, root, "1022", ("16.0", 16));
    assert_eq!(link(&machine), json!([3, 8, 3, 8]));
    bridge(&machine, root, "1022", ("8.0", 1));
    assert_eq!(link(&machine), json!([3, 1, 3, 1]));
}

#[test]
fn a_guest_that_sees_only_the_inner_link_takes_the_firmwares() {
    let machine = bare();
    set_link(&machine, CARD, ("16.0", 16), ("16.0", 16));
    set_metrics(&machine, [1, 3], 120, &[(74, 8), (76, 80)]);
    assert_eq!(link(&machine), json!([3, 8, null, null]));
}

#[test]
fn a_traffic_count_that_blocks_holds_nothing_else_up() {
    let (machine, file) = (discrete(), format!("{CARD}/pcie_bw"));
    machine.block(&file);
    let gpu = only(&machine.once());
    assert_eq!((&gpu["state"], &gpu["busy_percent"]), (&json!("active"), &json!(87.0)));
    assert!(["warming_up", "timed_out"].contains(&reason(&gpu, "pcie.rx_bytes_per_second")));

    let mut stream = machine.gputop().stream("50ms");
    machine.put(&format!("{CARD}/gpu_busy_percent"), 12);
    stream.until("the new load", |snapshot| snapshot["gpus"][0]["busy_percent"] == 12.0);
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let answer = |_| {
        // The pipe opens only while gputop is waiting to read it.
        if let Ok(pipe) = rustix::fs::open(machine.path(&file), flags, Mode::empty()) {
            _ = rustix::io::write(pipe, b"1000 2000 256\n");
        }
    };
    let counted = |snapshot: &Value| snapshot["gpus"][0]["pcie"]["rx_bytes_per_second"].is_u64();
    let pcie = &only(&while_counting(answer, || stream.until("traffic", counted)))["pcie"];
    assert_eq!([&pcie["rx_bytes_per_second"], &pcie["tx_bytes_per_second"]], [256_000, 512_000]);
}

#[test]
fn the_nominal_speed_of_a_tunnel_is_no_link_speed() {
    let machine = Machine::new();
    let (host, enclosure) = ("0000:00:07.0", "0000:00:07.0/0000:01:00.0");
    let slot = format!("{enclosure}/0000:02:01.0");
    let card = machine.card(0, &format!("{slot}/0000:03:00.0"), "amdgpu", "1002:67df");
    set_link(&machine, &card, ("8.0", 4), ("8.0", 16));
    bridge(&machine, host, "8086", ("2.5", 1));
    bridge(&machine, enclosure, "8086", ("2.5", 4));
    bridge(&machine, &slot, "8086", ("8.0", 4));
    assert_eq!(link(&machine), json!([3, 4, 3, 4]));
}

#[test]
fn rdna_4s_firmware_does_not_pass_gen_5_off_as_gen_1() {
    let machine = Machine::new();
    machine.card(0, super::ADDRESS, "amdgpu", "1002:7550");
    set_metrics(&machine, [1, 3], 120, &[(74, 16), (76, 25)]);
    assert_eq!(link(&machine), json!([null, 16, null, null]));
}
