//! `gputop specs`, card files, and verdicts from end to end.

mod cards;
mod ceiling;
mod fit;
mod flags;
mod llama_cpp;
mod model_file;
#[cfg(feature = "nvidia")]
mod nvidia;
mod stores;
mod verdicts;

use std::process::Command;

use serde_json::{Value, json};

use crate::drm::kit::{GIB, set_link};
use crate::support::{Machine, Run, gputop, parse, reason};

/// The sheets that `gputop specs --json` gives with these arguments.
fn sheets(mut command: Command, args: &str) -> Value {
    let json = command.args(["specs", "--json"]).args(args.split_whitespace()).text();
    parse(&json)["gpus"].take()
}

/// Adds a card file to a command.
fn with_card(mut command: Command, machine: &Machine, name: &str, text: &str) -> Command {
    machine.put(name, text);
    command.arg("--card").arg(machine.path(name));
    command
}

/// A fact's value in `step`s, to one decimal, and its provenance.
fn fact<'a>(sheet: &'a Value, key: &str, step: f64) -> (f64, &'a str) {
    let fact = &sheet["specs"][key];
    let value = fact["value"].as_f64().unwrap_or_else(|| panic!("no {key} in {sheet}"));
    assert_ne!(fact["source"].as_str().unwrap(), "");
    ((value / step * 10.0).round() / 10.0, fact["provenance"].as_str().unwrap())
}

#[test]
#[cfg(feature = "amd")]
fn a_radeon_has_its_rates_from_kfd_and_no_bandwidth_without_its_render_node() {
    let machine = Machine::new();
    let card = machine.card(0, "0000:03:00.0", "amdgpu", "1002:744c");
    machine.put(&format!("{card}/mem_info_vram_total"), 24 * GIB);
    machine.put(&format!("{card}/pp_dpm_sclk"), "0: 500Mhz *\n1: 2500Mhz");
    set_link(&machine, &card, ("2.5", 16), ("16.0", 16));
    let properties = "simd_count 192\nsimd_per_cu 2\ngfx_target_version 110000\ndomain 0\n\
        location_id 768\ndrm_render_minor 128";
    machine.fill(
        "sys/class/kfd/kfd/topology/nodes/1",
        &[("gpu_id", "1234"), ("properties", properties)],
    );
    let sheet = &sheets(machine.gputop(), "--weights 8GB")[0];
    assert_eq!(fact(sheet, "memory_bytes", GIB as f64), (24.0, "driver"));
    assert_eq!(fact(sheet, "fp32_flops", 1e12), (61.4, "derived"));
    assert_eq!(fact(sheet, "fp16_matrix_flops", 1e12), (122.9, "derived"));
    assert_eq!(fact(sheet, "host_link_bytes_per_second", 1e9), (31.5, "derived"));
    for unknown in ["specs.memory_bytes_per_second", "specs.streaming_percent", "pass"] {
        assert_eq!(reason(sheet, unknown), "unsupported");
    }
    let why = sheet["missing"]["pass"]["detail"].as_str().unwrap();
    assert!(why.starts_with("it fits, but the memory bandwidth is unknown"), "{why}");
}

#[test]
#[cfg(feature = "intel")]
fn an_arc_has_what_is_published_and_an_integrated_gpu_has_nothing_made_up() {
    let machine = Machine::new();
    machine.card(0, "0000:00:02.0", "i915", "8086:46a6");
    machine.card(1, "0000:03:00.0", "xe", "8086:e20b");
    let both = sheets(machine.gputop(), "");
    assert_eq!(fact(&both[1], "memory_bytes_per_second", 1e9), (456.0, "published"));
    assert_eq!(fact(&both[1], "streaming_percent", 1.0), (85.0, "assumed"));
    let specs = both[0]["specs"].as_object().unwrap();
    assert_eq!(specs.len(), 9);
    for key in specs.keys().filter(|key| *key != "memory_bytes") {
        assert_eq!(reason(&both[0], &format!("specs.{key}")), "unsupported");
    }
    assert_eq!(both[0].get("pass"), None);
}

#[test]
fn a_sleeping_card_says_so_instead_of_asking_for_a_card_file() {
    let machine = Machine::new();
    let card = machine.card(0, "0000:03:00.0", "amdgpu", "1002:744c");
    machine.put(&format!("{card}/power/runtime_status"), "suspended");
    let sheet = &sheets(machine.gputop(), "--weights 8GB")[0];
    assert_eq!([reason(sheet, "specs.fp32_flops"), reason(sheet, "pass")], ["asleep"; 2]);
    let text = machine.gputop().args(["specs", "--weights", "8GB"]).text();
    assert!(text.contains("--wake") && !text.contains("--card"), "{text}");
}

#[test]
fn the_demo_is_labelled_and_like_cards_share_a_table() {
    assert_eq!(parse(&gputop().args(["specs", "--demo", "--json"]).text())["demo"], json!(true));
    let text = gputop().args(["specs", "--demo"]).text();
    assert!(text.starts_with("DEMO: simulated GPUs\n\nGPU 0,1,2,3,4,5: NVIDIA H100"), "{text}");
}

#[test]
fn with_no_gpu_it_fails_and_bad_usage_exits_2() {
    let (status, stdout, message) = Machine::new().gputop().arg("specs").outcome();
    assert!(status == 1 && stdout.is_empty() && message.contains("no GPU found"), "{message}");
    for (args, named) in [
        ("--csv", "unexpected argument '--csv'"),
        ("--weights 16", "16GB"),
        ("--weights 0GB", "above zero"),
        ("--weights 70B", "--params 70B"),
        ("--params 8B", "--weights"),
        ("--weights 16GB --params 8", "8B"),
        ("--weights 16GB --batch 0", "1 or more"),
    ] {
        let (status, _, message) =
            gputop().args(["specs", "--demo"]).args(args.split(' ')).outcome();
        assert!(status == 2 && message.contains(named), "{args}: {message}");
    }
}
