//! Spec sheets, as JSON and as text.

mod model;
mod pricing;
mod together;

use std::collections::BTreeMap;

use serde::Serialize;
use strum::IntoEnumIterator;

pub use self::model::ModelSheet;
use self::pricing::{Pass, Pricing};
use self::together::Together;
use super::fit::{Card, Fit, Model};
use crate::presentation::columns::DASH;
use crate::presentation::table::Align::{Left, Right};
use crate::presentation::table::Table;
use crate::snapshot::gpu::MemoryKind;
use crate::snapshot::reading::Explained;
use crate::snapshot::text::join;
use crate::snapshot::units::Units;
use crate::snapshot::wire::HostName;
use crate::snapshot::{Gpu, GpuState, Host, Reason, Text, Why};
use crate::specs::{Basis, Fact, Spec, SpecFile, Specs, Subject};

const UNKNOWN: Why =
    Why::new(Reason::Unsupported, "unknown for this card; a --card file can give it");
const NO_LINK: Why = Why::new(Reason::Unsupported, "it shares the host's memory");

const LIMITS: &str = "\
A server's own buffers come on top of what the model needs: leave about 1 GiB
on each card. A ceiling is not a forecast. It leaves out what costs time (kernel
launches, attention's arithmetic, sampling, traffic between cards) and what
saves it (speculation, 4-bit arithmetic, help from the CPU).
";

#[derive(Serialize)]
pub struct Sheets {
    demo: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<ModelSheet>,
    gpus: Vec<Sheet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    together: Option<Together>,
}

#[derive(Default, Serialize)]
pub struct Sheet {
    /// `host`, `id` and `index` are null for a card that only a card file describes.
    host: Option<HostName>,
    id: Option<Text>,
    index: Option<u32>,
    name: Text,
    specs: BTreeMap<Spec, Option<Fact>>,
    /// The model's decode pass on this card. JSON leaves it out if there is no model, and has null
    /// if the ceiling cannot be worked out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pass: Option<Option<Pass>>,
    /// Whether the model fits. JSON leaves it out if there is no model, and has null if the size of
    /// the memory is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    fit: Option<Option<Fit>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    missing: BTreeMap<String, Why>,
    /// Why the driver was not asked, as when the GPU is asleep.
    #[serde(skip)]
    unread: Option<Why>,
    #[serde(skip)]
    card: Card,
    #[serde(skip)]
    pricing: Option<Pricing>,
}

impl Sheets {
    pub fn new(gpus: Vec<Sheet>, model: Option<ModelSheet>, demo: bool) -> Self {
        Self { demo, model, gpus, together: None }
    }

    /// Works out how the model runs on the cards together. An integrated GPU counts only if the
    /// user `named` it.
    pub fn spread(&mut self, model: &Model, named: bool) {
        let counts = |sheet: &&Sheet| {
            sheet.card.specs.get(Spec::MemoryBytes).is_some()
                && (named || sheet.card.memory_kind == MemoryKind::Dedicated)
        };
        self.together = Together::of(&Vec::from_iter(self.gpus.iter().filter(counts)), model);
    }

    /// Lays out the sheets as text. Cards that are alike share one table, and the citations come
    /// last.
    pub fn text(&self, units: Units, with_hosts: bool) -> String {
        let mut citations = Citations::default();
        let mut parts = Vec::from_iter(self.demo.then(|| "DEMO: simulated GPUs\n".to_owned()));
        parts.extend(self.model.as_ref().map(|model| model.text(units)));
        for alike in self.gpus.chunk_by(Sheet::is_like) {
            let first = &alike[0];
            let place = match &first.host {
                Some(host) if with_hosts => format!("{} GPU {}", host.name, numbers(alike)),
                Some(_) => format!("GPU {}", numbers(alike)),
                None => "Card file".into(),
            };
            let remarks = self.remarks(alike, units).into_iter().map(|line| format!("  {line}\n"));
            let table = first.table(units, &mut citations);
            parts.push(format!("{place}: {}\n{table}{}", first.name, join(remarks, "")));
        }
        parts.extend(self.together.as_ref().map(|together| together.text(units)));
        if self.gpus.iter().any(|sheet| matches!(sheet.fit, Some(Some(_)))) {
            parts.push(LIMITS.into());
        }
        parts.extend(citations.list());
        join(parts, "\n")
    }

    fn remarks(&self, alike: &[Sheet], units: Units) -> Vec<String> {
        let first = &alike[0];
        let mut lines = Vec::from_iter(first.unread.as_ref().map(|why| format!("Not read: {why}")));
        let Some(pricing) = &first.pricing else { return lines };
        let is_spread = !pricing.fits() && self.together.as_ref().is_some_and(Together::fits);
        // Among cards that are alike, the one with the most free memory stands for all.
        let pricings = alike.iter().filter_map(|sheet| sheet.pricing.as_ref());
        let emptiest =
            pricings.min_by_key(|it| it.fit.as_ref().ok().map(|fit| fit.short_now_bytes));
        lines.extend(
            emptiest
                .unwrap_or(pricing)
                .fit_lines(if is_spread { " on one alone" } else { "" }, units),
        );
        let now = |sheet: &Sheet| sheet.pricing.as_ref()?.now_text(units);
        for same in alike.chunk_by(|a, b| now(a) == now(b)) {
            let place = match same.len() == alike.len() {
                true => String::new(),
                false => format!(" on GPU {}", numbers(same)),
            };
            lines.extend(now(&same[0]).map(|now| format!("In what is free now{place}: {now}.")));
        }
        if !is_spread && (pricing.ceiling.is_ok() || first.unread.is_none()) {
            lines.extend(pricing.ceiling_lines(""));
        }
        lines
    }
}

fn numbers(sheets: &[Sheet]) -> String {
    join(sheets.iter().filter_map(|sheet| sheet.index), ",")
}

impl Sheet {
    pub fn of_gpu(host: &Host, gpu: &Gpu, spec_files: &[SpecFile], model: Option<&Model>) -> Self {
        let unread = gpu.busy_percent.missing().filter(|_| gpu.state != GpuState::Active);
        Self {
            host: Some(host.into()),
            id: Some(gpu.id.clone()),
            index: Some(gpu.index),
            ..Self::new(&gpu.name, Card::of(gpu, spec_files), model, unread)
        }
    }

    pub fn of_spec_file(spec_file: &SpecFile, model: Option<&Model>) -> Self {
        let name =
            if let Subject::Named(name) = &spec_file.subject { name } else { &spec_file.path };
        let card = Card { specs: Specs::of_spec_file(spec_file), ..Card::default() };
        Self::new(name, card, model, None)
    }

    fn new(name: &Text, card: Card, model: Option<&Model>, unread: Option<&Why>) -> Self {
        let pricing = model.map(|model| Pricing::new(model, &[&card]));
        let mut missing = BTreeMap::new();
        for spec in Spec::iter().filter(|&spec| card.specs.get(spec).is_none()) {
            let why = if spec.applies_to(card.memory_kind) { UNKNOWN } else { NO_LINK };
            missing.insert(format!("specs.{spec}"), why);
        }
        if let Some(pricing) = &pricing {
            missing.extend(pricing.ceiling.clone().err().map(|why| ("pass".into(), why)));
            missing.extend(pricing.fit.clone().err().map(|why| ("fit".into(), why)));
        }
        if let Some(unread) = unread {
            missing.values_mut().for_each(|why| *why = unread.clone());
        }
        Self {
            name: name.clone(),
            specs: Spec::iter().map(|spec| (spec, card.specs.get(spec).cloned())).collect(),
            missing,
            pass: pricing.as_ref().map(|it| it.ceiling.is_ok().then(|| it.pass())),
            fit: pricing.as_ref().map(|it| it.fit.clone().ok()),
            unread: unread.cloned(),
            card,
            pricing,
            ..Self::default()
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.host, &self.name, &self.specs, &self.unread)
            == (&other.host, &other.name, &other.specs, &other.unread)
    }

    fn table(&self, units: Units, citations: &mut Citations) -> Table {
        let mut table = Table::new([Left, Right, Left, Left].map(|align| ("", align)));
        for (spec, fact) in &self.specs {
            if !spec.applies_to(self.card.memory_kind) {
                continue;
            }
            let (label, unit) = spec.label_and_unit();
            let cells = match fact {
                Some(Fact { value, provenance, source }) => [
                    units.format(unit, *value),
                    provenance.to_string(),
                    citations.with_citation_number(source),
                ],
                None => [DASH.into(), "unknown".into(), String::new()],
            };
            table.row([format!("  {label}")].into_iter().chain(cells));
        }
        table
    }
}

/// The documents that the specs cite, numbered in the order of their first use.
#[derive(Default)]
struct Citations(Vec<Text>);

impl Citations {
    /// Returns the text of `source`, with a number in place of the document that it cites.
    fn with_citation_number(&mut self, source: &Basis) -> String {
        let Some(cited) = &source.citation else { return source.to_string() };
        if !self.0.contains(cited) {
            self.0.push(cited.clone());
        }
        let number = 1 + self.0.iter().take_while(|&earlier| earlier != cited).count();
        join(source.derivation.iter().map(Text::to_string).chain([format!("[{number}]")]), " ")
    }

    fn list(&self) -> Option<String> {
        let lines = (1..).zip(&self.0).map(|(number, cited)| format!("[{number}] {cited}\n"));
        (!self.0.is_empty()).then(|| lines.collect())
    }
}
