//! A model in one GGUF file, or split over several.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::attention::Settings;
use super::header::{Header, Tensor};
use super::open;
use crate::llm::kv_cache::KvCache;
use crate::llm::weights::{Experts, Role, Weights};
use crate::snapshot::units::plain;
use crate::snapshot::{Text, Unit};

const MAX_FILES: u64 = 1024;

pub struct Gguf {
    pub name: Text,
    pub architecture: Text,
    pub layers: u64,
    pub weights: Weights,
    pub cache: KvCache,
    pub trained_context: Option<u32>,
    /// Why the cache's size may be wrong.
    pub doubt: Option<&'static str>,
}

/// Reads a model's headers. `path` may name any of the files of a split model.
pub fn read(path: &Path) -> Result<Gguf> {
    let given = Part::read(path)?;
    let files = given.header.number("split.count").unwrap_or(1).max(1);
    ensure!(files <= MAX_FILES, "{}: it is damaged: it claims {files} parts", path.display());
    let first = if files == 1 { given } else { Part::numbered(path, 0, files)? };
    let mut tally = Tally::default();
    tally.add(&first);
    for number in 1..files {
        tally.add(&Part::numbered(path, number, files)?);
    }
    describe(&first.header, tally.weights(), path).with_context(|| path.display().to_string())
}

fn describe(header: &Header, mut weights: Weights, path: &Path) -> Result<Gguf> {
    ensure!(weights.needed_on_gpu() > 0, "it holds no weights");
    let is_model = header.text("general.type").is_none_or(|kind| *kind == "model");
    ensure!(is_model, "it is an adapter or a projector; name the language model itself");
    let architecture = header.text("general.architecture").context("it names no architecture")?;
    let settings = Settings { header, architecture };
    let experts = settings.number("expert_count").zip(settings.number("expert_used_count"));
    weights.experts = experts.and_then(|(count, used)| Experts::new(count, used));
    let file_name = || Text::new(&path.file_stem().unwrap_or_default().to_string_lossy());
    let trained_context = settings.number("context_length").filter(|&tokens| tokens > 0);
    Ok(Gguf {
        name: header.text("general.name").cloned().unwrap_or_else(file_name),
        architecture: architecture.clone(),
        layers: settings.layers()?,
        weights,
        cache: settings.cache()?,
        trained_context: trained_context.and_then(|tokens| tokens.try_into().ok()),
        doubt: settings.doubt(),
    })
}

/// One of the files of a model.
struct Part {
    header: Header,
    /// The size of each of the header's tensors, in bytes.
    sizes: Vec<u64>,
}

impl Part {
    fn read(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let (file, length) = open(path)?;
            let mut header = Header::read(file, length)?;
            header.tensors.sort_by_key(|tensor| tensor.offset);
            let sizes = sizes(&header.tensors, length.saturating_sub(header.data_start))?;
            Ok(Self { header, sizes })
        };
        read().with_context(|| path.display().to_string())
    }

    fn numbered(any: &Path, number: u64, count: u64) -> Result<Self> {
        let path = sibling(any, number, count).with_context(|| {
            let ending = format!("-00001-of-{count:05}.gguf");
            format!(
                "{}: it is one of {count} parts, whose names must end as {ending}",
                any.display()
            )
        })?;
        let place = format!("part {} of {count}", number + 1);
        let part = Self::read(&path).context(place.clone())?;
        let own = ["split.no", "split.count"].map(|key| part.header.number(key));
        ensure!(own == [Some(number), Some(count)], "{}: it is not {place}", path.display());
        Ok(part)
    }
}

/// Returns the path of part `number`, counted from 0, given the path of any other part.
fn sibling(any: &Path, number: u64, count: u64) -> Option<PathBuf> {
    let ending = format!("-of-{count:05}.gguf");
    let (stem, _) = any.file_name()?.to_str()?.strip_suffix(&ending)?.rsplit_once('-')?;
    Some(any.with_file_name(format!("{stem}-{:05}{ending}", number + 1)))
}

/// Returns the size of each tensor, and checks that all fit into `data` bytes. `tensors` must be
/// sorted by offset.
fn sizes(tensors: &[Tensor], data: u64) -> Result<Vec<u64>> {
    let next_offsets = tensors.iter().skip(1).map(|tensor| tensor.offset).chain([data]);
    let size = |(tensor, next): (&Tensor, u64)| match block(tensor.kind) {
        Some((parameters, bytes)) => tensor.parameters.div_ceil(parameters) * bytes,
        None => next.saturating_sub(tensor.offset),
    };
    let sizes: Vec<u64> = tensors.iter().zip(next_offsets).map(size).collect();
    let ends = tensors.iter().zip(&sizes).map(|(tensor, &size)| tensor.offset.saturating_add(size));
    let end = ends.max().unwrap_or(0);
    let lacking = plain(Unit::Bytes, end.saturating_sub(data).max(1024) as f64);
    ensure!(end <= data, "it is cut short by about {lacking}; download it again");
    Ok(sizes)
}

