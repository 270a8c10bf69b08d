//! The answer to whether a model fits: on each card, and on the cards together.
//!
//! [`json`] gives all of it. [`text`] words it for one model and ends in a [`command_line`], and
//! [`table`] compares several models.

mod command_line;
pub mod json;
pub mod table;
mod text;

use super::card::Card;
use super::ceiling::Ceiling;
use super::fit::Fit;
use super::model::Workload;
use super::sheets::Sheet;
use super::stores::Found;
use crate::snapshot::Attempt;
use crate::snapshot::gpu::MemoryKind;
use crate::specs::{Spec, Specs};

pub struct Answer<'a> {
    /// Where the model was found. A model that is given by its size has no such place.
    found: Option<&'a Found>,
    workload: Workload<'a>,
    /// The model on each card alone, in the order of the sheets.
    alone: Vec<Placed<'a>>,
    together: Option<Placed<'a>>,
    /// Whether an integrated GPU counts beside discrete ones, as it does if `--gpu` names it.
    counts_integrated: bool,
}

/// A model on one card or on several.
struct Placed<'a> {
    sheets: Vec<&'a Sheet<'a>>,
    fit: Attempt<Fit>,
    ceiling: Attempt<Ceiling>,
}

impl<'a> Answer<'a> {
    pub fn new(
        found: Option<&'a Found>,
        workload: Workload<'a>,
        sheets: &'a [Sheet<'a>],
        counts_integrated: bool,
    ) -> Self {
        let takes_part = |sheet: &&Sheet<'_>| {
            sheet.card.usable_bytes().is_ok()
                && (counts_integrated || sheet.card.memory_kind == MemoryKind::Dedicated)
        };
        let team = Vec::from_iter(sheets.iter().filter(takes_part));
        let hosts = Vec::from_iter(team.iter().filter_map(|sheet| Some(&sheet.gpu?.0.name)));
        let is_one_machine = hosts.windows(2).all(|pair| pair[0] == pair[1]);
        Self {
            found,
            workload,
            alone: sheets.iter().map(|sheet| Placed::new(workload, vec![sheet])).collect(),
            together: (team.len() > 1 && is_one_machine).then(|| Placed::new(workload, team)),
            counts_integrated,
        }
    }

    /// Returns the places that are worth showing to a person, the best first.
    fn places(&self) -> Vec<&Placed<'a>> {
        let is_integrated = |it: &Placed<'_>| {
            it.sheets[0].gpu.is_some() && it.sheets[0].card.memory_kind == MemoryKind::Unified
        };
        let has_discrete = self.alone.iter().any(|it| it.is_present() && !is_integrated(it));
        let mut places = Vec::<&Placed<'a>>::new();
        let mut emptiest_first = Vec::from_iter(&self.alone);
        emptiest_first.sort_by_key(|it| std::cmp::Reverse(it.sheets[0].card.free_bytes()));
        for alone in emptiest_first {
            // Among cards that are alike, the one with the most free memory stands for all.
            let is_repeat = places.iter().any(|it| it.sheets[0].is_like(alone.sheets[0]));
            if !is_repeat && (self.counts_integrated || !has_discrete || !is_integrated(alone)) {
                places.push(alone);
            }
        }
        if let Some(together) = &self.together {
            let is_enough = |it: &&Placed<'_>| it.fits() && it.longest() >= together.longest();
            let are_alike = places.len() == 1;
            if !places.iter().any(is_enough) {
                // A card that is too small by itself needs no mention, unless it was asked about.
                places.retain(|it| {
                    it.fits() || !(are_alike || (it.is_present() && together.is_present()))
                });
                places.push(together);
            }
        }
        places.sort_by(|a, b| {
            let rank =
                |it: &Placed<'_>| (!it.fits(), it.fit.is_err(), it.fits() && it.sheets.len() > 1);
            rank(a).cmp(&rank(b)).then(b.rate().unwrap_or(0.0).total_cmp(&a.rate().unwrap_or(0.0)))
        });
        places
    }

    /// Returns the ceiling with every card at work on each layer. Returns `None` unless the model
    /// fits and the cards are alike, which servers require for this.
    fn tensor_parallel_rate(&self) -> Option<f64> {
        let together =
            self.together.as_ref().filter(|it| it.fit.as_ref().is_ok_and(|it| it.fits))?;
        let specs = Vec::from_iter(together.sheets.iter().map(|sheet| sheet.card.specs.clone()));
        let kind =
            |it: &Specs| [Spec::MemoryBytes, Spec::MemoryBytesPerSecond].map(|spec| it.value(spec));
        let are_alike = specs.windows(2).all(|pair| kind(&pair[0]) == kind(&pair[1]));
        let ceiling = self.workload.pass().ceiling(&Specs::sum(&specs)).ok()?;
        are_alike.then_some(ceiling.tokens_per_second)
    }
}

impl<'a> Placed<'a> {
    fn new(workload: Workload<'_>, sheets: Vec<&'a Sheet<'a>>) -> Self {
        let cards: Vec<&Card> = sheets.iter().map(|sheet| &sheet.card).collect();
        let unread = sheets.iter().find_map(|sheet| sheet.unread());
        let fit = workload.fit(&cards).map_err(|why| unread.cloned().unwrap_or(why));
        let so_far = match &fit {
            Ok(fit) if fit.fits => "it fits, but ",
            Ok(_) => "it does not fit, and ",
            Err(_) => "",
        };
        let with_cpu = fit.as_ref().ok().and_then(|fit| fit.ceiling_with_cpu);
        let ceiling = with_cpu.map_or_else(|| workload.ceiling(&cards), Ok);
        Self {
            sheets,
            fit,
            ceiling: ceiling.map_err(|why| unread.cloned().unwrap_or(why.after(so_far))),
        }
    }

    fn is_present(&self) -> bool {
        self.sheets.iter().all(|sheet| sheet.gpu.is_some())
    }

    /// Whether the model fits whole into the memory that is there for it now.
    fn fits(&self) -> bool {
        self.fit.as_ref().is_ok_and(|fit| fit.present.short_bytes == 0)
    }

    fn longest(&self) -> Option<u32> {
        self.fit.as_ref().ok()?.present.longest_context
    }

    /// Returns the ceiling in tokens per second, for the way in which the model would run now.
    fn rate(&self) -> Option<f64> {
        match self.fits() {
            true => Some(self.ceiling.as_ref().ok()?.tokens_per_second),
            false => self.fit.as_ref().ok()?.offloaded_tokens_per_second,
        }
    }

    /// Whether the cards in use are alike, and so many that they divide a model's heads evenly.
    fn suits_tensor_parallelism(&self) -> bool {
        let used = self.used_sheets();
        let memory = |sheet: &Sheet<'_>| sheet.card.specs.value(Spec::MemoryBytes);
        let are_alike = used.windows(2).all(|pair| memory(pair[0]) == memory(pair[1]));
        are_alike && used.len() > 1 && used.len().is_power_of_two()
    }

    /// Returns the sheets of the cards that the model would use now.
    fn used_sheets(&self) -> Vec<&'a Sheet<'a>> {
        let layout = self.fit.as_ref().ok().and_then(|fit| fit.layout.as_ref());
        let is_used = |&(place, _): &(usize, _)| layout.is_none_or(|it| it.layers_on[place] > 0);
        self.sheets.iter().copied().enumerate().filter(is_used).map(|(_, sheet)| sheet).collect()
    }
}
