//! The flags for llama.cpp.

use serde_json::Value;

use super::fit::{document, with_cards};
use crate::support::gguf::Gguf;
use crate::support::{Machine, Run};

const GIB: u64 = 1 << 30;

/// A model of 32 layers of 1 GiB each, of which a mixture has 7/8 in its experts.
fn layered(is_mixture: bool) -> Gguf {
    let experts = if is_mixture { GIB / 8 * 7 } else { 0 };
    let base = Gguf::llama(0).number("expert_count", if is_mixture { 8 } else { 0 });
    (0..32).fold(base.number("expert_used_count", 2), |file, layer| {
        let file = file.tensor(&format!("blk.{layer}.attn_k.weight"), GIB - experts);
        file.tensor(&format!("blk.{layer}.ffn_up_exps.weight"), experts)
    })
}

#[test]
fn the_flags_keep_as_much_on_the_cards_as_there_is_room_for() {
    for (is_mixture, cards, expected) in [
        (false, &["34GiB"][..], Some("-c 4096 -ngl 99")),
        (false, &["24GiB"], Some("-c 4096 -ngl 22 -fa on")),
        (false, &["24GiB", "24GiB"], Some("-c 4096 -ngl 99 -ts 16,17")),
        (false, &["12GiB", "24GiB"], Some("-c 4096 -ngl 99 -ts 10,23")),
        (false, &["12GiB", "48GiB"], Some("-c 4096 -ngl 99 -sm none -mg 1")),
        (false, &["1GiB"], None),
        (true, &["24GiB"], Some("-c 4096 -ngl 99 --n-cpu-moe 13")),
        (true, &["4GiB"], Some("-c 4096 -ngl 15 -fa on --n-cpu-moe 32")),
    ] {
        let machine = Machine::new();
        let model = layered(is_mixture).write(&machine.path("m.gguf"));
        let cards = Vec::from_iter(cards.iter().map(|&memory| (memory, "1TB/s")));
        let all = document(with_cards(&machine, &cards).arg("--model").arg(model));
        let fit: &Value = all.get("together").unwrap_or(&all["gpus"][0]["fit"]);
        assert_eq!(fit["llama_cpp_flags"].as_str(), expected, "{cards:?}");
    }
}

#[test]
fn the_ceiling_of_a_model_that_is_too_large_is_that_of_its_flags() {
    let machine = Machine::new();
    let model = layered(false).write(&machine.path("m.gguf"));
    let all = document(with_cards(&machine, &[("24GiB", "1TB/s")]).arg("--model").arg(model));
    let pass = &all["gpus"][0]["pass"];
    // 11 of the 32 layers, each of 1 GiB and 16 MiB of cache, are read from RAM at 96 GB/s.
    let seconds = (GIB + GIB / 64) as f64 * (11.0 / 96e9 + 21.0 / 1e12);
    assert!((pass["tokens_per_second"].as_f64().unwrap() * seconds - 1.0).abs() < 0.01, "{pass}");
    assert_eq!(pass["tokens_per_second"], pass["offloaded_tokens_per_second"]);
    assert_eq!(pass["bound"], "memory");
}

#[test]
#[cfg(feature = "nvidia")]
fn the_command_line_names_only_the_gpus_that_have_room_now() {
    use crate::support::nvml::{Gpu, Nvml};

    let machine = Machine::new();
    let taken = |number, gib| Gpu::h100(number).running(1, gib * GIB, 0);
    let nvml = Nvml::new(&machine, [taken(0, 55), taken(1, 79), taken(2, 55)]);
    let model = layered(false).write(&machine.path("m.gguf"));
    let text = nvml.gputop().args(["specs", "--model"]).arg(&model).text();
    let gpus = &nvml.gputop().once()["gpus"];
    let (variable, command) = text.lines().last().unwrap().trim().split_once(' ').unwrap();
    let named = variable.strip_prefix("CUDA_VISIBLE_DEVICES=").unwrap().split(',');
    let owners = |start| {
        Vec::from_iter((0..3).filter(|&n| gpus[n]["uuid"].as_str().unwrap().starts_with(start)))
    };
    assert_eq!(Vec::from_iter(named.map(owners)), [[0], [2]]);
    assert_eq!(command, format!("llama-server -m {} -c 4096 -ngl 99 -ts 16,17", model.display()));
}

#[test]
fn a_model_that_is_larger_than_a_unified_machine_gets_no_flags() {
    let machine = Machine::new();
    let model = layered(true).write(&machine.path("m.gguf"));
    let args = ["specs", "--card", "strix halo", "--context", "128k", "--batch", "6", "--model"];
    let fit = &document(machine.gputop().args(args).arg(model))["gpus"][0]["fit"];
    assert!(fit["fits"] == false && fit["llama_cpp_flags"].is_null(), "{fit}");
}
