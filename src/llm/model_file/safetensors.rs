//! A model in Hugging Face's layout: a folder with `config.json` and `.safetensors` files.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::open;
use crate::llm::weights::{Experts, Role, Weights};

const MAX_JSON_BYTES: u64 = 32 << 20;
const MAX_FILES: usize = 1024;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    num_experts: Option<u64>,
    num_local_experts: Option<u64>,
    n_routed_experts: Option<u64>,
    moe_num_experts: Option<u64>,
    num_experts_per_tok: Option<u64>,
    top_k_experts: Option<u64>,
    moe_k: Option<u64>,
    /// A model that also takes images has the language model's settings here.
    text_config: Option<Box<Config>>,
}

#[derive(Deserialize)]
struct Index {
    weight_map: HashMap<String, String>,
}

/// An entry in a file's header. The entry `__metadata__` reads as a tensor of size 0.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tensor {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: (u64, u64),
}

pub fn read(folder: &Path) -> Result<Weights> {
    let config: Config = json_file(&folder.join("config.json")).context("config.json")?;
    // A folder may hold the same weights twice, and the index names one set.
    let files = match json_file::<Index>(&folder.join("model.safetensors.index.json")) {
        Ok(index) => index.weight_map.into_values().collect(),
        Err(_) => BTreeSet::from(["model.safetensors".to_owned()]),
    };
    ensure!(files.len() <= MAX_FILES, "it has more than {MAX_FILES} files");
    let (mut weights, mut embedding, mut has_output) = (Weights::default(), (0, 0), false);
    for file in files {
        for (name, tensor) in tensors(&folder.join(&file)).context(file)? {
            has_output |= name.ends_with("lm_head.weight");
            let (bytes, parameters) = tensor.size();
            match name.ends_with("embed_tokens.weight") {
                true => embedding = embedding.max((bytes, parameters)),
                false => weights.add(role(&name), bytes, parameters),
            }
        }
    }
    weights.add(if has_output { Role::Unread } else { Role::Dense }, embedding.0, embedding.1);
    ensure!(weights.needed_on_gpu() > 0, "it holds no weights");
    weights.experts = config.experts();
    Ok(weights)
}

impl Config {
    fn experts(&self) -> Option<Experts> {
        let count = self
            .num_experts
            .or(self.num_local_experts)
            .or(self.n_routed_experts)
            .or(self.moe_num_experts);
        match count.zip(self.num_experts_per_tok.or(self.top_k_experts).or(self.moe_k)) {
            Some((count, used)) => Experts::new(count, used),
            None => self.text_config.as_ref()?.experts(),
        }
    }
}

impl Tensor {
    /// Returns the tensor's bytes once loaded, and its number of elements. Servers load 32-bit
    /// weights as 16-bit ones.
    fn size(&self) -> (u64, u64) {
        let stored = self.data_offsets.1.saturating_sub(self.data_offsets.0);
        let elements = self.shape.iter().copied().reduce(u64::saturating_mul).unwrap_or(0);
        (if self.dtype == "F32" { stored / 2 } else { stored }, elements)
    }
}

fn role(name: &str) -> Role {
    let has = |part| name.split('.').any(|own| own == part);
    if has("experts") {
        Role::Expert
    } else if ["visual", "vision_model", "vision_tower", "audio_tower"].into_iter().any(has) {
        Role::Unread
    } else {
        Role::Dense
    }
}

fn tensors(path: &Path) -> Result<HashMap<String, Tensor>> {
    let (mut file, _) = open(path)?;
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    json(file, u64::from_le_bytes(length))
}

fn json_file<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let (file, length) = open(path)?;
    json(file, length)
}

/// Parses JSON, and drops serde's error message. That message would quote the file, which whoever
/// reads gputop's output may have no right to see.
fn json<T: DeserializeOwned>(file: impl Read, length: u64) -> Result<T> {
    ensure!(length <= MAX_JSON_BYTES, "it has more than 32 MiB of JSON");
    serde_json::from_reader(BufReader::new(file.take(length))).ok().context("it is damaged")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let folder = tempfile::tempdir().unwrap();
        let read_bytes = |text: &str| {
            let (config, rest) = text.split_once('\n').unwrap_or_default();
            let (index, header) = rest.split_once('\n').unwrap_or_default();
            std::fs::write(folder.path().join("model.safetensors.index.json"), index).unwrap();
            let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 64]].concat();
            std::fs::write(folder.path().join("config.json"), config).unwrap();
            std::fs::write(folder.path().join("model.safetensors"), file).unwrap();
            read(folder.path()).map(|weights| weights.read_bytes(7))
        };
        let seed = r#"{"num_experts":8,"moe_k":2}
    {"weight_map":{"a":"model.safetensors"}}
    {"a.experts.0.qweight":{"dtype":"I32","shape":[4,4],"data_offsets":[0,64]}}"#;
        read_bytes(seed).unwrap();
        crate::testing::fuzz_text(&[seed], |text| drop(read_bytes(text)));
    }
}
