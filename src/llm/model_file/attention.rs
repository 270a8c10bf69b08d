//! The cache that llama.cpp allocates for one sequence, from a GGUF file's settings. The rules are
//! those of its `llama-model.cpp`, `llama-hparams.cpp` and `llama-kv-cache-iswa.cpp`.

use anyhow::{Context, Result, ensure};

use super::header::{Header, MAX_LAYERS, Value};
use crate::llm::kv_cache::{CachedLayer, KvCache};

/// Keys and values are F16 unless the user says otherwise, and recurrent state is always F32.
const CACHED_VALUE_BYTES: u64 = 2;
const STATE_VALUE_BYTES: u64 = 4;
/// llama.cpp adds room for one batch to a sliding window, and then rounds the window up.
const BATCH_TOKENS: u64 = 512;
const PADDING_TOKENS: u64 = 256;
/// A bound far above any real width or count of heads, and low enough that no product overflows.
const MAX_DIMENSION: u64 = 1 << 20;
/// Architectures whose files give a sliding window that llama.cpp does not use.
const IGNORE_WINDOW: [&str; 8] =
    ["llama", "mistral3", "phi3", "phimoe", "qwen2", "qwen3", "qwen3moe", "starcoder2"];

pub struct Settings<'a> {
    pub header: &'a Header,
    pub architecture: &'a str,
}

