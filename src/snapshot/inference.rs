//! What an inference server says of its work, and how that compares with the cards' ceiling.

use serde::{Deserialize, Serialize};
use strum::Display;

use super::reading::Explained;
use super::{Reading, Text, Why};

/// Each GPU process of a server has it. All of it is about the whole server, but that each of
/// ollama's processes has its own model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inference {
    pub engine: ServerKind,
    pub server_pid: u32,
    pub model: Reading<Text>,
    pub model_bytes: Reading<u64>,
    /// The part of the model that is not on a GPU.
    pub spilled_bytes: Reading<u64>,
    pub tokens_per_second: Reading<f64>,
    pub ceiling_tokens_per_second: Reading<f64>,
    /// The share of the ceiling that is reached. If partial, it is an upper bound.
    pub ceiling_percent: Reading<f64>,
    pub requests_running: Reading<u64>,
    pub requests_waiting: Reading<u64>,
    pub cache_percent: Reading<f64>,
    /// All that ollama has loaded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<LoadedModel>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadedModel {
    pub name: Text,
    /// With its cache and buffers.
    pub size_bytes: u64,
    pub gpu_bytes: u64,
}

impl LoadedModel {
    pub fn spilled_bytes(&self) -> u64 {
        self.size_bytes.saturating_sub(self.gpu_bytes)
    }
}

impl Inference {
    /// With nothing known, all for one reason.
    pub fn unread(engine: ServerKind, server_pid: u32, why: &Why) -> Self {
        let mut inference = Self { engine, server_pid, ..Self::default() };
        inference.visit_readings(&mut |_, reading| reading.set_missing(why.clone()));
        inference
    }

    /// What tells it from the others of its host.
    pub fn key(&self) -> (u32, Option<&Text>) {
        (self.server_pid, self.model.value())
    }

    /// Calls `visit` with the path of every reading, from its process.
    pub fn visit_readings(&mut self, visit: &mut dyn FnMut(&str, &mut dyn Explained)) {
        visit("inference.model", &mut self.model);
        visit("inference.model_bytes", &mut self.model_bytes);
        visit("inference.spilled_bytes", &mut self.spilled_bytes);
        visit("inference.tokens_per_second", &mut self.tokens_per_second);
        visit("inference.ceiling_tokens_per_second", &mut self.ceiling_tokens_per_second);
        visit("inference.ceiling_percent", &mut self.ceiling_percent);
        visit("inference.requests_running", &mut self.requests_running);
        visit("inference.requests_waiting", &mut self.requests_waiting);
        visit("inference.cache_percent", &mut self.cache_percent);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ServerKind {
    #[serde(rename = "llama.cpp")]
    #[strum(serialize = "llama.cpp")]
    LlamaCpp,
    Vllm,
    Sglang,
    Ollama,
    /// A kind from a later version.
    #[default]
    #[serde(other)]
    Other,
}

impl ServerKind {
    /// From a name such as `vllm serve`.
    pub fn of_program(program: &str) -> Option<Self> {
        match *program.split(' ').collect::<Vec<_>>() {
            [.., "llama-server"] => Some(Self::LlamaCpp),
            ["ollama", "serve" | "start"] => Some(Self::Ollama),
            ["vllm", "serve"] => Some(Self::Vllm),
            [_, "-m", module] if module.starts_with("vllm.entrypoints.") => Some(Self::Vllm),
            ["sglang", "serve"] | [_, "-m", "sglang.launch_server"] => Some(Self::Sglang),
            _ => None,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::LlamaCpp => "llama.cpp",
            Self::Vllm => "vLLM",
            Self::Sglang => "SGLang",
            Self::Ollama => "ollama",
            Self::Other => "An inference server",
        }
    }
}
