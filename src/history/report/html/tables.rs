//! The tables of a page. Each has a limit on its rows, so that the page stays small.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::history::report::GpuReport;
use crate::history::report::text::{Summary, accounts, command, top_ranked};
use crate::history::tally::events::Event;
use crate::presentation::columns::DASH;
use crate::presentation::table::Align::{Left, Right};
use crate::presentation::table::Table;
use crate::presentation::text::cut;
use crate::snapshot::lists::ranges;
use crate::snapshot::units::span;
use crate::snapshot::{Text, Unit};

const MAX_GROUPS: usize = 200;
const MAX_GPUS: usize = 128;
const MAX_EVENTS: usize = 40;
const MAX_DIPS: usize = 10;
const MAX_PROCESSES: usize = 20;
/// The most bytes in a cell, and the most columns of a name or a command within one.
const MAX_CELL: usize = 240;
const MAX_NAME: usize = 60;
const MAX_COMMAND: usize = 120;

pub struct Section {
    pub title: String,
    pub header: Vec<Cell>,
    pub rows: Vec<Vec<Cell>>,
    pub note: String,
}

pub struct Cell {
    pub text: String,
    pub is_number: bool,
}

impl Section {
    /// Returns `None` for a table with no rows.
    pub fn new(title: &str, table: &Table, note: &str) -> Option<Self> {
        let cell = |(text, align): (&str, _)| {
            let mut kept = Text::new(text);
            kept.truncate(MAX_CELL);
            Cell { text: kept.to_string(), is_number: align == Right }
        };
        let mut rows = table.cells().map(|row| Vec::from_iter(row.into_iter().map(cell)));
        let header = rows.next().filter(|_| !table.is_empty())?;
        Some(Self { title: title.into(), header, rows: rows.collect(), note: note.into() })
    }
}

/// An event, and the GPUs that had it.
pub struct SharedEvent<'a> {
    pub event: &'a Event,
    pub place: String,
}

pub fn of_report(summary: &Summary<'_>) -> Vec<Section> {
    let groups = summary.report.outcome.is_none() && !summary.only_groups;
    let all = [
        groups.then(|| self::groups(summary)).flatten(),
        gpus(summary),
        events(summary, "Events"),
        outages(summary),
        dips(summary),
        processes(summary),
    ];
    all.into_iter().flatten().collect()
}

fn left_out(shown: usize, all: usize, which: &str) -> String {
    if all > shown { format!("These are the {shown} {which} of {all}.") } else { String::new() }
}

pub fn place_of(gpu: &GpuReport) -> String {
    format!("{} GPU {}", cut(&gpu.host.name, MAX_NAME), gpu.index)
}

pub fn groups(summary: &Summary<'_>) -> Option<Section> {
    let all = &summary.report.accounts;
    let (table, more) = accounts::table(all, MAX_GROUPS, summary.units);
    let note = format!(
        "{} {}",
        accounts::legend(all.by),
        left_out(MAX_GROUPS, MAX_GROUPS + more, "first")
    );
    Section::new(&format!("By {}", all.by), &table, &note)
}

fn gpus(summary: &Summary<'_>) -> Option<Section> {
    let figures = ["LOWEST BUSY", "MEAN BUSY", "PEAK MEMORY", "MEAN POWER", "PEAK TEMP", "ENERGY"];
    let names = [("GPU", Left), ("NAME", Left)].into_iter();
    let mut table =
        Table::new(names.chain(figures.map(|it| (it, Right))).chain([("MOSTLY", Left)]));
    let all = summary.listed_gpus();
    for gpu in all.iter().take(MAX_GPUS) {
        let [lowest, mean, _] = summary.min_mean_and_peak(Unit::Percent, &gpu.busy_percent);
        let [.., memory] = summary.min_mean_and_peak(Unit::Bytes, &gpu.memory_used_bytes);
        let [_, power, _] = summary.min_mean_and_peak(Unit::Watts, &gpu.power_watts);
        let [.., heat] = summary.min_mean_and_peak(Unit::Celsius, &gpu.temperature_celsius);
        let usual = gpu.verdict_seconds.shares().into_iter().next();
        let usual = usual.map_or(DASH.into(), |it| format!("{} {:.0}%", it.word, it.percent));
        let (name, energy) =
            (cut(&gpu.name, MAX_NAME).into(), accounts::energy(gpu.energy_watt_hours));
        table.row([place_of(gpu), name, lowest, mean, memory, power, heat, energy, usual]);
    }
    Section::new("GPUs", &table, &left_out(MAX_GPUS, all.len(), "first"))
}

