//! What `--model` takes: names in stores, folders, and safetensors.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::fit::document;
use crate::support::gguf::Gguf;
use crate::support::{Machine, Run, safetensors};

const GB: u64 = 1_000_000_000;
const HUB: &str = ".cache/huggingface/hub";
const LLAMA: &str = r#"{"model_type": "llama", "num_hidden_layers": 32, "hidden_size": 4096,
    "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 8192}"#;

fn put_model(machine: &Machine, path: &str, gigabytes: u64) {
    machine.put(path, "");
    Gguf::llama(gigabytes * GB).write(&machine.path(path));
}

fn put_in_ollama(machine: &Machine, name: &str, gigabytes: u64) {
    put_model(machine, &format!(".ollama/models/blobs/sha256-{gigabytes}"), gigabytes);
    let layers = json!([
        {"mediaType": "application/vnd.ollama.image.template", "digest": "sha256:0"},
        {"mediaType": "application/vnd.ollama.image.model", "digest": format!("sha256:{gigabytes}")},
    ]);
    machine.put(&format!(".ollama/models/manifests/{name}"), json!({"layers": layers}));
}

/// A home folder in which each model has its own size.
fn home() -> Machine {
    let machine = Machine::new();
    put_in_ollama(&machine, "registry.ollama.ai/library/chat/latest", 1);
    put_in_ollama(&machine, "registry.ollama.ai/library/chat/70b", 2);
    put_in_ollama(&machine, "registry.ollama.ai/library/chat/8b", 1);
    put_in_ollama(&machine, "hf.co/org/Poet-GGUF/Q4_K_M", 3);
    machine.put(".lmstudio/settings.json", json!({"downloadsFolder": machine.path("disk")}));
    put_model(&machine, "disk/lmstudio-community/Coder-7B-GGUF/Coder-7B-Q4_K_M.gguf", 4);
    put_model(&machine, "disk/lmstudio-community/Coder-7B-GGUF/Coder-7B-Q8_0.gguf.part", 5);
    put_model(&machine, "disk/lmstudio-community/Coder-7B-GGUF/mmproj-F16.gguf", 6);
    machine.put(&format!("{HUB}/models--org--Tutor-GGUF/refs/main"), "b");
    for (revision, gigabytes) in [("a", 7), ("b", 8), ("c", 9)] {
        let path =
            format!("{HUB}/models--org--Tutor-GGUF/snapshots/{revision}/Q6_K/tutor-Q6_K.gguf");
        put_model(&machine, &path, gigabytes);
    }
    for (quantisation, gigabytes) in [("F16", 12), ("BF16", 13)] {
        put_model(
            &machine,
            &format!("{HUB}/models--org--Sub/snapshots/a/{quantisation}/model.gguf"),
            gigabytes,
        );
    }
    put_model(&machine, &format!("{HUB}/models--org--New-GGUF/blobs/0a1b.incomplete"), 10);
    let folder = machine.path(&format!("{HUB}/models--org--Base/snapshots/a"));
    safetensors::write(&folder, LLAMA, &[("model.layers.0.mlp.up_proj.weight", 11 * GB)]);
    machine
}

fn specs(machine: &Machine, model: &str) -> Command {
    let mut command = machine.gputop();
    command.current_dir(machine.root()).env("HOME", machine.root());
    command.args(["specs", "--card", "RTX 3060", "--model"]).args(model.split(' '));
    command
}

#[test]
fn a_model_is_found_by_the_name_that_its_store_knows_it_by() {
    let machine = home();
    for (typed, expected) in [
        ("chat", &[1][..]),
        ("Chat:70B", &[2]),
        ("hf.co/org/Poet-GGUF:Q4_K_M", &[3]),
        ("org/poet-gguf", &[3]),
        ("lmstudio-community/Coder-7B-GGUF", &[4, 5]),
        ("maker/coder-7b@q8_0", &[5]),
        ("Coder-7B-Q4_K_M.gguf", &[4]),
        ("org/Tutor-GGUF:q6_k", &[8]),
        ("chat:8b", &[1]),
        ("org/Sub:f16", &[12]),
        ("org/New-GGUF", &[10]),
        ("org/Base", &[11]),
        ("https://huggingface.co/org/Base", &[11]),
        ("disk/", &[4, 5]),
        (".ollama/models", &[2, 1, 3]),
        (HUB, &[10, 13, 12, 11, 8]),
        ("chat:70b --model chat org/Base", &[2, 1, 11]),
    ] {
        let all = document(&mut specs(&machine, typed));
        let each = all["models"].as_array().map_or(std::slice::from_ref(&all), |models| models);
        let sizes = Vec::from_iter(
            each.iter().map(|it| it["model"]["weight_bytes"].as_u64().unwrap() / GB),
        );
        assert_eq!(sizes, expected, "{typed}");
        assert!(each.iter().all(|it| it["gpus"][0]["fit"]["fits"].is_boolean()));
    }
    let text = specs(&machine, "chat:70b").text();
    assert!(text.starts_with("chat:70b, ") && text.contains("num_ctx 4096"), "{text}");
    assert!(specs(&machine, "chat --cache-type q8_0").text().contains("OLLAMA_KV_CACHE_TYPE=q8_0"));
    assert!(specs(&machine, "org/New-GGUF").text().contains("llama-server -m FILE -c"));
    let text = specs(&machine, "org/Base --card 3x3060").text();
    assert!(text.contains("on 2 x ") && text.contains("--max-model-len 4096 -tp 2"), "{text}");
}

