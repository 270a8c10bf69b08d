//! Card files.

use std::process::Command;

use serde_json::json;

use super::{fact, sheets, with_card};
use crate::drm::kit::{GIB, column};
use crate::support::{Machine, Run, gputop, parse, reason};

/// Two H100s, numbered 0 and 1, and an RX 7900 XTX, numbered 6.
fn demo(machine: &Machine, card: &str) -> Command {
    let mut command = with_card(gputop(), machine, "card.toml", card);
    command.args(["--demo", "--gpu", "0,1,6"]);
    command
}

#[test]
fn the_first_released_card_file_still_opens_and_needs_no_gpu() {
    let machine = Machine::new();
    let released = include_str!("../../released/card-1.toml");
    let all = sheets(with_card(machine.gputop(), &machine, "card.toml", released), "");
    assert_eq!(
        [column(&all, "name"), column(&all, "id")],
        [json!(["Example 9000"]), json!([null])]
    );
    for (key, step, value) in [
        ("memory_bytes", GIB as f64, 24.0),
        ("memory_bytes_per_second", 1e9, 936.0),
        ("streaming_percent", 1.0, 87.5),
        ("cache_bytes", 1.0, 6_291_456.0),
        ("cache_bytes_per_second", 1e12, 2.7),
        ("fp32_flops", 1e12, 35.6),
        ("fp16_matrix_flops", 1e12, 142.0),
        ("int8_matrix_ops", 1e12, 284.0),
        ("host_link_bytes_per_second", 1e9, 31.5),
    ] {
        assert_eq!(fact(&all[0], key, step), (value, "user"));
    }
}

#[test]
fn a_file_overrides_the_gpus_that_it_is_about_and_only_the_facts_that_it_gives() {
    for (subject, overridden) in [
        ("", [true, true, true]),
        ("gpu = 1", [false, true, false]),
        ("gpu = '16:00.0'", [false, false, true]),
        ("name = 'h100 80gb  hbm3'", [true, true, false]),
        ("name = 'H100 80GB'", [true, true, false]),
    ] {
        let machine = Machine::new();
        let all = sheets(demo(&machine, &format!("{subject}\nfp32_flops = 5e12")), "");
        let by_user = |key: &'static str| {
            all.as_array().unwrap().iter().map(move |sheet| fact(sheet, key, 1e12).1 == "user")
        };
        assert!(by_user("fp32_flops").eq(overridden), "{subject}: {all}");
        assert!(by_user("fp16_matrix_flops").eq([false; 3]));
    }
}

#[test]
fn a_card_that_is_not_present_gets_its_own_sheet_though_a_name_starts_like_its() {
    let machine = Machine::new();
    let all = sheets(demo(&machine, "name = 'Radeon RX 7900'\nmemory_bytes = '20GiB'"), "");
    assert_eq!(column(&all, "index"), json!([0, 1, 6, null]));
    assert_eq!(fact(&all[2], "memory_bytes", GIB as f64), (24.0, "driver"));
    assert_eq!(fact(&all[3], "memory_bytes", GIB as f64), (20.0, "user"));
    assert_eq!(reason(&all[3], "specs.fp32_flops"), "unsupported");
}

#[test]
fn a_file_for_a_gpu_that_is_not_listed_is_reported_and_describes_no_card() {
    let machine = Machine::new();
    let (status, text, message) =
        demo(&machine, "gpu = 3\nfp32_flops = 5e12").arg("specs").outcome();
    assert!(status == 0 && !text.contains("card.toml"), "{text}");
    assert!(message.contains("card.toml: not used"), "{message}");
}

#[test]
fn of_two_files_the_later_wins() {
    let machine = Machine::new();
    let first = demo(&machine, "fp32_flops = 5e12\ncache_bytes = '2MB'");
    let sheet = &sheets(with_card(first, &machine, "later.toml", "fp32_flops = 7e12"), "")[0];
    assert_eq!([fact(sheet, "fp32_flops", 1e12).0, fact(sheet, "cache_bytes", 1e6).0], [7.0, 2.0]);
    assert!(sheet["specs"]["fp32_flops"]["source"].as_str().unwrap().ends_with("later.toml"));
}

