//! Whether a model fits: on each card, in what is free, and across the cards.

use std::process::Command;

use serde_json::{Value, json};

use super::with_card;
use crate::support::gguf::Gguf;
use crate::support::{Machine, Run, parse};

const GIB: u64 = 1 << 30;

/// Describes cards to gputop, each by its memory and its bandwidth.
pub fn with_cards(machine: &Machine, cards: &[(&str, &str)]) -> Command {
    let add = |command, (number, (memory, bandwidth)): (usize, &(&str, &str))| {
        let text = format!("memory_bytes = '{memory}'\nmemory_bytes_per_second = '{bandwidth}'");
        with_card(command, machine, &format!("{number}.toml"), &text)
    };
    let mut command = cards.iter().enumerate().fold(machine.gputop(), add);
    command.arg("specs");
    command
}

pub fn document(command: &mut Command) -> Value {
    parse(&command.arg("--json").text())
}

fn rounded(value: &Value) -> f64 {
    (value.as_f64().unwrap() * 10.0).round() / 10.0
}

#[test]
fn a_model_that_fits_only_across_two_cards_is_not_said_to_spill() {
    let machine = Machine::new();
    let command = || with_cards(&machine, &[("24GiB", "840GB/s"); 2]);
    let together = &document(command().args(["--weights", "42GB"]))["together"];
    assert_eq!(json!([together["fits"], together["spilled_bytes"]]), json!([true, 0]));
    assert_eq!(rounded(&together["tokens_per_second"]), 20.0);
    assert_eq!(rounded(&together["tensor_parallel_tokens_per_second"]), 40.0);
    let text = command().args(["--weights", "42GB"]).text();
    assert_eq!(text.lines().nth(1), Some("  Fits, with 6.9 GiB to spare."), "{text}");
    let text = command().args(["--weights", "50GiB"]).text();
    assert!(text.contains("48.0 GiB usable\n  Does not fit whole: 4.0 GiB short."), "{text}");
    assert!(text.lines().last().unwrap().starts_with("  Try a GGUF file of it"), "{text}");
}

#[test]
fn the_faster_card_is_filled_first() {
    let machine = Machine::new();
    let mut command = with_cards(&machine, &[("30GB", "200GB/s"), ("11.073741824GB", "1TB/s")]);
    let together = &document(command.args(["--weights", "18GB"]))["together"];
    assert_eq!(rounded(&together["tokens_per_second"]), 20.0);
    assert_eq!(together["tensor_parallel_tokens_per_second"], Value::Null);
}

#[test]
fn the_longest_context_is_what_the_weights_leave_room_for_up_to_the_models_own() {
    let machine = Machine::new();
    let model =
        Gguf::llama(20 * GIB).number("attention.key_length", 128).write(&machine.path("m.gguf"));
    let fit = |memory, args: &[&str]| {
        let mut command = with_cards(&machine, &[(memory, "1TB/s")]);
        let fit = &document(command.arg("--model").arg(&model).args(args))["gpus"][0]["fit"];
        json!([fit["fits"], fit["longest_context"]])
    };
    // The weights leave 4 GiB. The buffers take 688 MiB of that, and 3 KiB for each token. A token's
    // cache takes 128 KiB.
    assert_eq!(fit("24GiB", &["--context", "26624"]), json!([true, 26_624]));
    assert_eq!(fit("24GiB", &["--context", "26625"]), json!([false, 26_624]));
    assert_eq!(fit("24GiB", &["--batch", "4"]), json!([true, 6656]));
    assert_eq!(fit("24GiB", &["--cache-type", "Q8_0"]), json!([true, 46_336]));
    assert_eq!(fit("80GiB", &[]), json!([true, 131_072]));
    assert_eq!(fit("16GiB", &[]), json!([false, 0]));
}

#[test]
fn a_batch_reads_more_of_the_experts_than_one_token_does() {
    let machine = Machine::new();
    let mixture = Gguf::llama(1_000_000_000)
        .list("attention.head_count_kv", &[0; 32])
        .number("expert_count", 8)
        .number("expert_used_count", 2)
        .tensor("blk.0.ffn_up_exps.weight", 16_000_000_000);
    let model = mixture.write(&machine.path("m.gguf"));
    let rates = ["1", "2"].map(|batch| {
        let mut command = with_cards(&machine, &[("24GB", "1TB/s")]);
        let sheets = document(command.arg("--model").arg(&model).args(["--batch", batch]));
        rounded(&sheets["gpus"][0]["pass"]["tokens_per_second"])
    });
    assert_eq!(rates, [200.0, 250.0]);
}

#[test]
#[cfg(feature = "amd")]
fn an_apu_is_told_what_is_short_now_and_nothing_of_a_host_link() {
    let machine = Machine::new();
    let card = machine.card(0, "0000:03:00.0", "amdgpu", "1002:15bf");
    let pools = [("vram_total", GIB / 2), ("vram_used", GIB / 2), ("gtt_total", 48 * GIB)];
    for (file, bytes) in pools.into_iter().chain([("gtt_used", 30 * GIB)]) {
        machine.put(&format!("{card}/mem_info_{file}"), bytes);
    }
    let specs = |weights| {
        let mut command = machine.gputop();
        command.args(["specs", "--weights", weights]);
        command
    };
    let fit = &document(&mut specs("39GiB"))["gpus"][0]["fit"];
    let figures = json!([fit["fits"], fit["fits_now"], fit["short_now_bytes"]]);
    assert_eq!(figures, json!([true, false, 22 * GIB]));
    assert!(specs("39GiB").text().contains("Does not fit now: 22.0 GiB short"));
    for weights in ["39GiB", "60GiB"] {
        let text = specs(weights).text();
        assert!(!text.contains("link") && !text.contains('_'), "{text}");
    }
}

#[test]
#[cfg(feature = "nvidia")]
fn of_like_cards_the_emptiest_is_offered_and_each_has_its_own_free_memory() {
    use crate::support::nvml::{Gpu, Nvml};

    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0).running(1, 70 * GIB, 0), Gpu::h100(1)]);
    let sheets = document(nvml.gputop().args(["specs", "--weights", "40GiB"]));
    let passes = [&sheets["gpus"][0]["pass"], &sheets["gpus"][1]["pass"], &sheets["together"]];
    assert_eq!(passes.map(|pass| pass["fits_now"].clone()), [false, true, true]);
    let text = nvml.gputop().args(["specs", "--weights", "40GiB"]).text();
    assert!(text.contains("on GPU 1 (H100 80GB)") && !text.contains("GPU 0"), "{text}");
}

#[test]
#[cfg(feature = "nvidia")]
fn memory_that_the_driver_keeps_is_never_counted_on() {
    use crate::support::nvml::{Gpu, Nvml};

    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    let sheet = &document(nvml.gputop().args(["specs", "--weights", "78.5GiB"]))["gpus"][0];
    assert!(
        sheet["fit"]["needed_bytes"].as_f64() < sheet["specs"]["memory_bytes"]["value"].as_f64()
    );
    assert_eq!(sheet["fit"]["fits"], false);
}
