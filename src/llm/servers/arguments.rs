//! What a server's command line says about the server.

use crate::platform::Wanted;
use crate::snapshot::inference::ServerKind;

/// With any of these flags, a server's only port may be one on which its ranks talk to each other.
const DISTRIBUTED: [&str; 8] = [
    "--config",
    "--headless",
    "--data-parallel",
    "-dp",
    "--dp",
    "--nnodes",
    "--dist-init-addr",
    "--grpc",
];

/// The words of a command line. `--flag=value` is split in two, and `_` in a flag becomes `-`.
pub struct Arguments(Vec<String>);

impl Arguments {
    pub fn new(words: Vec<String>) -> Self {
        let split = |word: String| match word.split_once('=') {
            _ if !word.starts_with('-') => vec![word],
            Some((flag, value)) => vec![flag.replace('_', "-"), value.into()],
            None => vec![word.replace('_', "-")],
        };
        Self(words.into_iter().flat_map(split).collect())
    }

    /// Returns the word that follows the last occurrence of any of these flags.
    fn value(&self, flags: &[&str]) -> Option<&str> {
        let pair = self.0.windows(2).rfind(|pair| flags.contains(&&*pair[0]))?;
        Some(&*pair[1])
    }

    fn number(&self, flags: &[&str]) -> Option<f64> {
        self.value(flags)?.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
    }

    fn has_flag_starting(&self, starts: &[&str]) -> bool {
        self.0.iter().any(|word| starts.iter().any(|start| word.starts_with(start)))
    }

    pub fn port(&self, kind: ServerKind) -> Wanted {
        let named = self.value(&["--port"]).and_then(|port| port.parse().ok());
        let usual = match kind {
            ServerKind::LlamaCpp => 8080,
            ServerKind::Vllm => 8000,
            ServerKind::Sglang => 30_000,
            ServerKind::Ollama => 11_434,
            ServerKind::Other => 0,
        };
        // An environment variable can set the port too, and port 0 lets the kernel choose.
        let is_open = named.is_none_or(|port| port == 0);
        Wanted {
            port: named.unwrap_or(usual),
            or_only_port: is_open && !self.has_flag_starting(&DISTRIBUTED),
        }
    }

    /// Returns the model that the server was told to load: a file, a folder, or a name on Hugging
    /// Face.
    pub fn model(&self, kind: ServerKind) -> Option<&str> {
        match kind {
            // In the other servers' command lines, `-m` is Python's flag.
            ServerKind::LlamaCpp => self.value(&["-m", "--model"]),
            _ => self
                .value(&["--model", "--model-path"])
                .or(self.value(&["serve"]).filter(|word| !word.starts_with('-'))),
        }
    }

    pub fn speculates(&self) -> bool {
        let flags = ["--speculative", "--spec-", "--model-draft", "-md", "-hfd", "--hf-repo-draft"];
        self.has_flag_starting(&flags)
    }

    pub fn shares_experts(&self) -> bool {
        self.has_flag_starting(&[
            "--enable-expert-parallel",
            "-ep",
            "--ep",
            "--enable-dp-attention",
        ])
    }

    /// Returns the prefix that llama-server puts before each of its paths. A prefix that could
    /// change the host in a URL is ignored.
    pub fn path_prefix(&self) -> &str {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.".contains(c);
        let prefix = self.value(&["--api-prefix"]).unwrap_or_default();
        if prefix.starts_with('/') && prefix.chars().all(is_plain) { prefix } else { "" }
    }

    pub fn quantizes(&self) -> bool {
        self.value(&["--quantization", "-q"]).is_some()
    }

    pub fn only_embeds(&self) -> bool {
        self.has_flag_starting(&["--embedding", "--rerank"])
    }

    pub fn sleeps_when_idle(&self) -> bool {
        self.number(&["--sleep-idle-seconds"]).is_some_and(|seconds| seconds > 0.0)
    }

    /// Whether a pass goes through the server's GPUs in turn, and not through all at once.
    pub fn splits_by_layers(&self, kind: ServerKind) -> bool {
        let mode = self.value(&["-sm", "--split-mode"]);
        matches!(kind, ServerKind::LlamaCpp | ServerKind::Ollama)
            && !matches!(mode, Some("row" | "tensor"))
    }

    pub fn uses_other_machines(&self) -> bool {
        self.value(&["--rpc"]).is_some() || self.number(&["--nnodes"]).is_some_and(|it| it > 1.0)
    }

    pub fn gpu_layers(&self) -> Option<f64> {
        self.number(&["-ngl", "--gpu-layers", "--n-gpu-layers"])
    }

    /// Returns the GiB of weights that the server was told to keep on the CPU, for each GPU.
    pub fn offloaded_gib(&self) -> Option<f64> {
        self.number(&["--cpu-offload-gb"])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(
            &["vllm serve m --port=8000 -pp 2 -ngl 9 --cpu-offload-gb 1.5 --api-prefix /a"],
            |line| {
                let arguments = Arguments::new(line.split(' ').map(String::from).collect());
                let kind = ServerKind::Vllm;
                _ = (arguments.port(kind), arguments.model(kind), arguments.splits_by_layers(kind));
                _ = (arguments.path_prefix(), arguments.gpu_layers(), arguments.offloaded_gib());
            },
        );
    }
}
