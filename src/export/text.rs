//! Lays out a snapshot for people to read: a heading, tables, and then remarks.

mod remarks;
mod tables;

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::llm::{server_hint, summaries};
use crate::presentation::DEMO_LABEL;
use crate::presentation::text::{cut, wrap};
use crate::snapshot::lists::ranges;
use crate::snapshot::text::join;
use crate::snapshot::units::Units;
use crate::snapshot::{Process, Snapshot};

pub struct Readable<'a> {
    pub snapshot: &'a Snapshot,
    pub units: Units,
    /// The terminal's width, or `None` if stdout is no terminal, in which case nothing is cut.
    pub width: Option<u16>,
    /// The time to show in the heading, for a snapshot from a recording.
    pub time: Option<String>,
}

impl fmt::Display for Readable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (snapshot, name) = (self.snapshot, &self.snapshot.host.name);
        let opening = join(self.time.iter().cloned().chain([name.to_string()]), "   ");
        if let Some(why) = &snapshot.host.unreachable {
            return self.sentence(f, &format!("{opening}: {why}"));
        }
        let label = snapshot.demo.then(|| DEMO_LABEL.to_owned());
        let heading = [opening].into_iter().chain(label).chain(snapshot.versions());
        self.heading(f, heading.chain(snapshot.host.load(self.units)))?;
        let tables = tables::all(snapshot, self.units, self.width);
        for table in tables.iter().filter(|table| !table.is_empty()) {
            write!(f, "\n{table}")?;
        }
        for job in snapshot.jobs.iter().filter(|job| snapshot.stands_for(job)) {
            let verdict = job.verdict.value().filter(|verdict| verdict.lagging);
            let traffic =
                job.span.as_ref().and_then(|span| span.network.as_ref()?.phrase(self.units));
            for remark in verdict.map(|it| it.explanation(self.units)).into_iter().chain(traffic) {
                self.sentence(f, &format!("Job {}: {remark}", job.pid))?;
            }
        }
        if let Some(line) = snapshot.queue_line() {
            writeln!(f)?;
            self.sentence(f, &line)?;
        }
        self.servers(f)?;
        for remarks_on in [remarks::video_on, remarks::advice_on, remarks::notes_on] {
            let remarks = remarks::grouped(&snapshot.gpus, remarks_on);
            if !remarks.is_empty() {
                writeln!(f)?;
            }
            for (remark, gpus) in remarks {
                self.sentence(f, &format!("GPU {}: {remark}", ranges(&gpus)))?;
            }
        }
        Ok(())
    }
}

impl Readable<'_> {
    fn heading(
        &self,
        f: &mut fmt::Formatter<'_>,
        parts: impl Iterator<Item = String>,
    ) -> fmt::Result {
        let (width, mut lines) = (self.width.map_or(usize::MAX, usize::from), Vec::<String>::new());
        for part in parts {
            match lines.last_mut().filter(|line| line.width() + 3 + part.width() <= width) {
                Some(line) => line.extend(["   ", &part]),
                None => lines.push(part),
            }
        }
        lines.iter().try_for_each(|line| writeln!(f, "{}", cut(line, width)))
    }

    fn sentence(&self, f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
        let lines = wrap(text, self.width.map_or(u16::MAX, |width| width.saturating_sub(2)));
        writeln!(f, "{}", join(lines.iter().map(|line| line.trim_end()), "\n  "))
    }

    fn servers(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |(process, summary): (&Process, String)| {
            let inference = process.inference.as_ref()?;
            Some(format!("{} {}, {summary}", inference.engine.title(), inference.server_pid))
        };
        let summaries = summaries(self.snapshot.processes(), self.units);
        let unasked = self.snapshot.unasked_server().filter(|_| self.time.is_none());
        let hint = unasked.map(|kind| server_hint(kind, "--servers"));
        let lines: Vec<String> = summaries.into_iter().filter_map(line).chain(hint).collect();
        if !lines.is_empty() {
            writeln!(f)?;
        }
        lines.iter().try_for_each(|line| self.sentence(f, line))
    }
}
