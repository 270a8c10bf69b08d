//! GGUF files of any size, whose weights are a hole in the file.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

pub const F16: u32 = 1;

#[derive(Clone, Default)]
pub struct Gguf {
    architecture: String,
    settings: Vec<Vec<u8>>,
    tensors: Vec<Vec<u8>>,
    data: u64,
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

impl Gguf {
    /// The settings' names are given without the architecture's prefix.
    pub fn new(architecture: &str, settings: &[(&str, u32)]) -> Self {
        let empty = Self { architecture: architecture.into(), ..Self::default() };
        let named = empty.raw("general.architecture", 8, &string(architecture));
        let set = |file: Self, (key, value): &(&str, u32)| {
            file.raw(&format!("{architecture}.{key}"), 4, &value.to_le_bytes())
        };
        settings.iter().fold(named, set)
    }

    /// A model with the attention of Llama 3 8B, and weights of this size that each token reads in
    /// full.
    pub fn llama(bytes: u64) -> Self {
        let settings = [
            ("block_count", 32),
            ("context_length", 131_072),
            ("embedding_length", 4096),
            ("attention.head_count", 32),
            ("attention.head_count_kv", 8),
        ];
        Self::new("llama", &settings).tensor("blk.0.attn_q.weight", bytes)
    }

    /// A file with the shape of Qwen3 30B A3B, whose matrices are all of one type.
    pub fn qwen((kind, block_bytes): (u32, u64)) -> Self {
        let settings = [
            ("block_count", 48),
            ("context_length", 40_960),
            ("embedding_length", 2048),
            ("attention.head_count", 32),
            ("attention.head_count_kv", 4),
            ("attention.key_length", 128),
            ("attention.value_length", 128),
            ("expert_count", 128),
            ("expert_used_count", 8),
            ("expert_feed_forward_length", 768),
        ];
        let attention = [("attn_q", 4096), ("attn_k", 512), ("attn_v", 512), ("attn_output", 4096)];
        let experts =
            ["ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"].map(|name| (name, 128 * 768));
        let of_layer = |layer| {
            attention
                .into_iter()
                .chain(experts)
                .map(move |(name, rows)| (format!("blk.{layer}.{name}"), rows))
        };
        let tables = ["token_embd", "output"].map(|name| (name.to_owned(), 151_936));
        (0..48).flat_map(of_layer).chain(tables).fold(
            Self::new("qwen3moe", &settings),
            |file, (name, rows)| {
                file.tensor_of(
                    &format!("{name}.weight"),
                    kind,
                    rows * 2048,
                    rows * 64 * block_bytes,
                )
            },
        )
    }

    pub fn raw(mut self, key: &str, kind: u32, value: &[u8]) -> Self {
        self.settings.push([&string(key), &kind.to_le_bytes()[..], value].concat());
        self
    }

    pub fn text(self, key: &str, text: &str) -> Self {
        self.raw(key, 8, &string(text))
    }

    pub fn number(self, key: &str, value: u32) -> Self {
        let key = format!("{}.{key}", self.architecture);
        self.raw(&key, 4, &value.to_le_bytes())
    }

    pub fn list(self, key: &str, values: &[u32]) -> Self {
        let mut list = [&4_u32.to_le_bytes()[..], &(values.len() as u64).to_le_bytes()].concat();
        list.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        let key = format!("{}.{key}", self.architecture);
        self.raw(&key, 9, &list)
    }

    pub fn part(self, number: u16, count: u16) -> Self {
        self.raw("split.no", 2, &number.to_le_bytes()).raw("split.count", 2, &count.to_le_bytes())
    }

    pub fn tensor(self, name: &str, bytes: u64) -> Self {
        self.tensor_of(name, F16, bytes / 2, bytes)
    }

    pub fn tensor_of(mut self, name: &str, kind: u32, parameters: u64, bytes: u64) -> Self {
        let shape = [&1_u32.to_le_bytes()[..], &parameters.to_le_bytes()].concat();
        let place = [&kind.to_le_bytes()[..], &self.data.to_le_bytes()].concat();
        self.tensors.push([string(name), shape, place].concat());
        self.data += bytes.next_multiple_of(32);
        self
    }

    pub fn header(&self) -> Vec<u8> {
        let counts = [self.tensors.len(), self.settings.len()].map(|n| (n as u64).to_le_bytes());
        let parts = [self.settings.concat(), self.tensors.concat()];
        [&b"GGUF\x03\0\0\0"[..], &counts.concat(), &parts.concat()].concat()
    }

    pub fn write(&self, path: &Path) -> PathBuf {
        let (mut file, header) = (File::create(path).unwrap(), self.header());
        file.write_all(&header).unwrap();
        file.set_len((header.len() as u64).next_multiple_of(32) + self.data).unwrap();
        path.into()
    }
}