/// The parameters and the bytes in one block of a tensor type, from gguf-py's `constants.py`.
fn block(kind: u32) -> Option<(u64, u64)> {
    Some(match kind {
        24 => (1, 1),          // I8
        1 | 25 | 30 => (1, 2), // F16, I16, BF16
        0 | 26 => (1, 4),      // F32, I32
        27 | 28 => (1, 8),     // I64, F64
        39 => (32, 17),        // MXFP4
        2 | 20 => (32, 18),    // Q4_0, IQ4_NL
        3 => (32, 20),         // Q4_1
        6 => (32, 22),         // Q5_0
        7 => (32, 24),         // Q5_1
        8 => (32, 34),         // Q8_0
        40 => (64, 36),        // NVFP4
        41 => (128, 18),       // Q1_0
        19 => (256, 50),       // IQ1_S
        34 => (256, 54),       // TQ1_0
        29 => (256, 56),       // IQ1_M
        16 | 35 => (256, 66),  // IQ2_XXS, TQ2_0
        17 => (256, 74),       // IQ2_XS
        22 => (256, 82),       // IQ2_S
        10 => (256, 84),       // Q2_K
        18 => (256, 98),       // IQ3_XXS
        11 | 21 => (256, 110), // Q3_K, IQ3_S
        23 => (256, 136),      // IQ4_XS
        12 => (256, 144),      // Q4_K
        13 => (256, 176),      // Q5_K
        14 => (256, 210),      // Q6_K
        _ => return None,
    })
}

#[derive(Default)]
struct Tally {
    others: Weights,
    /// The bytes and the parameters of the embedding table.
    embedding: (u64, u64),
    has_output: bool,
}

impl Tally {
    fn add(&mut self, part: &Part) {
        for (tensor, &bytes) in part.header.tensors.iter().zip(&part.sizes) {
            self.has_output |= tensor.name == "output.weight";
            match &*tensor.name {
                "token_embd.weight" => self.embedding = (bytes, tensor.parameters),
                name => self.others.add(role(name), bytes, tensor.parameters),
            }
        }
    }

    /// A model without an output layer multiplies by its embedding table instead.
    fn weights(mut self) -> Weights {
        let role = if self.has_output { Role::Unread } else { Role::Dense };
        self.others.add(role, self.embedding.0, self.embedding.1);
        self.others
    }
}

fn role(name: &str) -> Role {
    match *name.split('.').collect::<Vec<_>>() {
        ["blk", _, "ffn_gate_exps" | "ffn_up_exps" | "ffn_down_exps" | "ffn_gate_up_exps", _] => {
            Role::Expert
        }
        // Older files have a tensor for each expert.
        ["blk", _, "ffn_gate" | "ffn_up" | "ffn_down", _, _] => Role::Expert,
        // ollama's files include the encoders of images and sound.
        ["per_layer_token_embd" | "position_embd" | "v" | "mm" | "a", ..] => Role::Unread,
        _ => Role::Dense,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let string = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
        let mut seed = [&b"GGUF\x03\0\0\0"[..], &1u64.to_le_bytes(), &7u64.to_le_bytes()].concat();
        seed.extend([string("general.architecture"), vec![8, 0, 0, 0], string("m")].concat());
        let keys = "block_count embedding_length attention.head_count attention.sliding_window expert_count expert_used_count";
        for key in keys.split(' ') {
            seed.extend(
                [string(&format!("m.{key}")), vec![10, 0, 0, 0], 8u64.to_le_bytes().into()]
                    .concat(),
            );
        }
        // The tensor has one dimension of 16, is in F32, and lies at the start of the data.
        seed.extend(
            [string("blk.0.ffn_up_exps.weight"), vec![1, 0, 0, 0, 16], vec![0; 7 + 12 + 96]]
                .concat(),
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache_of = |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            read(file.path())
                .map(|model| (model.cache.bytes(u32::MAX), model.weights.read_bytes(7)))
        };
        cache_of(&seed).unwrap();
        crate::testing::fuzz(&[&seed], |bytes| drop(cache_of(bytes)));
    }
}