impl Settings<'_> {
    fn value(&self, key: &str) -> Option<&Value> {
        self.header.values.get(&format!("{}.{key}", self.architecture))
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.header.number(&format!("{}.{key}", self.architecture))
    }

    /// Reads a setting that is either one number or a list with a number for each layer.
    fn of_layer(&self, key: &str, layer: u64) -> Option<u64> {
        match self.value(key)? {
            Value::Number(number) => Some(*number),
            Value::Numbers(numbers) => numbers.get(layer as usize).copied(),
            Value::Text(_) => None,
        }
    }

    pub fn layers(&self) -> Result<u64> {
        let layers = self.number("block_count").context("it is not a language model")?;
        ensure!((1..=MAX_LAYERS).contains(&layers), "it is damaged: it claims {layers} layers");
        Ok(layers)
    }

    pub fn cache(&self) -> Result<KvCache> {
        let layers = self.layers()?;
        let without_own = match self.architecture {
            "gemma3n" => Some(layers.saturating_sub(20)),
            _ => self.number("attention.shared_kv_layers").or(self.number("nextn_predict_layers")),
        };
        let (mut cache, state_bytes) = (KvCache::default(), self.state_bytes()?);
        for layer in 0..layers.saturating_sub(without_own.unwrap_or(0)) {
            let heads = self.cached_heads(layer)?;
            if heads > 0 {
                cache.layers.push(self.cached_layer(layer, heads)?);
            }
            if self.is_recurrent(layer, heads) {
                cache.fixed_bytes = cache.fixed_bytes.saturating_add(state_bytes);
            }
        }
        Ok(cache)
    }

    pub fn doubt(&self) -> Option<&'static str> {
        let has = |key| self.value(key).is_some();
        let has_unknown_window = self.number("attention.sliding_window").is_some_and(|it| it > 0)
            && !IGNORE_WINDOW.contains(&self.architecture)
            && !(0..MAX_LAYERS).any(|layer| self.window(layer).is_some());
        if has("attention.indexer.head_count") || has("attention.compress_ratios") {
            Some("this model has a cache of its own design, whose size may differ")
        } else if has_unknown_window {
            Some("its sliding window is not counted, so the cache may be smaller")
        } else {
            None
        }
    }

    /// Returns the number of heads that the layer caches, which is 0 for a layer without attention.
    fn cached_heads(&self, layer: u64) -> Result<u64> {
        let usual = (self.architecture == "qwen3next").then_some(4);
        let interval = self.number("full_attention_interval").or(usual).filter(|&it| it > 0);
        let is_skipped = match self.of_layer("attention.recurrent_layers", layer) {
            Some(recurrent) => recurrent != 0,
            None => interval.is_some_and(|interval| !(layer + 1).is_multiple_of(interval)),
        };
        let keys = ["attention.head_count_kv", "attention.head_count"];
        let heads = keys.into_iter().find_map(|key| self.of_layer(key, layer));
        plausible(heads.filter(|_| !is_skipped).unwrap_or(0))
    }

    fn cached_layer(&self, layer: u64, heads: u64) -> Result<CachedLayer> {
        let window = self.window(layer);
        let query_heads = self.of_layer("attention.head_count", layer).unwrap_or(0);
        let usual = self.number("embedding_length").and_then(|all| all.checked_div(query_heads));
        let length = |key: &str| {
            let in_window = window.and_then(|_| self.number(&format!("attention.{key}_swa")));
            let given = in_window.or(self.number(&format!("attention.{key}")));
            plausible(given.or(usual).context("it does not give the size of its attention heads")?)
        };
        // With latent attention, the values are a part of the keys.
        let is_latent = self.number("attention.key_length_mla").is_some_and(|length| length > 0);
        let width = length("key_length")? + if is_latent { 0 } else { length("value_length")? };
        let padded = |tokens: u64| {
            tokens.saturating_add(BATCH_TOKENS).checked_next_multiple_of(PADDING_TOKENS)
        };
        Ok(CachedLayer {
            bytes_per_token: heads * width * CACHED_VALUE_BYTES,
            most_tokens: window.and_then(padded),
        })
    }

    /// Returns the layer's sliding window in tokens, or `None` if the layer sees the whole context.
    fn window(&self, layer: u64) -> Option<u64> {
        let given = self.number("attention.sliding_window");
        // The last layer of each period sees the whole context.
        let (usual_period, tokens) = match self.architecture {
            "gemma2" => (Some(2), given.or(Some(4096))),
            "gpt-oss" | "gptoss" => (Some(2), given),
            "cohere2" | "olmo2" | "afmoe" | "exaone-moe" => (Some(4), given),
            "exaone4" if self.number("block_count") == Some(64) => (Some(4), given.or(Some(4096))),
            "llama4" if given != Some(0) => (Some(4), Some(8192)),
            "gemma3n" => (Some(5), given),
            "gemma3" => (Some(6), given),
            "plamo3" => (Some(8), given),
            _ => (None, given),
        };
        let in_period = |period: u64| period == 0 || layer % period < period - 1;
        let slides = match self.value("attention.sliding_window_pattern") {
            Some(Value::Numbers(flags)) => flags.get(layer as usize).is_some_and(|&it| it != 0),
            Some(&Value::Number(period)) => in_period(period),
            _ => usual_period.is_some_and(in_period),
        };
        tokens.filter(|&tokens| slides && tokens > 0)
    }

    fn is_recurrent(&self, layer: u64, cached_heads: u64) -> bool {
        match self.architecture {
            "falcon-h1" => true,
            "nemotron_h" | "nemotron_h_moe" => {
                cached_heads == 0 && self.of_layer("feed_forward_length", layer) == Some(0)
            }
            _ => cached_heads == 0,
        }
    }

    /// Returns the size of the state of one recurrent layer.
    fn state_bytes(&self) -> Result<u64> {
        let get = |key| plausible(self.number(key).unwrap_or(0));
        let (width, inner, state) =
            (get("embedding_length")?, get("ssm.inner_size")?, get("ssm.state_size")?);
        let channels = inner + 2 * get("ssm.group_count")? * state;
        let mamba = get("ssm.conv_kernel")?.saturating_sub(1) * channels + state * inner;
        let short_convolution = width * get("shortconv.l_cache")?.saturating_sub(1);
        let rwkv = width * get("wkv.head_size")?;
        Ok((mamba + short_convolution + rwkv).saturating_mul(STATE_VALUE_BYTES))
    }
}

fn plausible(dimension: u64) -> Result<u64> {
    ensure!(dimension <= MAX_DIMENSION, "it is damaged: it claims a dimension of {dimension}");
    Ok(dimension)
}
