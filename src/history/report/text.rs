//! Lays a report out as text.

pub mod accounts;
pub mod comparison;
pub mod gaps;
pub mod places;

use std::cmp::Reverse;
use std::fmt;
use std::ops::Range;

use jiff::tz::TimeZone;

use super::dips::{Dip, Dips};
use super::process::{InferenceReport, ProcessReport};
use super::verdicts::VerdictTimes;
use super::{GpuReport, Outages, Report, Statistics, Total};
use crate::history::tally::events::{Event, Events};
use crate::presentation::DEMO_LABEL;
use crate::presentation::columns::DASH;
use crate::presentation::table::Align::{Left, Right};
use crate::presentation::table::Table;
use crate::presentation::text::{cut, spark};
use crate::snapshot::ending::Outcome;
use crate::snapshot::lists::ranges;
use crate::snapshot::moment::Moment;
use crate::snapshot::text::join;
use crate::snapshot::units::{Units, span};
use crate::snapshot::{GpuState, Unit};

const MAX_PROCESSES: usize = 20;
const MAX_EVENTS: usize = 12;
/// With more GPUs than this, each lists fewer events and processes, to keep the report short.
const FEW_GPUS: usize = 2;
const MAX_OF_MANY: usize = 3;
const MAX_DIPS: usize = 3;
const MAX_COMMAND: usize = 80;
const GPU_SPARKS: usize = 24;
const PROCESS_SPARKS: usize = 8;
const PERCENT_SCALE: Range<f64> = 0.0..100.0;
const CELSIUS_SCALE: Range<f64> = 30.0..95.0;

pub struct Summary<'a> {
    pub report: &'a Report,
    pub units: Units,
    pub zone: TimeZone,
    /// Whether to show only the table of users or jobs, and leave the GPUs out.
    pub only_groups: bool,
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { outcome, outages, total, accounts, .. } = self.report;
        if let Some(outcome) = outcome {
            writeln!(f, "{}: {}", headline(outcome), cut(&outcome.command, 2 * MAX_COMMAND))?;
            outcome.note.iter().try_for_each(|note| writeln!(f, "{note}"))?;
            writeln!(f)?;
        }
        let label = if self.report.demo { DEMO_LABEL } else { "" };
        writeln!(f, "{}", format!("{}   {label}", self.time_covered()).trim_end())?;
        gaps::lines(self.report).try_for_each(|line| writeln!(f, "{line}"))?;
        self.outages(f, outages)?;
        let listed = self.listed_gpus();
        let is_crowded = listed.len() > FEW_GPUS && total.is_none();
        let most = |usual| if is_crowded { MAX_OF_MANY } else { usual };
        for gpu in listed.iter().filter(|_| !self.only_groups) {
            writeln!(f, "\n{} GPU {}: {} ({})", gpu.host.name, gpu.index, gpu.name, gpu.id)?;
            write!(f, "{}", self.gauges(gpu))?;
            energy(f, gpu)?;
            unread(f, gpu)?;
            verdicts(f, &gpu.verdict_seconds)?;
            self.dips(f, &gpu.dips)?;
            self.events(f, &gpu.events, most(MAX_EVENTS))?;
            self.processes(f, gpu, most(MAX_PROCESSES))?;
        }
        match total {
            Some(total) => self.total(f, total),
            None => write!(f, "\n{}", accounts::text(accounts, self.only_groups, self.units)),
        }
    }
}

