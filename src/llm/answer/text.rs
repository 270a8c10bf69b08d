//! The answer for one model, in words.

use super::{Answer, Placed};
use crate::llm::ceiling::{Bound, RAM_BYTES_PER_SECOND};
use crate::llm::fit::{Demand, Fit};
use crate::llm::kv_cache::CacheType;
use crate::llm::sheets::Sheet;
use crate::llm::text::tokens;
use crate::snapshot::gpu::MemoryKind;
use crate::snapshot::lists::ranges;
use crate::snapshot::text::join;
use crate::snapshot::units::Units;
use crate::snapshot::{Text, Unit};
use crate::specs::Spec;

impl Answer<'_> {
    pub fn text(&self, units: Units, with_hosts: bool) -> String {
        let block =
            |title: String, lines: Vec<String>| format!("{title}\n  {}\n", lines.join("\n  "));
        let places = self.places();
        if places.is_empty() {
            let needs = self.needs(&self.workload.demand(&[]), units);
            return block(self.title(units), [needs].into_iter().chain(self.caveats()).collect());
        }
        let blocks = places.iter().enumerate().map(|(number, placed)| {
            let place = format!("{}{}", placed.title(with_hosts), placed.room(units));
            match number {
                0 => block(
                    format!("{}, on {place}", self.title(units)),
                    self.lines(placed, self.caveats(), units),
                ),
                _ => block(format!("On {place}"), self.lines(placed, Vec::new(), units)),
            }
        });
        join(blocks, "\n")
    }

    fn title(&self, units: Units) -> String {
        match self.label() {
            Some(label) => format!("{label}, {}", self.setup()),
            None => format!("A model of {}", size(self.workload.weight_bytes(), units)),
        }
    }

    /// Returns what to call the model. The name of its file says more than the name within it, such
    /// as the quantisation, unless it is a hash or just `model`.
    pub(super) fn label(&self) -> Option<&Text> {
        let label = &self.found?.label;
        let is_hash = label.split(|c: char| !c.is_ascii_hexdigit()).any(|run| run.len() >= 40);
        self.workload.model.name.as_ref().filter(|_| is_hash || *label == "model").or(Some(label))
    }

    /// Returns a phrase such as `4 x 32k context in q8_0`.
    pub(super) fn setup(&self) -> String {
        let (batch, cache_type) = (self.workload.batch, self.workload.cache_type);
        let times = if batch > 1 { format!("{batch} x ") } else { String::new() };
        let kind =
            if cache_type == CacheType::F16 { String::new() } else { format!(" in {cache_type}") };
        format!("{times}{} context{kind}", context(self.workload.context))
    }

    fn caveats(&self) -> Vec<String> {
        let model = self.workload.model;
        let estimated = model
            .doubt
            .map(|why| format!("These figures are estimated: {why} ({}).", model.architecture));
        let incomplete = model
            .is_incomplete
            .then(|| "Its download is incomplete. The figures are for all of it.".into());
        estimated.into_iter().chain(incomplete).collect()
    }

    fn lines(&self, placed: &Placed<'_>, caveats: Vec<String>, units: Units) -> Vec<String> {
        let fit = match &placed.fit {
            Ok(fit) => fit,
            Err(why) if placed.sheets[0].unread().is_some() => {
                return vec![format!("Not read: {why}")];
            }
            Err(why) => return vec![format!("Unknown: {why}. A --card file can give it.")],
        };
        let mut lines = vec![self.verdict(fit, units)];
        lines.extend(caveats);
        lines.push(self.needs(&fit.present, units));
        lines.extend(self.longest(placed, fit));
        lines.extend(self.offload(placed, fit, units));
        lines.extend(self.ceiling(placed, units));
        lines.extend(self.how_to_start(placed, units.ascii));
        lines
    }

    fn verdict(&self, fit: &Fit, units: Units) -> String {
        let Demand { room_bytes, needed_bytes, short_bytes, .. } = fit.present;
        let (spare, short) =
            (size(room_bytes.saturating_sub(needed_bytes), units), size(short_bytes, units));
        match (short_bytes, self.workload.model.doubt) {
            (0, None) => format!("Fits, with {spare} to spare."),
            (0, Some(_)) => format!("Likely fits, with {spare} to spare."),
            _ if fit.fits => {
                format!("Does not fit now: {short} short. It would with nothing else there.")
            }
            _ => format!("Does not fit whole: {short} short."),
        }
    }

    fn needs(&self, demand: &Demand, units: Units) -> String {
        let parts = [
            (self.workload.weight_bytes(), "weights"),
            (self.workload.cache_bytes(), "cache"),
            (demand.buffer_bytes, "buffers"),
        ];
        let parts = parts.iter().filter(|(bytes, _)| *bytes > 0);
        let parts =
            join(parts.map(|&(bytes, what)| format!("{} of {what}", size(bytes, units))), ", ");
        format!("It needs {}: {parts}.", size(demand.needed_bytes, units))
    }

    fn longest(&self, placed: &Placed<'_>, fit: &Fit) -> Option<String> {
        let tokens = fit.present.longest_context.filter(|&tokens| tokens > 0)?;
        let is_all = self.workload.model.trained_context == Some(tokens);
        let remark = if is_all { ", all that it was trained for" } else { "" };
        let cards = match placed.sheets.len() {
            all if all > placed.used_sheets().len() => format!(" on all {all} cards"),
            _ => String::new(),
        };
        Some(format!("The longest context that fits{cards} is {} tokens{remark}.", context(tokens)))
    }

    /// Says what stays in RAM, or what to try, for a model that does not fit whole.
    fn offload(&self, placed: &Placed<'_>, fit: &Fit, units: Units) -> Option<String> {
        let model = self.workload.model;
        if placed.fits() {
            return None;
        }
        if !model.format.is_gguf() {
            return Some(
                "Try a GGUF file of it, which can be smaller and can stay partly in RAM.".into(),
            );
        }
        let Some(layout) = &fit.layout else {
            return Some(
                match placed.sheets[0].card.memory_kind {
                    MemoryKind::Unified => {
                        "This memory is the machine's RAM, so the rest has nowhere to go."
                    }
                    MemoryKind::Dedicated => "Not even one layer fits beside the buffers.",
                }
                .into(),
            );
        };
        let what = match model.layers.len() - layout.layers_on_cards() {
            0 => format!("The experts of {} layers", layout.expert_layers_in_ram),
            layers if layout.expert_layers_in_ram > 0 => {
                format!("The experts, and {layers} of its layers,")
            }
            layers => format!("{layers} of its {} layers", model.layers.len()),
        };
        let bytes = fit.ram_bytes?.saturating_add(model.table_bytes);
        let host = placed.sheets.iter().find_map(|sheet| sheet.card.host_bytes);
        let lack = host
            .filter(|&all| all < bytes)
            .map(|all| format!(", but the host has {}", size(all, units)));
        Some(format!(
            "{what} stay in RAM, which needs {}{}.",
            size(bytes, units),
            lack.unwrap_or_default()
        ))
    }

    fn ceiling(&self, placed: &Placed<'_>, units: Units) -> Option<String> {
        let (batch, model) = (self.workload.batch, self.workload.model);
        let lead = |rate: f64| {
            let least = if model.weights.has_unknown_routing() { "at least " } else { "" };
            let shared = if batch > 1 { " for the batch" } else { "" };
            format!("Ceiling: {least}{} tokens/s{shared}", tokens(rate))
        };
        if !placed.fits() {
            let ram = units.format(Unit::BytesPerSecond, RAM_BYTES_PER_SECOND);
            let is_unified = placed.sheets[0].card.memory_kind == MemoryKind::Unified;
            let condition =
                if is_unified { String::new() } else { format!(", if RAM gives {ram}") };
            return Some(format!("{}{condition}.", lead(placed.rate()?)));
        }
        let ceiling = match &placed.ceiling {
            Ok(ceiling) => ceiling,
            Err(why) => return Some(format!("No ceiling: {why}. A --card file can give it.")),
        };
        let by = match (ceiling.bound, ceiling.compute_rate) {
            (Bound::Compute, Some(Spec::Fp32Flops)) => "arithmetic in FP32".into(),
            (bound, _) => bound.to_string(),
        };
        let applies = !model.format.is_gguf() && placed.used_sheets().len() == placed.sheets.len();
        let parallel =
            self.tensor_parallel_rate().filter(|_| applies && placed.suits_tensor_parallelism());
        let parallel = parallel.map(|rate| format!("; {} with tensor parallelism", tokens(rate)));
        Some(format!(
            "{}, bound by {by}{}.",
            lead(ceiling.tokens_per_second),
            parallel.unwrap_or_default()
        ))
    }
}

