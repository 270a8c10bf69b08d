//! The page that shows where a job is in its code, as `gputop why` does.

use std::slice;

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::process_page;
use super::sheet::Sheet;
use crate::presentation::code::{self, Detail, Kind};
use crate::snapshot::fix::shell_word;
use crate::snapshot::lists::host_ranges;
use crate::snapshot::{Job, Snapshot};
use crate::ui::rows::Row;
use crate::ui::state::State;
use crate::ui::status::Level;
use crate::ui::view::View;

pub fn draw(view: &mut View<'_>, area: Rect) {
    let (state, theme) = (view.state, view.theme);
    let Some((snapshot, job)) = state.shown_job() else {
        return view.line(" The job has left the GPU. Esc goes back.", area);
    };
    let mut sheet = Sheet::new(view, area, 0, 1);
    sheet.heading(&code::title(job, snapshot));
    let level = job.verdict.value().map_or(Level::Quiet, |it| Level::of_verdict(it.kind));
    let detail = if state.whole_stacks { Detail::Full } else { Detail::Brief };
    for line in code::of_job(job, snapshot.traffic_of(job), view.units, detail) {
        let style = match line.kind {
            Kind::Verdict => level.style(&theme),
            Kind::Blame => theme.warning,
            Kind::Note => theme.muted,
            Kind::Advice => theme.strong,
            Kind::Sentence | Kind::Row => Style::new(),
        };
        line.rows(sheet.width()).into_iter().for_each(|row| sheet.line(Span::styled(row, style)));
    }
    if job.stacks.is_none() {
        sheet.text(&why_none(state, snapshot, job), theme.muted);
    }
    let rows = state.unfiltered_rows();
    let is_shown = |row: &&Row<'_>| matches!(row, Row::Job(row) if std::ptr::eq(row.job, job));
    if let Some(row @ Row::Job(job_row)) = rows.iter().find(is_shown) {
        sheet.bands = process_page::history(view, row.series(), job_row.host);
    }
    sheet.draw(view);
}

fn why_none(state: &State, snapshot: &Snapshot, job: &Job) -> String {
    if state.playback.is_some() {
        "No stacks were recorded at this time.".into()
    } else if let Some(id) = job.slurm_id().filter(|_| state.look.is_in_slurm_job) {
        let number = job.slurm_job.map_or(shell_word(id), |number| number.to_string());
        format!("For its stacks, run `gputop why --job {number}`.")
    } else if state.look.remote {
        let hosts =
            if job.span.is_some() { &job.hosts } else { slice::from_ref(&snapshot.host.name) };
        let hosts = shell_word(&host_ranges(hosts));
        format!(
            "For its stacks, run `gputop why --ssh {hosts} --job {}`.",
            job.slurm_job.unwrap_or(job.pid)
        )
    } else if state.frozen.is_some() {
        "The view is paused. Space lets the stacks be read.".into()
    } else {
        "Reading its stacks…".into()
    }
}
