//! `gputop report`.

mod progress;

use std::path::PathBuf;
use std::slice;

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use serde::Serialize;

use self::progress::Progress;
use super::{Context, Exit, UsageError, emit, emit_json, recordings, warn};
use crate::cli::ReportArgs;
use crate::model::Text;
use crate::model::coverage::keep_fullest;
use crate::model::filter::Unmatched;
use crate::model::host_names::HostNames;
use crate::model::report::{Accounts, By, Figures, Group, Report, Totals};
use crate::model::wire::{self, Depth};
use crate::output::report::{Summary, accounts, comparison, gaps};

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    totals: Option<Totals>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<By>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<&'a Group>>,
}

/// As JSON or as text, whichever the flags ask for.
pub fn render(context: &Context, report: &Report, by: Option<By>) -> Result<String> {
    let accounts = report.accounts.as_ref();
    if context.cli.output.json {
        let (totals, groups) =
            (accounts.map(|it| it.totals), by.and(accounts).map(Accounts::groups));
        return Ok(wire::document("report", &Document { report, totals, by, groups })?);
    }
    let (units, zone) = (context.units(), TimeZone::system());
    Ok(context.legible(Summary { report, units, zone, only_groups: by.is_some() }))
}

pub fn run(context: &Context, args: &ReportArgs) -> Result<Exit> {
    let wants_csv = context.cli.output.csv;
    let no_csv = "--csv needs --by user or --by job; `gputop replay --csv FILE` gives every sample";
    ensure!(!wants_csv || args.by.is_some(), UsageError(no_csv.into()));
    if args.compare {
        return compare(context, args);
    }
    let report = read(context, args, &recordings::files(context, &args.recordings)?)?;
    match report.accounts.as_ref().filter(|_| wants_csv) {
        Some(all) => {
            gaps::lines(&report).for_each(warn);
            emit(&accounts::csv(all)?)
        }
        None => emit(render(context, &report, args.by)?.as_bytes()),
    }
}

fn compare(context: &Context, args: &ReportArgs) -> Result<Exit> {
    #[derive(Serialize)]
    struct Comparison {
        runs: [Figures; 2],
    }
    let [a, b] = &args.recordings.files[..] else {
        return Err(UsageError("--compare takes two recordings, or two folders".into()).into());
    };
    let figures = |file: &PathBuf| -> Result<Figures> {
        let report = read(context, args, slice::from_ref(file))?;
        ensure!(
            !context.filter.narrows_processes() || report.gpus.iter().any(|gpu| gpu.was_held),
            "no process in {} that held a GPU matches --user or --pid",
            file.display()
        );
        gaps::lines(&report).for_each(|line| warn(format_args!("{}: {line}", file.display())));
        Ok(Figures::of(Text::new(&file.to_string_lossy()), &report))
    };
    let runs = [figures(a)?, figures(b)?];
    match context.cli.output.json {
        true => emit_json("comparison", &Comparison { runs }),
        false => context.print(comparison::text(&runs, context.units())),
    }
}

fn read(context: &Context, args: &ReportArgs, files: &[PathBuf]) -> Result<Report> {
    let mut archive = recordings::open(files, &args.recordings, Depth::Outline)?.keeping_copies();
    let mut report = Report::with_accounts(args.by.unwrap_or_default());
    report.asked_for = recordings::asked_for(&args.recordings, &archive);
    let mut hosts = HostNames::default();
    let (mut progress, mut unmatched) = (Progress::new(), Unmatched::of(&context.filter));
    loop {
        let next = archive.read();
        for warning in archive.take_warnings() {
            progress.wipe();
            warn(warning);
        }
        let Some(mut snapshot) = next? else { break };
        unmatched.see(&snapshot);
        hosts.unify(&mut snapshot);
        if keep_fullest(&mut snapshot, archive.next_of_others(), &mut hosts) {
            report.add_filtered(snapshot, &context.filter);
        }
        progress.show(|| archive.progress());
    }
    progress.wipe();
    unmatched.message().filter(|_| report.samples > 0).into_iter().for_each(warn);
    ensure!(!report.gpus.is_empty(), recordings::nothing_in(files, &archive, report.samples > 0));
    Ok(report)
}