/// Returns a sentence such as "Failed with exit status 1 after 19s", without its full stop.
pub fn headline(outcome: &Outcome) -> String {
    let predicate = outcome.predicate();
    let mut letters = predicate.trim_start_matches("was ").chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

impl Summary<'_> {
    pub fn time_covered(&self) -> String {
        let Report { start: Some(start), end: Some(end), samples, .. } = self.report else {
            return "No samples.".into();
        };
        format!(
            "{} to {}, {}, {samples} {}",
            start.0.to_zoned_datetime(self.zone.clone()).strftime("%F %T %Z"),
            self.clock(*end),
            span(end.seconds_since(*start)),
            if *samples == 1 { "sample" } else { "samples" },
        )
    }

    /// A filter on processes leaves out the GPUs that they never used.
    pub fn listed_gpus(&self) -> Vec<&GpuReport> {
        self.report.gpus.iter().filter(|it| !it.is_filtered || !it.processes.is_empty()).collect()
    }

    /// Returns an event's detail, with any sign that its job ran out of memory.
    pub fn detail(&self, event: &Event) -> String {
        let clause = event.ending.and_then(|ending| ending.clause(self.units));
        join([event.detail.to_string()].into_iter().chain(clause), ", ")
    }

    /// Formats a time of day, with its date unless the whole report lies in one day.
    pub fn clock(&self, moment: Moment) -> String {
        let day = |moment: Moment| self.zone.to_datetime(moment.0).date();
        let one_day = self.report.start.map(day) == self.report.end.map(day);
        let format = if one_day { "%T" } else { "%m-%d %T" };
        self.zone.to_datetime(moment.0).strftime(format).to_string()
    }

    /// Formats a period as its start and its length, or as its start alone if it has no length.
    pub fn period(&self, start: Moment, end: Moment) -> String {
        match end.seconds_since(start) {
            seconds if seconds > 0.0 => format!("{} for {}", self.clock(start), span(seconds)),
            _ => self.clock(start),
        }
    }

    pub fn min_mean_and_peak(&self, unit: Unit, statistics: &Statistics) -> [String; 3] {
        let bound = self.units.lower_bound_mark(statistics.spread.partial);
        let figure = |value| format!("{bound}{}", self.units.format(unit, value));
        [statistics.spread.lowest(), statistics.spread.mean.get(), statistics.spread.highest()]
            .map(|value| value.map_or(DASH.into(), figure))
    }

    fn peak_time(&self, statistics: &Statistics) -> String {
        statistics.spread.peak.map(|(_, moment)| self.clock(moment)).unwrap_or_default()
    }

    fn outages(&self, f: &mut fmt::Formatter<'_>, outages: &Outages) -> fmt::Result {
        let mut shown = top_ranked(&outages.kept, MAX_EVENTS, |outage| outage.length());
        shown.sort_by_key(|outage| outage.start);
        for outage in &shown {
            let period = self.period(outage.start, outage.end);
            writeln!(f, "{} gave no data at {period}: {}", outage.host.name, outage.detail)?;
        }
        more(f, "outages", outages.kept.len() - shown.len(), outages.left_out)
    }

    fn total(&self, f: &mut fmt::Formatter<'_>, total: &Total) -> fmt::Result {
        if total.gpus_held.is_empty() {
            return Ok(());
        }
        writeln!(f, "\nThe job in all")?;
        for (label, gpus) in [("held", &total.gpus_held), ("unused", &total.gpus_unused)] {
            if !gpus.is_empty() {
                writeln!(f, "  {label:<12} GPU {}", ranges(gpus))?;
            }
        }
        writeln!(f, "  GPU-hours    {}", amount(total.gpu_hours))?;
        if let Some(watt_hours) = total.energy_watt_hours {
            writeln!(f, "  energy       {} Wh for those GPUs", amount(watt_hours))?;
        }
        let peaks =
            [(total.peak_memory_bytes, "its GPUs"), (total.peak_host_memory_bytes, "the host")];
        let peak = |(bytes, place): (Option<u64>, &str)| {
            Some(format!("{} on {place}", self.units.format(Unit::Bytes, bytes? as f64)))
        };
        match &*join(peaks.into_iter().filter_map(peak), ", ") {
            "" => {}
            peaks => writeln!(f, "  peak memory  {peaks}")?,
        }
        verdicts(f, &total.verdict_seconds)?;
        total.advice.iter().try_for_each(|advice| writeln!(f, "  advice       {advice}"))?;
        places::write(f, &total.places)
    }

    fn gauges(&self, gpu: &GpuReport) -> Table {
        self.spreads([
            ("busy", Unit::Percent, &gpu.busy_percent),
            ("memory", Unit::Bytes, &gpu.memory_used_bytes),
            ("power", Unit::Watts, &gpu.power_watts),
            ("temperature", Unit::Celsius, &gpu.temperature_celsius),
        ])
    }

    fn inference(&self, inference: &InferenceReport) -> Table {
        let rows = [
            ("  tokens/s", Unit::Count, &inference.tokens_per_second),
            ("  ceiling", Unit::Count, &inference.ceiling_tokens_per_second),
            ("  of ceiling", Unit::Percent, &inference.ceiling_percent),
            ("  running", Unit::Count, &inference.requests_running),
            ("  waiting", Unit::Count, &inference.requests_waiting),
            ("  cache", Unit::Percent, &inference.cache_percent),
            ("  on the CPU", Unit::Bytes, &inference.spilled_bytes),
        ];
        self.spreads(rows.into_iter().filter(|(.., statistics)| statistics.spread.peak.is_some()))
    }

    fn spreads<'s>(
        &self,
        rows: impl IntoIterator<Item = (&'s str, Unit, &'s Statistics)>,
    ) -> Table {
        let mut table = Table::new([
            ("", Left),
            ("MIN", Right),
            ("MEAN", Right),
            ("PEAK", Right),
            ("AT", Left),
            ("", Left),
        ]);
        for (label, unit, statistics) in rows {
            let [min, mean, peak] = self.min_mean_and_peak(unit, statistics);
            table.row([
                format!("  {label}"),
                min,
                mean,
                peak,
                self.peak_time(statistics),
                sparkline(statistics, unit, GPU_SPARKS),
            ]);
        }
        table
    }

    fn dips(&self, f: &mut fmt::Formatter<'_>, dips: &Dips) -> fmt::Result {
        let told = |dip: &Dip| {
            format!("to {}% at {}", dip.busy_min_percent, self.period(dip.start, dip.end))
        };
        let more = dips.count.saturating_sub(MAX_DIPS as u64);
        let more = (more > 0).then(|| format!("and {more} more"));
        match &*join(dips.deepest.iter().take(MAX_DIPS).map(told).chain(more), ", ") {
            "" => Ok(()),
            told => writeln!(f, "  dips         {told}"),
        }
    }

    fn events(&self, f: &mut fmt::Formatter<'_>, events: &Events, most: usize) -> fmt::Result {
        let (of_jobs, others): (Vec<&Event>, Vec<&Event>) =
            events.kept.iter().partition(|event| event.kind.is_of_a_job());
        let mut shown = top_ranked(&others, most, |event| event.importance());
        // A few out of a long report's many jobs would say nothing, unless they ran out of memory.
        let is_told = |event: &&&Event| of_jobs.len() <= most || event.has_a_telling_end();
        shown.extend(of_jobs.iter().rev().filter(is_told).take(most));
        shown.sort_by_key(|event| (event.start, event.kind));
        for event in &shown {
            let period = self.period(event.start, event.end);
            writeln!(f, "  {:<12} {period}: {}", event.kind, self.detail(event))?;
        }
        more(f, "events", events.kept.len() - shown.len(), events.left_out)
    }

    fn processes(&self, f: &mut fmt::Formatter<'_>, gpu: &GpuReport, most: usize) -> fmt::Result {
        let mut table = Table::new([
            ("      PID", Right),
            ("USER", Left),
            ("MEAN", Right),
            ("PEAK", Right),
            ("", Left),
            ("PEAK MEM", Right),
            ("AT", Left),
            ("SEEN", Right),
            ("COMMAND", Left),
        ]);
        let shown = top_ranked(&gpu.processes, most, |process| {
            process.memory_bytes.spread.highest().map(|bytes| bytes as u64)
        });
        for process in &shown {
            let [_, mean, peak] = self.min_mean_and_peak(Unit::Percent, &process.busy_percent);
            let [.., peak_memory] = self.min_mean_and_peak(Unit::Bytes, &process.memory_bytes);
            table.row([
                process.pid.to_string(),
                process.user.as_deref().unwrap_or(DASH).into(),
                mean,
                peak,
                sparkline(&process.busy_percent, Unit::Percent, PROCESS_SPARKS),
                peak_memory,
                self.peak_time(&process.memory_bytes),
                span(process.seconds),
                command(process, MAX_COMMAND),
            ]);
        }
        write!(f, "{table}")?;
        for (pid, inference) in shown.iter().filter_map(|it| Some((it.pid, it.inference.as_ref()?)))
        {
            let model = inference.model.as_deref().unwrap_or(DASH);
            writeln!(
                f,
                "  {} in PID {pid}: {}",
                inference.engine.title(),
                cut(model, MAX_COMMAND)
            )?;
            write!(f, "{}", self.inference(inference))?;
        }
        more(f, "processes", gpu.processes.len() - shown.len(), gpu.processes_left_out)
    }
}

