//! Whether a language model fits into some cards, and how to start it there.

use serde::Serialize;

use super::buffers::Spread;
use super::card::Card;
use super::ceiling::Ceiling;
use super::kv_cache::PADDING;
use super::layout::{Layout, Room, last_passing};
use super::model::{Format, Workload};
use super::weights::total;
use crate::snapshot::Attempt;
use crate::snapshot::gpu::MemoryKind;

/// Where a model states no limit and this context fits, its longest context is unknown.
const MAX_CONTEXT: u32 = 1 << 24;

/// The first fields compare the model with all the memory that a program can have, and those that
/// end in `now` with what is free, where that is known. The rest are for the free memory too, or
/// else for all of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fit {
    pub fits: bool,
    pub needed_bytes: u64,
    pub buffer_bytes: u64,
    pub spilled_bytes: u64,
    pub longest_context: Option<u32>,
    pub fits_now: Option<bool>,
    pub short_now_bytes: Option<u64>,
    pub longest_context_now: Option<u32>,
    pub llama_cpp_flags: Option<String>,
    /// The weights and cache that the flags leave in RAM, apart from the embedding tables.
    pub ram_bytes: Option<u64>,
    /// The ceiling with those flags, if they leave anything in RAM.
    pub offloaded_tokens_per_second: Option<f64>,
    #[serde(skip)]
    pub layout: Option<Layout>,
    /// The ceiling of a model that is too large for all the memory, with the rest on the CPU.
    #[serde(skip)]
    pub ceiling_with_cpu: Option<Ceiling>,
    #[serde(skip)]
    pub present: Demand,
}

/// What a model asks of some amount of memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    /// The memory of the cards that the model uses, or of all if it does not fit.
    pub room_bytes: u64,
    pub needed_bytes: u64,
    pub buffer_bytes: u64,
    /// This is 0 if, and only if, the model fits whole.
    pub short_bytes: u64,
    pub longest_context: Option<u32>,
}

