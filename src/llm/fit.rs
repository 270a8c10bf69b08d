//! Whether a language model fits, and the ceiling on its decode rate.
//!
//! The ceiling assumes that a pass reads the weights and each sequence's cache once, and makes one
//! token for each sequence.

use serde::Serialize;
use strum::Display;

use super::kv_cache::KvCache;
use super::weights::Weights;
use crate::snapshot::gpu::MemoryKind;
use crate::snapshot::{Attempt, Gpu, Reason};
use crate::specs::{Spec, SpecFile, Specs};

/// Weights with fewer bytes for each parameter than this are taken to be integers.
const QUANTIZED_BYTES: f64 = 1.5;

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub weights: Weights,
    pub batch: u32,
    pub cache: KvCache,
    /// The length of each sequence's context, in tokens.
    pub context: u32,
    /// The longest context that the model can use. `None` if the size of the cache is known only
    /// for `context`.
    pub context_limit: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Card {
    pub specs: Specs,
    pub free_bytes: Option<u64>,
    pub memory_kind: MemoryKind,
}

impl Card {
    pub fn of(gpu: &Gpu, spec_files: &[SpecFile]) -> Self {
        Self {
            specs: Specs::of(gpu, spec_files),
            free_bytes: gpu.memory.free_bytes.get(),
            memory_kind: gpu.memory.kind,
        }
    }