/// Returns the events, the gravest first. An event that several GPUs of a host had comes once.
pub fn shared_events<'a>(gpus: &[&'a GpuReport]) -> Vec<SharedEvent<'a>> {
    let mut alike = BTreeMap::<_, (&Event, Vec<u32>)>::new();
    for (gpu, event) in gpus.iter().flat_map(|gpu| gpu.events.kept.iter().map(move |it| (gpu, it)))
    {
        let key = (Reverse(event.start), event.end, event.kind, &event.detail, &gpu.host.name);
        let (kept, indices) = alike.entry(key).or_insert((event, Vec::new()));
        *kept = if kept.has_a_telling_end() { kept } else { event };
        indices.push(gpu.index);
    }
    let mut events = Vec::from_iter(alike.into_iter().map(|((.., host), (event, mut indices))| {
        indices.sort_unstable();
        SharedEvent { event, place: format!("{} GPU {}", cut(host, MAX_NAME), ranges(&indices)) }
    }));
    events.sort_by_key(|it| Reverse(it.event.importance()));
    events
}

pub fn events(summary: &Summary<'_>, title: &str) -> Option<Section> {
    let gpus = summary.listed_gpus();
    let mut events = shared_events(&gpus);
    let all = gpus.iter().map(|gpu| gpu.events.left_out).fold(events.len(), usize::saturating_add);
    events.truncate(MAX_EVENTS);
    events.sort_by_key(|it| it.event.start);
    let mut table = Table::new(["TIME", "GPU", "EVENT", "DETAIL"].map(|it| (it, Left)));
    for SharedEvent { event, place } in events {
        let period = summary.period(event.start, event.end);
        table.row([period, place, event.kind.to_string(), summary.detail(event)]);
    }
    Section::new(title, &table, &left_out(MAX_EVENTS, all, "gravest or latest"))
}

fn outages(summary: &Summary<'_>) -> Option<Section> {
    let all = &summary.report.outages;
    let mut table = Table::new(["TIME", "HOST", "REASON"].map(|it| (it, Left)));
    for outage in top_ranked(&all.kept, MAX_EVENTS, |outage| outage.length()) {
        let host = cut(&outage.host.name, MAX_NAME).into();
        table.row([summary.period(outage.start, outage.end), host, outage.detail.to_string()]);
    }
    let note = left_out(MAX_EVENTS, all.kept.len() + all.left_out, "longest");
    Section::new("Hosts that gave no data", &table, &note)
}

fn dips(summary: &Summary<'_>) -> Option<Section> {
    let gpus = summary.listed_gpus();
    let all = Vec::from_iter(
        gpus.iter().flat_map(|gpu| gpu.dips.deepest.iter().map(move |it| (gpu, it))),
    );
    let mut table =
        Table::new([("TIME", Left), ("GPU", Left), ("BUSY BEFORE", Right), ("DOWN TO", Right)]);
    for (gpu, dip) in top_ranked(&all, MAX_DIPS, |(_, dip)| Reverse(dip.rank())) {
        let [before, lowest] =
            [dip.busy_before_percent, dip.busy_min_percent].map(|it| format!("{it}%"));
        table.row([summary.period(dip.start, dip.end), place_of(gpu), before, lowest]);
    }
    let count = gpus.iter().map(|gpu| gpu.dips.count as usize).sum();
    Section::new("Dips in the load", &table, &left_out(MAX_DIPS, count, "deepest"))
}

fn processes(summary: &Summary<'_>) -> Option<Section> {
    let gpus = summary.listed_gpus();
    let all =
        Vec::from_iter(gpus.iter().flat_map(|gpu| gpu.processes.iter().map(move |it| (gpu, it))));
    let figures = ["PID", "MEAN BUSY", "PEAK MEMORY", "SEEN"].map(|it| (it, Right));
    let names = [("GPU", Left), ("USER", Left)].into_iter();
    let mut table = Table::new(names.chain(figures).chain([("COMMAND", Left)]));
    let held = |seconds: f64, bytes: Option<f64>| (seconds.max(1.0) * bytes.unwrap_or(0.0)) as u128;
    for (gpu, process) in top_ranked(&all, MAX_PROCESSES, |(_, it)| {
        held(it.seconds, it.memory_bytes.spread.mean.get())
    }) {
        let [_, busy, _] = summary.min_mean_and_peak(Unit::Percent, &process.busy_percent);
        let [.., memory] = summary.min_mean_and_peak(Unit::Bytes, &process.memory_bytes);
        let user = cut(process.user.as_deref().unwrap_or(DASH), MAX_NAME).into();
        let (pid, seen) = (process.pid.to_string(), span(process.seconds));
        table.row([place_of(gpu), user, pid, busy, memory, seen, command(process, MAX_COMMAND)]);
    }
    let count = all.len() + gpus.iter().map(|gpu| gpu.processes_left_out).sum::<usize>();
    Section::new("Processes", &table, &left_out(MAX_PROCESSES, count, "largest"))
}
