//! Lays a report or a comparison out as one page, which has no script and loads nothing.
//!
//! This file gathers what the page says, with the `tables` and the `plot` of charts over the time
//! `axis`. Every value is plain text or a number, and `page.html` escapes it.

mod axis;
mod plot;
mod tables;

use askama::Template;
use jiff::tz::TimeZone;

use self::plot::{Plot, Run};
use self::tables::Section;
use super::text::{Summary, accounts, amount, comparison, gaps, headline, places};
use super::verdicts::{VerdictShare, VerdictTimes};
use super::{Figures, Report};
use crate::presentation::DEMO_LABEL;
use crate::presentation::text::cut;
use crate::snapshot::lists::named_hosts;
use crate::snapshot::units::{Units, span};
use crate::snapshot::{Text, Unit};

const MAX_COMMAND: usize = 1000;

#[derive(Default, Template)]
#[template(path = "page.html")]
struct Page {
    title: String,
    /// Whether the page is about a run that failed.
    is_bad: bool,
    /// What to know first, and then the commands, each under its run's name.
    notes: Vec<String>,
    commands: Vec<(Text, String)>,
    /// The time that the figures cover, and what they leave out.
    caveats: Vec<String>,
    /// The main figures, each after its label.
    tiles: Vec<(&'static str, String)>,
    /// The table that was asked for, with `--by` or `--compare`.
    answer: Option<Section>,
    plot: Option<Plot>,
    times: Vec<(Text, Vec<VerdictShare>)>,
    /// Whether the `times` are sums over several GPUs.
    is_time_of_gpus: bool,
    code: Vec<(String, Vec<String>)>,
    sections: Vec<Section>,
}

impl Page {
    fn has_times(&self) -> bool {
        self.times.iter().any(|(_, shares)| !shares.is_empty())
    }
}

pub fn of_report(summary: &Summary<'_>) -> askama::Result<String> {
    let (report, gpus) = (summary.report, summary.listed_gpus());
    let mut hosts = Vec::from_iter(gpus.iter().map(|gpu| gpu.host.name.clone()));
    hosts.sort();
    hosts.dedup();
    let verdicts = VerdictTimes::from_iter(gpus.iter().map(|gpu| &gpu.verdict_seconds));
    let mut page = Page {
        title: format!("GPUs of {}", cut(&named_hosts(&hosts), 200)),
        caveats: [summary.time_covered()].into_iter().chain(caveats(report)).collect(),
        tiles: tiles(report, summary.units),
        answer: summary.only_groups.then(|| tables::groups(summary)).flatten(),
        is_time_of_gpus: gpus.len() > 1 && report.total.is_none(),
        plot: Plot::of(&[Run { name: Text::default(), summary, gpus }]),
        times: vec![(Text::default(), verdicts.shares())],
        sections: tables::of_report(summary),
        ..Page::default()
    };
    if let Some(outcome) = &report.outcome {
        (page.title, page.is_bad) = (headline(outcome), outcome.has_failed());
        page.notes.extend(outcome.note.as_deref().map(String::from));
        page.commands.push((Text::default(), cut(&outcome.command, MAX_COMMAND).into()));
    }
    if let Some(total) = &report.total {
        page.times = vec![(Text::default(), total.verdict_seconds.shares())];
        page.code = places::sections(&total.places);
    }
    page.render()
}

pub fn of_comparison(
    runs: &[Figures; 2],
    reports: [&Report; 2],
    units: Units,
) -> askama::Result<String> {
    let summaries = reports.map(|report| Summary {
        report,
        units,
        zone: TimeZone::system(),
        only_groups: false,
    });
    let both = || runs.iter().zip(&summaries);
    let is_bad = runs.iter().any(Figures::was_cut_short);
    let warnings = runs.iter().flat_map(|run| comparison::warning(run, units));
    let command =
        |run: &Figures| Some((run.name.clone(), cut(run.command.as_ref()?, MAX_COMMAND).into()));
    let caveats_of = |(run, summary): (&Figures, &Summary<'_>)| {
        let lines = [summary.time_covered()].into_iter().chain(caveats(summary.report));
        Vec::from_iter(lines.map(|line| format!("{}: {line}", run.name)))
    };
    let plotted = both().map(|(run, summary)| Run {
        name: run.name.clone(),
        summary,
        gpus: summary.report.gpus_of_run(),
    });
    let figures = Section::new("Figures", &comparison::table(runs, units), "");
    let events = both()
        .flat_map(|(run, summary)| tables::events(summary, &format!("Events of {}", run.name)));
    let page = Page {
        title: format!("{} and {}", runs[0].name, runs[1].name),
        is_bad,
        notes: warnings.chain(is_bad.then(|| comparison::NOT_COMPARED.into())).collect(),
        commands: runs.iter().filter_map(command).collect(),
        caveats: both().flat_map(caveats_of).collect(),
        plot: Plot::of(&Vec::from_iter(plotted)),
        times: runs.iter().map(|run| (run.name.clone(), run.verdict_seconds.shares())).collect(),
        answer: figures,
        is_time_of_gpus: runs.iter().any(|run| run.gpus > 1),
        sections: events.collect(),
        ..Page::default()
    };
    page.render()
}

fn caveats(report: &Report) -> impl Iterator<Item = String> {
    report.demo.then(|| DEMO_LABEL.into()).into_iter().chain(gaps::lines(report))
}

fn tiles(report: &Report, units: Units) -> Vec<(&'static str, String)> {
    let (held, figures) = (report.accounts.totals.held, Figures::of(Text::default(), report));
    let share = |hours| Some(accounts::share(hours, held.gpu_hours())).filter(|it| !it.is_empty());
    let size = |bytes: u64| units.format(Unit::Bytes, bytes as f64);
    let of_command = report.outcome.as_ref().and_then(|it| it.ending.peak_host_memory_bytes);
    let tiles = [
        ("GPU-hours held", Some(amount(held.gpu_hours()))),
        ("of them idle", share(held.idle_gpu_hours())),
        ("of them stalled", share(held.stalled_gpu_hours())),
        ("energy while held", held.energy_watt_hours().map(|it| accounts::energy(Some(it)))),
        ("peak memory of a GPU", figures.peak_memory_bytes.map(size)),
        ("peak host memory", of_command.map(size)),
    ];
    tiles.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
}