    fn memory_bytes(&self) -> Attempt<u64> {
        require(&self.specs, Spec::MemoryBytes).map(|bytes| bytes as u64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Fit {
    pub fits: bool,
    pub needed_bytes: u64,
    pub spilled_bytes: u64,
    pub longest_context: Option<u32>,
    /// This field and the next two compare with the memory that is free now, where that is known.
    pub fits_now: Option<bool>,
    pub short_now_bytes: Option<u64>,
    pub longest_context_now: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Bound {
    Memory,
    #[strum(serialize = "arithmetic")]
    Compute,
    #[strum(serialize = "the host link")]
    HostLink,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Ceiling {
    /// The rate for the whole batch, at the cards' peak speeds.
    pub tokens_per_second: f64,
    /// The rate with memory at the share of its peak that streaming sustains. Tuned code can beat
    /// this rate.
    pub sustained_tokens_per_second: Option<f64>,
    pub bound: Bound,
    pub batch: u32,
    pub memory_seconds: f64,
    /// The time for arithmetic, which is unknown without a parameter count and an arithmetic rate.
    pub compute_seconds: Option<f64>,
    /// The spec from which `compute_seconds` was worked out.
    pub compute_rate: Option<Spec>,
    pub host_link_seconds: f64,
}

fn require(specs: &Specs, spec: Spec) -> Attempt<f64> {
    let lack = || format!("the {} is unknown", spec.plain_name());
    specs.value(spec).ok_or_else(|| Reason::Unsupported.because(lack()))
}

impl Model {
    pub fn cache_bytes(&self) -> u64 {
        self.cache.bytes(self.context).saturating_mul(self.batch.into())
    }

    fn needed_bytes(&self) -> u64 {
        self.weights.bytes().saturating_add(self.cache_bytes())
    }

    fn read_bytes(&self) -> f64 {
        self.weights.read_bytes(self.batch) + self.cache_bytes() as f64
    }

    /// Compares what the model needs with the memory of all these cards together.
    pub fn fit(&self, cards: &[&Card]) -> Attempt<Fit> {
        let (mut total, mut free) = (0_u64, Some(0_u64));
        for card in cards {
            let memory = card.memory_bytes()?;
            total = total.saturating_add(memory);
            // A card file may give a card less memory than is really free on it.
            free = free.zip(card.free_bytes).map(|(sum, own)| sum.saturating_add(own.min(memory)));
        }
        let needed_bytes = self.needed_bytes();
        Ok(Fit {
            fits: needed_bytes <= total,
            needed_bytes,
            spilled_bytes: needed_bytes.saturating_sub(total),
            longest_context: self.longest_context(total),
            fits_now: free.map(|free| needed_bytes <= free),
            short_now_bytes: free.map(|free| needed_bytes.saturating_sub(free)),
            longest_context_now: free.and_then(|free| self.longest_context(free)),
        })
    }

    fn longest_context(&self, memory: u64) -> Option<u32> {
        let limit = self.context_limit?;
        let Some(room) = memory.checked_sub(self.weights.bytes()) else { return Some(0) };
        Some(self.cache.longest_context(room / u64::from(self.batch.max(1)), limit))
    }

    /// Returns the ceiling with the model's layers dealt out to these cards, the fastest first. A
    /// pass goes through the cards in turn.
    pub fn ceiling(&self, cards: &[&Card]) -> Attempt<Ceiling> {
        let bandwidth = |card: &Card| card.specs.value(Spec::MemoryBytesPerSecond).unwrap_or(0.0);
        let mut cards = cards.to_vec();
        cards.sort_by(|a, b| bandwidth(b).total_cmp(&bandwidth(a)));
        let needed = self.needed_bytes().max(1);
        let (mut left, mut shares, mut host_link_seconds) = (needed, Vec::new(), 0.0);
        for card in &cards {
            let held = card.memory_bytes()?.min(left);
            left -= held;
            shares.extend((held > 0).then_some((&card.specs, held as f64 / needed as f64)));
        }
        if let Some(fastest) = cards.first().filter(|_| left > 0) {
            let share = left as f64 / needed as f64;
            match fastest.memory_kind {
                // With unified memory, the part that spills is read as fast as the rest.
                MemoryKind::Unified => shares.push((&fastest.specs, share)),
                MemoryKind::Dedicated => {
                    let link = require(&fastest.specs, Spec::HostLinkBytesPerSecond)?;
                    host_link_seconds = self.read_bytes() * share / link;
                }
            }
        }
        self.ceiling_of(&shares, host_link_seconds)
    }

    /// Returns the ceiling as if the whole model fitted into memory with these specs.
    pub fn ceiling_if_it_fits(&self, specs: &Specs) -> Attempt<Ceiling> {
        self.ceiling_of(&[(specs, 1.0)], 0.0)
    }

    fn ceiling_of(&self, shares: &[(&Specs, f64)], host_link_seconds: f64) -> Attempt<Ceiling> {
        let (mut memory_seconds, mut sustained_seconds, mut compute_seconds) =
            (0.0, Some(0.0), Some(0.0));
        for &(specs, share) in shares {
            let seconds = self.read_bytes() * share / require(specs, Spec::MemoryBytesPerSecond)?;
            memory_seconds += seconds;
            let streaming = specs.value(Spec::StreamingPercent);
            sustained_seconds =
                sustained_seconds.zip(streaming).map(|(sum, at)| sum + seconds * 100.0 / at);
            let arithmetic = self.arithmetic(specs);
            compute_seconds =
                compute_seconds.zip(arithmetic).map(|(sum, (_, own))| sum + own * share);
        }
        let others = [
            (compute_seconds.unwrap_or(0.0), Bound::Compute),
            (host_link_seconds, Bound::HostLink),
        ];
        // At best, memory, arithmetic and the link work at once, so the slowest sets the pace.
        let slowest = |memory: f64| {
            others.into_iter().fold((memory, Bound::Memory), |a, b| if b.0 > a.0 { b } else { a })
        };
        let (seconds, bound) = slowest(memory_seconds);
        let rate = |seconds: f64| f64::from(self.batch) / seconds;
        let first = shares.first().filter(|_| compute_seconds.is_some());
        Ok(Ceiling {
            tokens_per_second: rate(seconds),
            sustained_tokens_per_second: sustained_seconds.map(|memory| rate(slowest(memory).0)),
            bound,
            batch: self.batch,
            memory_seconds,
            compute_seconds,
            compute_rate: first.and_then(|(specs, _)| Some(self.arithmetic(specs)?.0)),
            host_link_seconds,
        })
    }

    /// Returns the fastest kind of arithmetic that the weights allow, and the seconds that it takes
    /// for one multiply-add per active parameter and sequence.
    fn arithmetic(&self, specs: &Specs) -> Option<(Spec, f64)> {
        let weights = &self.weights;
        let active = Some(weights.active_parameters()).filter(|&count| count > 0.0)?;
        let quantized = (weights.bytes() as f64) < weights.parameters() as f64 * QUANTIZED_BYTES;
        let usable = [Spec::Fp32Flops, Spec::Fp16MatrixFlops].into_iter();
        let usable = usable.chain(quantized.then_some(Spec::Int8MatrixOps));
        let known = usable.filter_map(|spec| Some((spec, specs.value(spec)?)));
        let (spec, rate) = known.max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((spec, 2.0 * active * f64::from(self.batch) / rate))
    }
}