/// Returns a process's command. Of one that is too long, the arguments that tell it from similar
/// commands are kept.
pub fn command(process: &ProcessReport, width: usize) -> String {
    let whole = process.command.as_deref().unwrap_or(DASH);
    match process
        .launch
        .as_ref()
        .zip(process.arguments.as_ref())
        .filter(|_| cut(whole, width) != whole)
    {
        Some((launch, arguments)) => {
            cut(&format!("{} … {arguments}", launch.program), width).into()
        }
        None => cut(whole, width).into(),
    }
}

fn sparkline(statistics: &Statistics, unit: Unit, width: usize) -> String {
    let Range { start, end } = match unit {
        Unit::Percent => PERCENT_SCALE,
        Unit::Celsius => CELSIUS_SCALE,
        _ => 0.0..statistics.spread.highest().unwrap_or(0.0).max(1.0),
    };
    let block = |value: f64| spark((value - start) / (end - start));
    statistics.trend(width).map(|point| point.map_or(' ', block)).collect()
}

pub fn amount(value: f64) -> String {
    format!("{value:.0$}", if value < 10.0 { 3 } else { 1 })
}

fn energy(f: &mut fmt::Formatter<'_>, gpu: &GpuReport) -> fmt::Result {
    let Some(watt_hours) = gpu.energy_watt_hours else { return Ok(()) };
    let whose = if gpu.is_filtered { "is these processes' share" } else { "for the whole GPU" };
    write!(f, "  energy       {} Wh {whose}", amount(watt_hours))?;
    if gpu.energy_seconds < gpu.seconds {
        write!(f, ", in the {} that its power was known", span(gpu.energy_seconds))?;
    }
    writeln!(f)
}

