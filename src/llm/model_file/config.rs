//! Translates the `config.json` of a model in Hugging Face's layout into the settings of GGUF.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::{Map, Value as Json};

use super::settings::{Settings, Value};
use super::{designs, json};
use crate::snapshot::Text;

/// Each of GGUF's settings, with the names that it has in the configs of different models.
const NAMES: [(&str, &[&str]); 17] = [
    ("block_count", &["num_hidden_layers", "n_layer", "num_layers", "n_layers"]),
    ("context_length", &["max_position_embeddings", "n_positions", "max_seq_len", "seq_length"]),
    ("embedding_length", &["hidden_size", "n_embd", "d_model"]),
    ("attention.head_count", &["num_attention_heads", "n_head", "n_heads"]),
    ("attention.head_count_kv", &["num_key_value_heads", "num_kv_heads", "num_attention_groups"]),
    ("attention.key_length", &["head_dim"]),
    ("attention.value_length", &["v_head_dim", "head_dim"]),
    ("attention.sliding_window", &["sliding_window"]),
    ("attention.sliding_window_pattern", &["sliding_window_pattern"]),
    ("attention.shared_kv_layers", &["num_kv_shared_layers"]),
    ("attention.indexer.key_length", &["index_head_dim"]),
    ("full_attention_interval", &["full_attention_interval"]),
    ("ssm.conv_kernel", &["linear_conv_kernel_dim", "mamba_d_conv", "conv_kernel"]),
    ("ssm.state_size", &["linear_key_head_dim", "mamba_d_state", "ssm_state_size", "state_size"]),
    ("ssm.group_count", &["linear_num_key_heads", "mamba_n_groups", "n_groups"]),
    ("expert_count", &["num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"]),
    (
        "expert_used_count",
        &["num_experts_per_tok", "top_k_experts", "moe_k", "moe_top_k", "experts_per_token"],
    ),
];
/// The names of the count and of the size of a recurrent layer's heads.
const RECURRENT_HEADS: [[&str; 2]; 3] = [
    ["linear_num_value_heads", "linear_value_head_dim"],
    ["mamba_n_heads", "mamba_d_head"],
    ["mamba_num_heads", "mamba_head_dim"],
];

/// The settings of the language model, which may be one part of a model that also takes images.
pub struct Config(Map<String, Json>);

impl Config {
    pub fn parse(text: &str) -> Result<Self> {
        // Python writes these words bare, although JSON has no such numbers.
        let words = ["-Infinity", "Infinity", "NaN"];
        let text = words.iter().fold(text.to_owned(), |text, word| text.replace(word, "null"));
        let mut all: Map<String, Json> = json(&text)?;
        for key in ["text_config", "llm_config", "language_config"] {
            if let Some(Json::Object(inner)) = all.remove(key) {
                all.extend(inner);
            }
        }
        Ok(Self(all))
    }

    fn number(&self, key: &str) -> Option<u64> {
        let usual =
            || designs::of_model_type(&self.model_type())?.config_defaults.get(key).copied();
        let whole = |value: &Json| value.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0);
        self.0.get(key).map_or_else(usual, |value| Some(whole(value)? as u64))
    }

    pub fn model_type(&self) -> Text {
        Text::new(self.0.get("model_type").and_then(Json::as_str).unwrap_or("unknown"))
    }

    /// Whether any setting counts experts, under whatever name.
    pub fn mentions_experts(&self) -> bool {
        self.0.iter().any(|(key, value)| key.contains("expert") && value.as_u64() > Some(1))
    }

    pub fn settings(&self) -> Settings {
        let mut values = HashMap::new();
        let mut set = |key: &str, value| values.insert(key.to_owned(), value);
        for (key, names) in NAMES {
            names.iter().find_map(|name| self.number(name)).map(|it| set(key, Value::Number(it)));
        }
        let product =
            |[count, size]: [&str; 2]| self.number(count)?.checked_mul(self.number(size)?);
        let inner = RECURRENT_HEADS.into_iter().find_map(product);
        inner.map(|size| set("ssm.inner_size", Value::Number(size)));
        if let Some(rank) = self.number("kv_lora_rank") {
            let length = rank.saturating_add(self.number("qk_rope_head_dim").unwrap_or(0));
            set("attention.head_count_kv", Value::Number(1));
            set("attention.key_length", Value::Number(length));
            set("attention.key_length_mla", Value::Number(length));
        }
        if let Some(Json::Array(types)) = self.0.get("layer_types") {
            let marks = |wanted: &[&str]| {
                let is_wanted = |kind: &Json| kind.as_str().is_some_and(|it| wanted.contains(&it));
                Value::Numbers(types.iter().map(|kind| is_wanted(kind).into()).collect())
            };
            set("attention.sliding_window_pattern", marks(&["sliding_attention"]));
            set("attention.recurrent_layers", marks(&["linear_attention", "mamba", "conv"]));
        }
        // A config leaves out what equals its class's default, and gputop knows few of those.
        let is_whole = values.contains_key("attention.head_count_kv");
        Settings { values, design: designs::of_model_type(&self.model_type()).filter(|_| is_whole) }
    }
}
