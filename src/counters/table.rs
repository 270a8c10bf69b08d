//! One sample of `gputop counters`, as JSON or as tables.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::presentation::DEMO_LABEL;
use crate::presentation::columns::DASH;
use crate::presentation::table::Align::{Left, Right};
use crate::presentation::table::Table;
use crate::snapshot::counters::{Counter, Resolved, Sampled};
use crate::snapshot::gpu::Counters;
use crate::snapshot::reading::Explained;
use crate::snapshot::text::join;
use crate::snapshot::units::Units;
use crate::snapshot::{Gpu, GpuState, Reading, Reason, Snapshot, Text, Vendor, Why, moment};

#[derive(Serialize)]
pub struct Sample<'a> {
    #[serde(with = "moment")]
    time: Timestamp,
    demo: bool,
    host: Host<'a>,
    gpus: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Host<'a> {
    name: &'a Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    unreachable: Option<&'a Why>,
}

#[derive(Serialize)]
pub struct Row<'a> {
    id: &'a Text,
    index: u32,
    vendor: Vendor,
    name: &'a Text,
    state: GpuState,
    /// The values are null if the user named no counter and the GPU gives none.
    counters: Option<Counters>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    proxies: BTreeMap<Text, Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cupti_seconds: Option<f64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    missing: BTreeMap<String, Why>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    partial: BTreeMap<String, Why>,
    #[serde(skip)]
    short_name: &'a str,
    #[serde(skip)]
    cells: Vec<Cell<'a>>,
}

struct Cell<'a> {
    name: &'a Text,
    counter: &'a Counter,
    reading: Reading<f64>,
    proxy: Option<Text>,
}

impl Cell<'_> {
    fn text(&self, units: Units) -> String {
        let Some(value) = self.reading.get() else { return DASH.into() };
        let bound = units.lower_bound_mark(self.reading.partial().is_some());
        let mark = if self.proxy.is_some() { "~" } else { "" };
        format!("{bound}{mark}{}", self.counter.show(value, units))
    }

    fn note(&self) -> Option<String> {
        let why = self.reading.missing().or(self.reading.partial()).map(Why::to_string);
        why.or_else(|| Some(format!("~ marks a proxy: {}", self.proxy.as_ref()?)))
    }
}

impl<'a> Row<'a> {
    pub fn new(gpu: &'a Gpu, counters: &[Resolved<'a>], sampled: Sampled) -> Self {
        let cell = |counter: &Resolved<'a>| Cell {
            name: counter.name,
            counter: counter.counter,
            reading: counter.read(gpu, &sampled),
            proxy: sampled.proxies.get(counter.name).cloned(),
        };
        let cells: Vec<Cell<'a>> = counters.iter().map(cell).collect();
        let reasons = |why: fn(&Reading<f64>) -> Option<&Why>| -> BTreeMap<String, Why> {
            let entry = |cell: &Cell<'_>| {
                Some((format!("counters.{}", cell.name), why(&cell.reading)?.clone()))
            };
            cells.iter().filter_map(entry).collect()
        };
        let mut missing = reasons(Reading::missing);
        if cells.is_empty() {
            let mut why = gpu.counters.missing().cloned().unwrap_or(Why::NOT_REPORTED);
            if (gpu.vendor, why.reason) == (Vendor::Nvidia, Reason::Unsupported) {
                why.detail = format!("{why}; --cupti samples others, from Turing on").into();
            }
            missing.insert("counters".into(), why);
        }
        let values = cells.iter().map(|cell| (cell.name.clone(), cell.reading.clone()));
        Self {
            id: &gpu.id,
            index: gpu.index,
            vendor: gpu.vendor,
            name: &gpu.name,
            state: gpu.state,
            counters: (!cells.is_empty()).then(|| values.collect()),
            proxies: sampled.proxies,
            cupti_seconds: sampled.seconds,
            missing,
            partial: reasons(Reading::partial),
            short_name: gpu.short_name(),
            cells,
        }
    }

    fn names(&self) -> impl Iterator<Item = &Text> {
        self.cells.iter().map(|cell| cell.name)
    }

    /// Returns a line for each distinct note, with the counters that it is about.
    fn notes(&self) -> Vec<String> {
        let mut notes: BTreeMap<String, Vec<&Text>> = BTreeMap::new();
        for cell in &self.cells {
            if let Some(note) = cell.note() {
                notes.entry(note).or_default().push(&cell.counter.header);
            }
        }
        let none = self.missing.get("counters").map(|why| format!("no counters: {why}"));
        let line = |(note, headers)| format!("{}: {note}", join(headers, ", "));
        notes.into_iter().map(line).chain(none).collect()
    }
}

impl<'a> Sample<'a> {
    pub fn new(snapshot: &'a Snapshot, gpus: Vec<Row<'a>>) -> Self {
        let host =
            Host { name: &snapshot.host.name, unreachable: snapshot.host.unreachable.as_ref() };
        Self { time: snapshot.time, demo: snapshot.demo, host, gpus }
    }

    /// Returns a heading, and a table for each run of GPUs that have the same counters.
    pub fn tables(&self, units: Units) -> String {
        let clock =
            self.time.to_zoned_datetime(TimeZone::system()).strftime("%H:%M:%S").to_string();
        let label = if self.demo { format!("   {DEMO_LABEL}") } else { String::new() };
        let mut text = format!("{}   {clock}{label}\n", self.host.name);
        for alike in self.gpus.chunk_by(|a, b| a.names().eq(b.names())) {
            let headers = alike[0].cells.iter().map(|cell| (&*cell.counter.header, Right));
            let mut table = Table::new([("GPU", Right), ("NAME", Left)].into_iter().chain(headers));
            for row in alike {
                let values = row.cells.iter().map(|cell| cell.text(units));
                table.row([row.index.to_string(), row.short_name.into()].into_iter().chain(values));
            }
            text += &table.to_string();
        }
        text
    }

    /// Returns the lines that say why values are missing, and which values are proxies.
    pub fn notes(&self) -> String {
        let mut notes: BTreeMap<String, Vec<u32>> = BTreeMap::new();
        for row in &self.gpus {
            row.notes().into_iter().for_each(|note| notes.entry(note).or_default().push(row.index));
        }
        let mut notes = Vec::from_iter(notes);
        notes.sort_by(|(_, a), (_, b)| a.cmp(b));
        let line = |(note, gpus)| format!("GPU {}: {note}\n", join(gpus, ","));
        let unreachable = self.host.unreachable.map(|why| format!("{why}\n"));
        notes.into_iter().map(line).chain(unreachable).collect()
    }
}