fn unread(f: &mut fmt::Formatter<'_>, gpu: &GpuReport) -> fmt::Result {
    let active: &str = GpuState::Active.into();
    let others = gpu.state_seconds.iter().filter(|(state, _)| **state != active);
    match &*join(others.map(|(state, seconds)| format!("{state} {}", span(*seconds))), ", ") {
        "" => Ok(()),
        spells => writeln!(f, "  not read     {spells}; the means leave that time out"),
    }
}

fn verdicts(f: &mut fmt::Formatter<'_>, times: &VerdictTimes) -> fmt::Result {
    let shares = times.shares().into_iter();
    match &*join(
        shares.map(|it| format!("{} {} ({:.0}%)", it.word, span(it.seconds), it.percent)),
        ", ",
    ) {
        "" => Ok(()),
        spells => writeln!(f, "  verdicts     {spells}"),
    }
}

/// Returns the `most` items of highest rank, the highest first.
pub fn top_ranked<T, R: Ord>(items: &[T], most: usize, rank: impl Fn(&T) -> R) -> Vec<&T> {
    let mut chosen: Vec<&T> = items.iter().collect();
    chosen.sort_by_key(|item| Reverse(rank(item)));
    chosen.truncate(most);
    chosen
}

fn more(f: &mut fmt::Formatter<'_>, what: &str, unshown: usize, left_out: usize) -> fmt::Result {
    let count = unshown + left_out;
    match (unshown, left_out) {
        (0, 0) => Ok(()),
        (_, 0) => writeln!(f, "  {what} not shown: {count}, which --json lists"),
        _ => writeln!(f, "  {what} not shown: {count}, of which --json lists {unshown}"),
    }
}
