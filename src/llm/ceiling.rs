//! The ceiling on a language model's decode rate.
//!
//! The ceiling assumes that a pass reads the weights and each sequence's cache once, and makes one
//! token for each sequence.

use serde::Serialize;
use strum::Display;

use super::buffers::Spread;
use super::card::{Card, require};
use super::layout::Layout;
use super::model::Workload;
use super::weights::{Weights, total};
use crate::snapshot::Attempt;
use crate::snapshot::gpu::MemoryKind;
use crate::specs::{Spec, Specs};

/// The bandwidth that RAM is taken to have: that of two channels of DDR5-6000.
pub const RAM_BYTES_PER_SECOND: f64 = 96e9;
/// Weights with fewer bytes for each parameter than this are taken to be integers.
const QUANTIZED_BYTES: f64 = 1.5;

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
    /// Whether the true ceiling may be higher, as a token may read less than it seems to.
    pub lower_bound: bool,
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

/// What one decode pass works through.
pub struct Pass {
    pub weights: Weights,
    pub batch: u32,
    /// The size of the cache of the whole batch.
    pub cache_bytes: u64,
}

impl Workload<'_> {
    pub fn pass(&self) -> Pass {
        Pass { weights: self.model.weights, batch: self.batch, cache_bytes: self.cache_bytes() }
    }

    /// Returns the ceiling with the model's layers dealt out to these cards, the fastest first. A
    /// pass goes through the cards in turn, and what does not fit comes over the host link.
    pub fn ceiling(&self, cards: &[&Card]) -> Attempt<Ceiling> {
        let mut cards = cards.to_vec();
        cards.sort_by(|a, b| b.bandwidth().unwrap_or(0.0).total_cmp(&a.bandwidth().unwrap_or(0.0)));
        let pass = self.pass();
        let size = total([self.weight_bytes(), pass.cache_bytes]).max(1);
        let (mut left, mut shares, mut host_link_seconds) = (size, Vec::new(), 0.0);
        for card in &cards {
            let buffers = self.buffer_bytes(Spread::OneCard, shares.is_empty());
            let held = card.usable_bytes()?.saturating_sub(buffers).min(left);
            left -= held;
            shares.extend((held > 0).then_some((&card.specs, held as f64 / size as f64)));
        }
        if let Some(fastest) = cards.first().filter(|_| left > 0) {
            let share = left as f64 / size as f64;
            match fastest.memory_kind {
                // With unified memory, the part that spills is read as fast as the rest.
                MemoryKind::Unified => shares.push((&fastest.specs, share)),
                MemoryKind::Dedicated => {
                    let link = require(&fastest.specs, Spec::HostLinkBytesPerSecond)?;
                    host_link_seconds = pass.read_bytes() * share / link;
                }
            }
        }
        pass.ceiling_of(&shares, host_link_seconds)
    }

    /// Returns the ceiling in this layout, where the CPU computes what is in RAM. The cards and the
    /// CPU take turns, and only their reads of memory are counted.
    pub fn ceiling_of_layout(&self, layout: &Layout, cards: &[&Card]) -> Option<Ceiling> {
        let ram_bandwidth = match cards {
            [only] if only.memory_kind == MemoryKind::Unified => only.bandwidth()?,
            _ => RAM_BYTES_PER_SECOND,
        };
        let share = self.model.weights.share_of_experts(self.batch);
        let mut seconds = 0.0;
        for (layer, places) in self.places(layout) {
            let dense = total([layer.dense_bytes, self.cache_of(layer)]) as f64;
            for (bytes, place) in [dense, layer.expert_bytes as f64 * share].into_iter().zip(places)
            {
                seconds +=
                    bytes / place.map_or(Some(ram_bandwidth), |it| cards.get(it)?.bandwidth())?;
            }
        }
        let tokens_per_second = f64::from(self.batch) / seconds;
        let streaming = cards.first()?.specs.value(Spec::StreamingPercent);
        Some(Ceiling {
            tokens_per_second,
            sustained_tokens_per_second: streaming.map(|at| tokens_per_second * at / 100.0),
            lower_bound: self.model.weights.has_unknown_routing(),
            bound: Bound::Memory,
            batch: self.batch,
            memory_seconds: seconds,
            compute_seconds: None,
            compute_rate: None,
            host_link_seconds: 0.0,
        })
    }
}

impl Pass {
    fn read_bytes(&self) -> f64 {
        self.weights.read_bytes(self.batch) + self.cache_bytes as f64
    }

    /// Returns the ceiling as if the whole model fitted into memory with these specs.
    pub fn ceiling(&self, specs: &Specs) -> Attempt<Ceiling> {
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
            lower_bound: self.weights.has_unknown_routing(),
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