#[test]
fn a_bad_file_exits_2_and_names_the_line_and_the_fix() {
    let machine = Machine::new();
    for (text, expected) in [
        ("name = 'x'\nbandwidth = 9e11", ":2: bandwidth: expected name, gpu, memory_bytes, "),
        ("memory_bytes_per_second = 936", ":1: memory_bytes_per_second: that is only 936 B/s"),
        ("memory_bytes_per_second = '21 Gb/s'", "such as \"936 GB/s\""),
        ("memory_bytes = '24 GB/s'", "such as \"24 GiB\""),
        ("memory_bytes = '1,5 GiB'", "such as \"24 GiB\""),
        ("fp32_flops = -1e12", "such as \"35.6 TFLOP/s\""),
        ("fp32_flops = nan", "such as \"35.6 TFLOP/s\""),
        ("fp32_flops = 1e12\nFP32_FLOPS = 2e12", ":2: FP32_FLOPS: given twice"),
        ("streaming_percent = 0.85", "from 1 to 100"),
        ("name = ''", ":1: name: expected a quoted name"),
        ("gpu = 'first'", ":1: gpu: expected an index"),
        ("name = 'x'\ngpu = 0", ":2: gpu: give either name or gpu"),
        ("name = 'x'", ": no figure in it"),
        ("\n\nmemory_bytes = 24GiB", ":3: "),
    ] {
        let (status, stdout, message) = demo(&machine, text).arg("specs").outcome();
        assert_eq!((status, &*stdout), (2, ""), "{text}");
        assert!(message.contains("card.toml") && message.contains(expected), "{message}");
    }
    let (status, _, message) = gputop().args(["specs", "--card", "/none.toml"]).outcome();
    assert!(status == 2 && message.contains("no such card file"), "{message}");
}

#[test]
fn a_card_is_found_by_its_name_as_people_type_it() {
    let named =
        |typed: &str| Machine::new().gputop().args(["specs", "--json", "--card", typed]).outcome();
    for (typed, expected) in [
        ("RTX 5090", &["NVIDIA GeForce RTX 5090 32GB"][..]),
        (" nvidia rtx-3090 ", &["NVIDIA GeForce RTX 3090 24GB"]),
        ("4070tisuper", &["NVIDIA GeForce RTX 4070 Ti Super 16GB"]),
        ("4060Ti 16 GB", &["NVIDIA GeForce RTX 4060 Ti 16GB"]),
        ("7900xt", &["AMD Radeon RX 7900 XT 20GB"]),
        ("strix halo", &["AMD Ryzen AI Max+ 395 (Strix Halo) 128GB"]),
        ("2 x L4", &["NVIDIA L4 24GB"; 2]),
        ("7900xtx x2", &["AMD Radeon RX 7900 XTX 24GB"; 2]),
        ("L4, 3090,", &["NVIDIA L4 24GB", "NVIDIA GeForce RTX 3090 24GB"]),
    ] {
        let (_, json, errors) = named(typed);
        assert_eq!(errors, "");
        assert_eq!(column(&parse(&json)["gpus"], "name"), json!(expected), "{typed}");
    }
    let l4 = &parse(&named("l4").1)["gpus"][0];
    assert_eq!(fact(l4, "memory_bytes", GIB as f64), (22.5, "published"));
    assert_eq!(fact(l4, "memory_bytes_per_second", 1e9), (300.0, "published"));
    for (typed, words) in [
        ("RTX 5099", "The nearest are: NVIDIA GeForce RTX 5090"),
        ("7900", "AMD Radeon RX 7900 XTX"),
        ("RTX 4000", "The nearest are"),
        ("2x dgx spark", "a whole machine"),
        ("L40", "NVIDIA L40S"),
        ("4060 ti", "could be several cards"),
    ] {
        let (status, _, errors) = named(typed);
        assert!(status == 2 && errors.contains(words), "{typed}: {errors}");
    }
}
