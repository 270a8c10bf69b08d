//! `gputop report`: reads recordings into a report, or compares two runs, and gives the result.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::slice;

use anyhow::{Context as _, Result, ensure};
use clap::{Args, ValueHint};
use serde::Serialize;

use super::output::{Form, page_units, render_report};
use super::text::{accounts, comparison, gaps};
use super::{By, Course, Figures, Report, html, reading};
use crate::command::flags::{Common, Flags, GpuFilter, ProcessFilter};
use crate::command::{Context, Exit, UsageError, emit, emit_json, warn};
use crate::history::recorder::PRIVATE_MODE;
use crate::history::selection::{self, RecordingArgs};
use crate::input::filter::{Filter, JobFilter};
use crate::input::values::{List, all, jobs};
use crate::snapshot::Text;
use crate::snapshot::text::join;

#[derive(Args)]
pub struct ReportArgs {
    #[command(flatten)]
    pub recordings: RecordingArgs,
    /// Give GPU-hours, wasted GPU-hours and energy for each of these
    #[arg(long, value_name = "GROUP", ignore_case = true)]
    pub by: Option<By>,
    /// Set two recordings side by side, or two jobs that --job names
    #[arg(long, conflicts_with = "by")]
    pub compare: bool,
    /// Print JSON
    #[arg(long, conflicts_with = "csv", help_heading = "Output")]
    pub json: bool,
    /// With --by, print CSV
    #[arg(long, help_heading = "Output")]
    pub csv: bool,
    /// Write one page with charts, which needs no other file; - is stdout
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, conflicts_with_all = ["json", "csv"])]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub gpus: GpuFilter,
    #[command(flatten)]
    pub processes: ProcessFilter,
    /// Only this job, by Slurm's number, or by its id or PID in gputop; two with --compare
    #[arg(long, value_name = "ID", value_parser = jobs, help_heading = "Filters")]
    pub job: Vec<List<String>>,
    #[command(flatten)]
    pub common: Common,
}

impl ReportArgs {
    pub fn flags(&self) -> Flags {
        Flags {
            gpus: self.gpus.clone(),
            processes: self.processes.clone(),
            common: self.common.clone(),
            ..Flags::default()
        }
    }

    fn form(&self) -> Form {
        match (&self.html, self.json) {
            (Some(_), _) => Form::Html,
            (None, true) => Form::Json,
            (None, false) => Form::Text,
        }
    }

    fn course(&self) -> Course {
        let is_a_table = self.compare || (self.by.is_some() && !self.json);
        if is_a_table && self.html.is_none() { Course::Hidden } else { self.form().course() }
    }
}

pub fn run_report(context: &Context, args: &ReportArgs) -> Result<Exit> {
    let no_csv = "--csv needs --by, as in --by user; `gputop replay --csv FILE` gives every sample";
    ensure!(!args.csv || args.by.is_some(), UsageError(no_csv.into()));
    args.html.as_deref().map(refuse_other_files).transpose()?;
    let (files, jobs) = (selection::files(context, &args.recordings)?, all(&args.job));
    if args.compare {
        return compare(context, args, &files, &jobs);
    }
    ensure!(jobs.len() <= 1, UsageError("--job takes one job, or two with --compare".into()));
    let report = read(context, args, &files, jobs.first(), args.by.unwrap_or_default())?;
    if args.csv {
        gaps::lines(&report).for_each(warn);
        return emit(&accounts::csv(&report.accounts)?);
    }
    deliver(args, &render_report(context, &report, args.by.is_some(), args.form())?)
}

/// `report --html a.gz b.gz` is easily typed for a page about both recordings. So a file is
/// replaced only if it is empty, or has a page's name or first character.
fn refuse_other_files(page: &Path) -> Result<()> {
    let mut first = [0];
    let is_other = page.is_file()
        && File::open(page).and_then(|mut file| file.read_exact(&mut first)).is_ok()
        && !matches!(first, [b'<'])
        && !Form::is_page(page);
    let advice = "--html takes the page to write, as in `gputop report day.gz --html day.html`";
    ensure!(
        !is_other && !page.is_dir(),
        UsageError(format!("{} is no page; {advice}", page.display()))
    );
    Ok(())
}

fn deliver(args: &ReportArgs, text: &str) -> Result<Exit> {
    let Some(path) = args.html.as_deref().filter(|&path| path != "-") else {
        return emit(text.as_bytes());
    };
    let file =
        File::options().write(true).create(true).truncate(true).mode(PRIVATE_MODE).open(path);
    let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display())).map(|()| Exit::SUCCESS)
}

fn compare(
    context: &Context,
    args: &ReportArgs,
    files: &[PathBuf],
    jobs: &[String],
) -> Result<Exit> {
    #[derive(Serialize)]
    struct Comparison {
        runs: [Figures; 2],
    }
    const USAGE: &str =
        "--compare takes two recordings or two folders, or two jobs as in --job 8812,8813";
    let of_file = |file: &PathBuf| {
        let report = read(context, args, slice::from_ref(file), jobs.first(), By::Job)?;
        ensure!(
            !context.filter.narrows_processes() || report.gpus.iter().any(|gpu| gpu.was_held),
            "no process in {} that held a GPU matches --user or --pid",
            file.display()
        );
        Ok((Text::new(&file.to_string_lossy()), report))
    };
    let of_job = |job: &String| {
        let report = read(context, args, files, Some(job), By::Job)?;
        let ids = Vec::from_iter(
            report.accounts.groups().into_iter().filter_map(|it| Some(&it.job.as_ref()?.id)),
        );
        ensure!(
            ids.len() <= 1,
            "{} jobs match {job}; give an id, such as {}",
            ids.len(),
            join(ids.iter().take(3), " or ")
        );
        Ok((Text::from(format!("job {job}")), report))
    };
    let reports = match (files, jobs) {
        (_, [a, b]) => [of_job(a)?, of_job(b)?],
        ([a, b], [] | [_]) => [of_file(a)?, of_file(b)?],
        _ => return Err(UsageError(USAGE.into()).into()),
    };
    for (name, report) in &reports {
        gaps::lines(report).for_each(|line| warn(format_args!("{name}: {line}")));
    }
    let runs = reports.each_ref().map(|(name, report)| Figures::of(name.clone(), report));
    match args.form() {
        Form::Text => context.print(comparison::text(&runs, context.units())),
        Form::Json => emit_json("comparison", &Comparison { runs }),
        Form::Html => {
            let reports = reports.each_ref().map(|(_, report)| report);
            deliver(args, &html::of_comparison(&runs, reports, page_units(context))?)
        }
    }
}

fn read(
    context: &Context,
    args: &ReportArgs,
    files: &[PathBuf],
    job: Option<&String>,
    by: By,
) -> Result<Report> {
    let mut archive = selection::open(files, &args.recordings)?;
    let filter = Filter { job: job.cloned().map(JobFilter::Named), ..context.filter.clone() };
    let mut reading = reading::read(&mut archive, &filter, by, args.course())?;
    // A job has a time of its own, within the time that was asked for.
    if job.is_none() {
        reading.report.asked_for = selection::asked_for(&args.recordings, &archive);
    }
    reading
        .sieve
        .unmatched
        .message()
        .filter(|_| reading.sieve.has_samples)
        .into_iter()
        .for_each(warn);
    ensure!(
        !reading.report.gpus.is_empty(),
        selection::nothing_in(files, &archive, reading.sieve.has_samples)
    );
    Ok(reading.report)
}