#[test]
fn an_unknown_name_gets_the_nearest_and_never_another_model() {
    let machine = home();
    for (typed, words) in [
        ("chat:3b", "The nearest are: chat:"),
        ("other/Tutor-GGUF", "no such model"),
        ("tutor:q6", "no such model"),
        ("models/Coder-7B-Q4_K_M.gguf", "no such model"),
        ("coder", "Coder-7B-Q4_K_M, Coder-7B-Q8_0"),
        ("./chat", "no such file or folder"),
        ("zzz", "downloads nothing"),
        (".lmstudio", "no GGUF file or safetensors model"),
    ] {
        let (status, _, errors) = specs(&machine, typed).outcome();
        assert!(status == 2 && errors.contains(words), "{typed}: {errors}");
    }
}

#[test]
fn one_bad_file_in_a_folder_is_named_and_does_not_hide_the_others() {
    let machine = home();
    machine.put("disk/page.gguf", "<html>");
    let (status, text, errors) = specs(&machine, "disk").outcome();
    assert!(
        status == 0 && text.starts_with("2 models") && errors.contains("page.gguf"),
        "{errors}"
    );
    assert_eq!(specs(&machine, "chat disk/page.gguf").outcome().0, 2);
}

fn read(config: &str, tensors: &[(&str, u64)]) -> Value {
    let machine = Machine::new();
    safetensors::write(&machine.path("m"), config, tensors);
    document(&mut specs(&machine, "m/0.safetensors --context 8k"))
}

#[test]
fn a_config_gives_the_cache_that_the_same_model_has_as_gguf() {
    let cache_mib = |config: &str| {
        let model = &read(config, &[("a", GB)])["model"];
        (model["cache_bytes"].as_u64().unwrap() >> 20, model["estimated"] == true)
    };
    assert_eq!(cache_mib(LLAMA), (1024, false));
    let saved_oddly =
        format!("\u{feff}{}", LLAMA.replace('}', r#", "limit": [0.0, Infinity, -Infinity, NaN]}"#));
    assert_eq!(cache_mib(&saved_oddly), (1024, false));
    assert_eq!(
        cache_mib(&format!(r#"{{"model_type": "vlm", "text_config": {LLAMA}}}"#)),
        (1024, false)
    );
    assert_eq!(cache_mib(&LLAMA.replace("llama", "next")), (1024, true));
    assert_eq!(cache_mib(&LLAMA.replace(": 8,", ": 8.0,")), (1024, false));
    assert_eq!(cache_mib("{}"), (0, true));
    let uncounted = read(r#"{"num_hidden_layers": NaN}"#, &[("model.layers.0.a", GB)]);
    assert_eq!(uncounted["model"]["active_bytes"], GB);
    let gemma = json!({"text_config": {"model_type": "gemma3_text", "num_hidden_layers": 34, "sliding_window": 1024}});
    assert_eq!(cache_mib(&gemma.to_string()), (5 * 32 + 29 * 6, false));
    assert_eq!(cache_mib(&gemma.to_string().replace("gemma3_text", "gemma2")), (0, true));
    let types = json!(["sliding_attention", "full_attention"].repeat(12));
    let gpt_oss = json!({"model_type": "gpt_oss", "num_hidden_layers": 24, "num_key_value_heads": 8,
        "head_dim": 64, "sliding_window": 128, "layer_types": types});
    assert_eq!(cache_mib(&gpt_oss.to_string()), (192 + 18, false));
    let latent = json!({"model_type": "deepseek_v3", "num_hidden_layers": 61, "num_key_value_heads": 128,
        "kv_lora_rank": 512, "qk_rope_head_dim": 64});
    assert_eq!(cache_mib(&latent.to_string()), (61 * 9, false));
}

#[test]
fn a_token_reads_no_table_or_draft_and_unknown_experts_make_the_ceiling_a_bound() {
    let config = LLAMA.replace('}', r#", "num_local_experts": 8, "num_experts_per_tok": 1}"#);
    for (name, active, is_bound) in [
        ("model.layers.0.block_sparse_moe.input_linear.weight", 2, false),
        ("model.layers.0.moe.gate_proj.weight", 2, false),
        ("model.layers.0.new_name.weight", 9, true),
        ("model.embed_tokens_per_layer.weight", 1, true),
        ("layers.1.engram.embed.weight", 1, true),
        ("backbone.embeddings.weight", 1, true),
        ("mtp.layers.0.mlp.weight", 1, true),
        ("model.layers.32.eh_proj.weight", 1, true),
    ] {
        let all = read(&config, &[("lm_head.weight", GB), (name, 8 * GB)]);
        let found = json!([all["model"]["active_bytes"], all["gpus"][0]["pass"]["lower_bound"]]);
        assert_eq!(found, json!([active * GB, is_bound]), "{name}");
    }
}

#[test]
fn safetensors_that_are_still_arriving_have_the_size_that_their_index_gives() {
    let machine = Machine::new();
    safetensors::write(&machine.path("m"), LLAMA, &[("a", GB), ("b", 2 * GB)]);
    fs::remove_file(machine.path("m/1.safetensors")).unwrap();
    let model = &document(&mut specs(&machine, "m"))["model"];
    let found = json!([model["weight_bytes"], model["incomplete"], model["estimated"]]);
    assert_eq!(found, json!([3 * GB, true, true]));
}