impl Workload<'_> {
    pub fn fit(&self, cards: &[&Card]) -> Attempt<Fit> {
        // The tables in RAM take from a unified GPU's memory too.
        let is_unified = cards.iter().all(|card| card.memory_kind == MemoryKind::Unified);
        let tables = if is_unified { self.model.table_bytes } else { 0 };
        let room = |card: &Card, bytes: u64| Room {
            bytes: bytes.saturating_sub(tables),
            bytes_per_second: card.bandwidth().unwrap_or(0.0),
        };
        let usable = cards.iter().map(|card| Ok(room(card, card.usable_bytes()?)));
        let usable = usable.collect::<Attempt<Vec<Room>>>()?;
        let free =
            |(card, &all): (&&Card, &Room)| card.free_bytes().map_or(all, |it| room(card, it));
        let rooms = Vec::from_iter(cards.iter().zip(&usable).map(free));
        let ever = self.demand(&usable);
        let present = if rooms == usable { ever } else { self.demand(&rooms) };
        let now = cards.iter().all(|card| card.free_bytes().is_some()).then_some(present);

        // The CPU can take the rest off a unified GPU only if the machine has more than the GPU gets.
        let in_all = total([ever.needed_bytes, tables]);
        let has_ram = !is_unified || cards.iter().any(|card| card.host_bytes >= Some(in_all));
        let partial =
            |rooms| self.partial_layout(rooms).filter(|_| has_ram && self.model.format.is_gguf());
        let layout = self.whole_layout(&rooms).or_else(|| partial(&rooms));
        let with_cpu = (ever.short_bytes > 0).then(|| partial(&usable)).flatten();
        let ram_bytes = layout.as_ref().map(|layout| self.ram_bytes(layout));
        let offloading = layout.as_ref().filter(|_| ram_bytes > Some(0));
        let for_llama_cpp = layout.as_ref().filter(|_| self.model.format == Format::Gguf);
        Ok(Fit {
            fits: ever.short_bytes == 0,
            needed_bytes: ever.needed_bytes,
            buffer_bytes: ever.buffer_bytes,
            spilled_bytes: ever.short_bytes,
            longest_context: ever.longest_context,
            fits_now: now.map(|now| now.short_bytes == 0),
            short_now_bytes: now.map(|now| now.short_bytes),
            longest_context_now: now.and_then(|now| now.longest_context),
            llama_cpp_flags: for_llama_cpp.map(|layout| self.llama_cpp_flags(layout)),
            ram_bytes,
            offloaded_tokens_per_second: offloading
                .and_then(|it| Some(self.ceiling_of_layout(it, cards)?.tokens_per_second)),
            ceiling_with_cpu: with_cpu.and_then(|it| self.ceiling_of_layout(&it, cards)),
            layout,
            present,
        })
    }

    /// Compares the model with these rooms. With no room at all, it gives the needs on one card.
    pub fn demand(&self, rooms: &[Room]) -> Demand {
        let whole = self.whole_layout(rooms);
        let cards = whole.as_ref().map_or(rooms.len(), Layout::cards_used).max(1);
        let spread = if cards == 1 { Spread::OneCard } else { Spread::Pipeline };
        let buffer_bytes = total((0..cards).map(|card| self.buffer_bytes(spread, card == 0)));
        let needed_bytes = total([self.weight_bytes(), self.cache_bytes(), buffer_bytes]);
        let is_used =
            |&(card, _): &(usize, _)| whole.as_ref().is_none_or(|it| it.layers_on[card] > 0);
        let room_bytes =
            total(rooms.iter().enumerate().filter(is_used).map(|(_, room)| room.bytes));
        let short_bytes = match needed_bytes.saturating_sub(room_bytes) {
            _ if whole.is_some() => 0,
            // The sum is enough, but a layer cannot be divided between two cards.
            0 => self.unplaced_bytes(rooms).max(1),
            short => short,
        };
        let longest_context = self.longest_context(rooms);
        Demand { room_bytes, needed_bytes, buffer_bytes, short_bytes, longest_context }
    }

    /// Returns the longest context at which the model fits whole, or 0 if there is none.
    fn longest_context(&self, rooms: &[Room]) -> Option<u32> {
        let limit = self.model.trained_context.unwrap_or(MAX_CONTEXT);
        let context = |steps: u64| (steps * u64::from(PADDING)).min(limit.into()) as u32;
        let fits = |steps| Self { context: context(steps), ..*self }.fits_whole(rooms);
        let longest = || context(last_passing(limit.div_ceil(PADDING).into(), fits));
        (self.model.format != Format::SizeOnly)
            .then(longest)
            .filter(|&tokens| tokens != MAX_CONTEXT)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::llm::kv_cache::{CacheType, LayerCache};
    use crate::llm::model::{Layer, Model};
    use crate::snapshot::units::{GIB, MIB};
    use crate::testing::seeded;

    fn layer() -> impl Strategy<Value = Layer> {
        (1..GIB, 0..GIB, 0..5000_u64, prop::option::of(1..9000_u64)).prop_map(
            |(dense_bytes, expert_bytes, values_per_token, window)| Layer {
                dense_bytes,
                expert_bytes,
                largest_tensor_bytes: dense_bytes / 3,
                cache: LayerCache { values_per_token, window, state_bytes: MIB },
            },
        )
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_card_is_overfilled_and_the_longest_context_is_the_last_that_fits(
            layers in prop::collection::vec(layer(), 1..20),
            cards in prop::collection::vec((0..12 * GIB, 1..4_u32), 1..4),
            context in 1..100_000_u32,
        ) {
            let trained_context = Some(131_072);
            let model = Model { layers, trained_context, format: Format::Gguf, ..Model::default() };
            let workload = Workload { model: &model, context, batch: 2, cache_type: CacheType::F16 };
            let room = |&(bytes, speed): &(u64, u32)| Room { bytes, bytes_per_second: speed.into() };
            let rooms = Vec::from_iter(cards.iter().map(room));
            let mut held = vec![0; rooms.len()];
            let layout = workload.whole_layout(&rooms).or_else(|| workload.partial_layout(&rooms));
            for (layer, [card, of_experts]) in layout.iter().flat_map(|it| workload.places(it)) {
                card.into_iter().for_each(|it| held[it] += layer.dense_bytes + workload.cache_of(layer));
                of_experts.into_iter().for_each(|it| held[it] += layer.expert_bytes);
            }
            let buffers = workload.buffer_bytes(Spread::OneCard, false);
            for (&held, room) in held.iter().zip(&rooms) {
                prop_assert!(held == 0 || held + buffers <= room.bytes);
            }
            let demand = workload.demand(&rooms);
            let all = workload.weight_bytes() + workload.cache_bytes();
            prop_assert_eq!(demand.short_bytes == 0, held.iter().sum::<u64>() == all);
            let longest = demand.longest_context.unwrap();
            let fits = |context| Workload { context, ..workload }.fits_whole(&rooms);
            prop_assert!(longest == 0 || fits(longest));
            prop_assert!(longest == 131_072 || !fits(longest + PADDING));
        }
    }
}
