//! The names and meanings of each server's metrics. `docs/reference.md` gives their sources.

use std::collections::BTreeMap;

use super::exposition::{Sample, samples};
use super::token_meter::Tokens;
use crate::snapshot::inference::{Inference, ServerKind};
use crate::snapshot::reading::tenths;
use crate::snapshot::units::GIB;
use crate::snapshot::{Attempt, Reason, Text, Why};

const ABSENT: Why = Why::new(Reason::Unsupported, "this version of the server does not report it");
const IMPOSSIBLE: Why = Why::new(Reason::Failed, "the server gave an impossible value");
/// Counts above this have lost digits as floating-point numbers.
const MAX_COUNT: f64 = 9e15;

/// What one page of metrics says.
pub struct Load {
    pub model: Option<Text>,
    pub tokens: Attempt<Tokens>,
    pub running: Attempt<u64>,
    waiting: Attempt<u64>,
    cache_percent: Attempt<f64>,
    /// The number of copies of the model that each take requests of their own.
    pub replicas: u32,
    /// The size of one replica's weights.
    pub weight_bytes: Option<u64>,
}

impl Load {
    /// Copies the figures that are shown just as the server reports them.
    pub fn copy_figures_to(&self, inference: &mut Inference) {
        inference.requests_running = self.running.clone().into();
        inference.requests_waiting = self.waiting.clone().into();
        inference.cache_percent = self.cache_percent.clone().into();
    }
}

/// Returns `None` if the page has none of this server's metrics.
pub fn parse(kind: ServerKind, page: &str) -> Option<Load> {
    let load = match kind {
        ServerKind::LlamaCpp => llama_cpp(page),
        ServerKind::Vllm => vllm(page),
        ServerKind::Sglang => sglang(page),
        ServerKind::Ollama | ServerKind::Other => return None,
    };
    (is_on_page(&load.tokens) || is_on_page(&load.running)).then_some(load)
}

/// Whether the page has the metric at all, even with an impossible value.
fn is_on_page<T>(metric: &Attempt<T>) -> bool {
    !matches!(metric, Err(Why { reason: Reason::Unsupported, .. }))
}

/// Returns the build's number from llama.cpp's answer at `/props`, where it reads as `b9222-1a2b3c4`.
pub fn llama_cpp_build(props: &str) -> Option<u32> {
    let props: serde_json::Value = serde_json::from_str(props).ok()?;
    props.get("build_info")?.as_str()?.strip_prefix('b')?.split('-').next()?.parse().ok()
}

fn llama_cpp(page: &str) -> Load {
    let get = |name: &str| sum(&samples(page, &format!("llamacpp:{name}")));
    let passes = get("n_decode_total").ok().zip(get("n_busy_slots_per_decode").ok());
    let tokens = |finished| match passes {
        Some((passes, slots_each)) => Tokens::Passes { count: passes * slots_each, finished },
        None => Tokens::Count(finished),
    };
    Load {
        model: None,
        tokens: get("tokens_predicted_total").map(tokens),
        running: get("requests_processing").map(whole),
        waiting: get("requests_deferred").map(whole),
        cache_percent: get("kv_cache_usage_ratio").and_then(percent),
        replicas: 1,
        weight_bytes: None,
    }
}

fn vllm(page: &str) -> Load {
    let get = |name: &str| samples(page, &format!("vllm:{name}"));
    let (generated, running) = (get("generation_tokens_total"), get("num_requests_running"));
    // Some versions have both names.
    let cache = mean(&get("kv_cache_usage_perc")).or(mean(&get("gpu_cache_usage_perc")));
    Load {
        model: model_name(running.iter().chain(&generated)),
        tokens: sum(&generated).map(Tokens::Count),
        running: sum(&running).map(whole),
        waiting: sum(&get("num_requests_waiting")).map(whole),
        cache_percent: cache.and_then(percent),
        replicas: running.len().max(1) as u32,
        weight_bytes: None,
    }
}

fn sglang(page: &str) -> Load {
    let get = |name: &str| samples(page, &format!("sglang:{name}"));
    let finished = get("generation_tokens_total");
    let running = by_replica(get("num_running_reqs"));
    let mut live = get("realtime_tokens_total");
    // The series for a mode appears only once its count is above 0.
    let is_live = !live.is_empty();
    live.retain(|sample| sample.labels.get("mode") == Some("decode"));
    let tokens = match sum(&by_replica(get("gen_throughput"))) {
        _ if is_live && live.is_empty() => Ok(Tokens::Count(0.0)),
        _ if is_live => sum(&by_replica(live)).map(Tokens::Count),
        Ok(rate) => Ok(Tokens::Rate { rate, finished: sum(&finished).unwrap_or(0.0) }),
        Err(_) => sum(&finished).map(Tokens::Count),
    };
    let replicas = running.len().max(1) as u32;
    let weights = sum(&get("weight_memory_usage_gb")).ok().filter(|&gib| gib > 0.0);
    Load {
        model: model_name(running.iter().chain(&finished)),
        tokens,
        running: sum(&running).map(whole),
        waiting: sum(&by_replica(get("num_queue_reqs"))).map(whole),
        cache_percent: mean(&by_replica(get("token_usage"))).and_then(percent),
        replicas,
        weight_bytes: weights.map(|gib| (gib * GIB as f64) as u64 / u64::from(replicas)),
    }
}

/// Keeps the largest sample of each replica. A replica's ranks all repeat its figure, and a series
/// for one priority counts only a part of that figure.
fn by_replica(samples: Vec<Sample>) -> Vec<Sample> {
    let mut largest = BTreeMap::<String, Sample>::new();
    for sample in samples {
        let replica = sample.labels.get("dp_rank").unwrap_or_default().to_owned();
        if largest.get(&replica).is_none_or(|known| known.value < sample.value) {
            largest.insert(replica, sample);
        }
    }
    largest.into_values().collect()
}

fn model_name<'a>(mut samples: impl Iterator<Item = &'a Sample>) -> Option<Text> {
    samples.find_map(|sample| sample.labels.get("model_name")).map(Text::new)
}

fn sum(samples: &[Sample]) -> Attempt<f64> {
    let possible = |it: &Sample| Some(it.value).filter(|it| (0.0..MAX_COUNT).contains(it));
    match samples {
        [] => Err(ABSENT),
        _ => samples.iter().map(possible).sum::<Option<f64>>().ok_or(IMPOSSIBLE),
    }
}

fn mean(samples: &[Sample]) -> Attempt<f64> {
    Ok(sum(samples)? / samples.len() as f64)
}

fn whole(count: f64) -> u64 {
    count.round() as u64
}

fn percent(ratio: f64) -> Attempt<f64> {
    (ratio <= 1.0).then(|| tenths(ratio * 100.0)).ok_or(IMPOSSIBLE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let seeds = [
            "llamacpp:tokens_predicted_total 12\nllamacpp:n_decode_total 3\nllamacpp:n_busy_slots_per_decode 1.5",
            "vllm:num_requests_running{model_name=\"a\\\"b\",engine=\"0\"} 2.0 17\nvllm:kv_cache_usage_perc 0.5",
            "sglang:num_running_reqs{dp_rank=\"1\"} 2\nsglang:gen_throughput 7\nsglang:weight_memory_usage_gb 1",
        ];
        let kinds = [ServerKind::LlamaCpp, ServerKind::Vllm, ServerKind::Sglang];
        crate::testing::fuzz_text(&seeds, |page| drop(kinds.map(|kind| parse(kind, page))));
    }
}