impl Placed<'_> {
    /// Names the cards, as in `GPU 0-1 (RTX 3090) and NVIDIA GeForce RTX 5090 32GB`.
    pub(super) fn title(&self, with_hosts: bool) -> String {
        let sheets = self.used_sheets();
        let name = |alike: &[&Sheet<'_>]| match (alike[0].gpu, alike.len()) {
            (Some((host, gpu)), _) => {
                let numbers = ranges(&Vec::from_iter(alike.iter().filter_map(|it| it.index)));
                let host = if with_hosts { format!("{} ", host.name) } else { String::new() };
                format!("{host}GPU {numbers} ({})", gpu.short_name())
            }
            (None, 1) => alike[0].name.to_string(),
            (None, count) => format!("{count} x {}", alike[0].name),
        };
        join(sheets.chunk_by(|a, b| a.is_like(b)).map(name), " and ")
    }

    fn room(&self, units: Units) -> String {
        let word = if self.is_present() { "free" } else { "usable" };
        let room = self.fit.as_ref().ok().map(|fit| size(fit.present.room_bytes, units));
        room.map(|room| format!(" with {room} {word}")).unwrap_or_default()
    }
}

/// Writes a number of tokens as `--context` takes it.
pub fn context(tokens: u32) -> String {
    if tokens.is_multiple_of(1024) { format!("{}k", tokens / 1024) } else { tokens.to_string() }
}

pub fn size(bytes: u64, units: Units) -> String {
    units.format(Unit::Bytes, bytes as f64)
}
