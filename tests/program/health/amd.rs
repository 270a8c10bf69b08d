use super::{check, kernel_log};
use crate::support::{Machine, Run};

fn instinct(machine: &Machine, number: u32) -> String {
    let card = machine.card(number, &format!("0000:0{}:00.0", number + 1), "amdgpu", "1002:74a1");
    machine.put(&format!("{card}/mem_info_vram_total"), 192_u64 << 30);
    card
}

/// A `gpu_metrics` table of revision 1.7, with only the states of the XGMI links.
fn metrics(links: [u16; 8]) -> Vec<u8> {
    let mut blob = vec![0xff; 2048];
    blob[..4].copy_from_slice(&[0, 8, 1, 7]);
    blob[264..280].copy_from_slice(&links.map(u16::to_le_bytes).concat());
    blob
}

#[test]
fn ras_counts_bad_pages_and_xgmi_links_are_findings() {
    let machine = Machine::new();
    let cards = [0, 1].map(|number| instinct(&machine, number));
    machine.fill(
        &format!("{}/ras", cards[0]),
        &[
            ("umc_err_count", "ue: 0\nce: 3"),
            ("aca_umc", "ue: 0\nce: 3\nde: 0"),
            ("aca_gfx", "ue: 2\nce: 1\nde: 0"),
            ("gpu_vram_bad_pages", "0x00000001 : 0x00001000 : R\n0x00000002 : 0x00001000 : P"),
        ],
    );
    machine.put(&format!("{}/ras/umc_err_count", cards[1]), "Query currently inaccessible");
    machine.put_bytes(&format!("{}/gpu_metrics", cards[0]), &metrics([!0, 1, 1, 1, 1, 1, 1, 1]));
    machine.put_bytes(&format!("{}/gpu_metrics", cards[1]), &metrics([!0, 1, 1, 0, 1, 1, 1, 1]));
    let expected = [
        "fail 0 uncorrected ECC errors: 2",
        "fail 0 a memory page awaits retirement",
        "fail 1 only 6 of 7 XGMI links are up",
        "warning 0 corrected ECC errors: 4",
        "warning 0 retired memory pages: 1",
    ];
    assert_eq!(check(machine.gputop(), ""), (1, expected.map(String::from).into()));
    let text = machine.gputop().args(["health", "--timeout=1m"]).outcome().1;
    assert!(text.contains("not checked: GPU 1: ECC: a RAS count cannot be read"), "{text}");
}

#[test]
fn a_radeon_keeps_its_numa_node_and_knows_its_hive() {
    let machine = Machine::new();
    let cards = [0, 1].map(|number| instinct(&machine, number));
    machine.put(&format!("{}/numa_node", cards[0]), 1);
    for (node, card) in (1..).zip(&cards) {
        machine.link(&format!("{}/xgmi_hive_info/node{node}", cards[0]), machine.path(card));
    }
    let hardware = &machine.once()["gpus"][0]["hardware"];
    assert_eq!(hardware["numa_node"], 1);
    assert_eq!(hardware["xgmi_peers"], serde_json::json!(["0000:02:00.0"]));
}

#[test]
fn a_reset_in_the_kernel_log_is_a_warning_and_one_that_failed_fails_the_gpu() {
    let machine = Machine::new();
    (0..2).for_each(|number| _ = instinct(&machine, number));
    kernel_log(
        &machine,
        &[
            "amdgpu 0000:01:00.0: amdgpu: ring gfx_0.0.0 timeout, signaled seq=5, emitted seq=7",
            "amdgpu 0000:01:00.0: amdgpu: GPU reset begin!",
            "amdgpu 0000:01:00.0: amdgpu: GPU reset(2) succeeded!",
            "amdgpu 0000:01:00.0: [drm] device wedged, but recovered through reset",
            "amdgpu 0000:02:00.0: amdgpu: GPU reset(1) failed",
            "xe 0000:09:00.0: [drm] GT0: reset started",
            "xe 0000:09:00.0: [drm] *ERROR* CRITICAL: Xe has declared device 0000:09:00.0 as wedged.",
            "nvme 0000:04:00.0: Resetting chip",
        ],
    );
    let expected = [
        "fail null a reset has failed",
        "fail 1 a reset has failed",
        "warning null the GPU was reset",
        "warning 0 the GPU was reset",
        "warning 0 a program's work hung",
    ];
    assert_eq!(check(machine.gputop(), ""), (1, expected.map(String::from).into()));
    assert_eq!(check(machine.gputop(), "--gpu 0").0, 0);
}

#[test]
fn every_bad_page_counts_and_an_empty_list_is_none() {
    let machine = Machine::new();
    let list = format!("{}/ras/gpu_vram_bad_pages", instinct(&machine, 0));
    machine.put(&list, ["0x00000001 : 0x00001000 : R"; 3000].join("\n"));
    assert_eq!(check(machine.gputop(), "").1, ["warning 0 retired memory pages: 3000"]);
    machine.put_bytes(&list, b"");
    let text = machine.gputop().args(["health", "--timeout=1m"]).text();
    assert!(!text.contains("pages"), "{text}");
}
