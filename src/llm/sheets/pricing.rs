//! A model on one card or on several: whether it fits, and its ceiling.

use serde::Serialize;

use crate::llm::fit::{Card, Ceiling, Fit, Model};
use crate::snapshot::gpu::MemoryKind;
use crate::snapshot::units::Units;
use crate::snapshot::{Attempt, Unit};
use crate::specs::{Spec, Specs};

pub struct Pricing {
    pub fit: Attempt<Fit>,
    pub ceiling: Attempt<Ceiling>,
    context_limit: Option<u32>,
    /// Whether what does not fit would come over the host link.
    has_host_link: bool,
}

/// A model's ceiling and fit, flattened into one JSON object.
#[derive(Serialize)]
pub struct Pass {
    #[serde(flatten)]
    ceiling: Option<Ceiling>,
    #[serde(flatten)]
    fit: Option<Fit>,
}

impl Pricing {
    pub fn new(model: &Model, cards: &[&Card]) -> Self {
        let fit = model.fit(cards);
        let so_far = match &fit {
            Ok(fit) if fit.fits => "it fits, but ",
            Ok(_) => "it does not fit, and ",
            Err(_) => "",
        };
        Self {
            fit,
            ceiling: model.ceiling(cards).map_err(|why| why.after(so_far)),
            context_limit: model.context_limit,
            has_host_link: cards.iter().all(|card| card.memory_kind == MemoryKind::Dedicated),
        }
    }

    pub fn fits(&self) -> bool {
        self.fit.as_ref().is_ok_and(|fit| fit.fits)
    }

    pub fn pass(&self) -> Pass {
        Pass { ceiling: self.ceiling.clone().ok(), fit: self.fit.clone().ok() }
    }

    /// Says whether the model fits into the cards' whole memory. `place` is a phrase such as
    /// " across them".
    pub fn fit_lines(&self, place: &str, units: Units) -> Vec<String> {
        let Ok(fit) = &self.fit else { return Vec::new() };
        let needed = size(fit.needed_bytes, units);
        let verdict = match fit.spilled_bytes {
            0 if fit.fits_now == Some(false) => {
                format!("The model needs {needed}, and would fit{place} with nothing else there.")
            }
            0 => format!("The model needs {needed}, and fits{place}."),
            short => {
                let short = size(short, units);
                format!("The model needs {needed}, and does not fit{place}: {short} short.")
            }
        };
        let longest = fit.longest_context.filter(|&tokens| tokens > 0).map(|tokens| {
            let is_all = self.context_limit == Some(tokens);
            let remark = if is_all { ", which is all that the model takes" } else { "" };
            format!("The longest context that fits is {tokens} tokens{remark}.")
        });
        [verdict].into_iter().chain(longest).collect()
    }

    /// Says whether the model fits into the memory that is free now. Returns `None` if the free
    /// memory is unknown, or if no context would ever fit.
    pub fn now_text(&self, units: Units) -> Option<String> {
        let fit = self.fit.as_ref().ok()?;
        let verdict = match fit.short_now_bytes? {
            _ if !fit.fits && fit.longest_context.unwrap_or(0) == 0 => return None,
            0 => "it fits".into(),
            short => format!("it does not fit, {} short", size(short, units)),
        };
        let is_news = |&tokens: &u32| tokens > 0 && Some(tokens) != fit.longest_context;
        Some(match fit.longest_context_now.filter(is_news) {
            Some(tokens) => format!("{verdict}; the longest context is {tokens} tokens"),
            None => verdict,
        })
    }

    /// States the ceiling. `condition` is a phrase such as ", split by layers".
    pub fn ceiling_lines(&self, condition: &str) -> Vec<String> {
        let ceiling = match &self.ceiling {
            Ok(ceiling) => ceiling,
            Err(why) => {
                return vec![format!("No ceiling: {why}."), "A --card file can give it.".into()];
            }
        };
        let condition = match (self.fits(), self.has_host_link) {
            (true, _) => condition,
            (false, true) => " if the rest spills to the host",
            (false, false) => " if the CPU runs the rest",
        };
        let context = if self.context_limit.is_some() { " with the cache full" } else { "" };
        let (best, bound) = (rate(ceiling.tokens_per_second), ceiling.bound);
        let shared = if ceiling.batch > 1 { " for the whole batch" } else { "" };
        let mut lines =
            vec![format!("Ceiling{context}{condition}: {best}{shared}, bound by {bound}.")];
        let sustained =
            ceiling.sustained_tokens_per_second.filter(|&own| own < ceiling.tokens_per_second);
        lines.extend(sustained.map(|own| format!("At what streaming sustains: {}.", rate(own))));
        let caveat = match ceiling.compute_rate {
            None => Some("Arithmetic is not priced: that needs --params and an arithmetic rate."),
            Some(Spec::Fp32Flops) => {
                Some("Arithmetic is priced at FP32; narrower types may be faster.")
            }
            Some(_) => None,
        };
        lines.extend(caveat.map(Into::into));
        lines
    }
}

/// Returns the ceiling in tokens per second with every card at work on each layer. Returns `None`
/// unless the model fits and the cards are alike, which servers require for this.
pub fn tensor_parallel(model: &Model, cards: &[&Card]) -> Option<f64> {
    let kind = |card: &Card| {
        [Spec::MemoryBytes, Spec::MemoryBytesPerSecond].map(|spec| card.specs.value(spec))
    };
    let are_alike = cards.windows(2).all(|pair| kind(pair[0]) == kind(pair[1]));
    let all = Specs::sum(&Vec::from_iter(cards.iter().map(|card| card.specs.clone())));
    let ceiling = model.ceiling_if_it_fits(&all).ok()?;
    (are_alike && model.fit(cards).ok()?.fits).then_some(ceiling.tokens_per_second)
}

pub fn rate(tokens: f64) -> String {
    format!("{tokens:.*} tokens/s", if tokens < 1.0 { 3 } else { 1 })
}

pub fn size(bytes: u64, units: Units) -> String {
    units.format(Unit::Bytes, bytes as f64)
}
