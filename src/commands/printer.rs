//! Writes snapshots to stdout in the format that the flags name.

use std::collections::HashSet;

use anyhow::Result;

use super::{Context, Exit, emit, warn};
use crate::model::units::Units;
use crate::model::{Host, Snapshot, Text, wire};
use crate::output::table::Overflow;
use crate::output::text::Readable;
use crate::output::{brief, csv};

pub struct Printer<'a> {
    context: &'a Context,
    /// Whether the snapshots may be of other machines than this one.
    names_hosts: bool,
    first: bool,
    unreachable: HashSet<Text>,
}

impl<'a> Printer<'a> {
    pub fn new(context: &'a Context, names_hosts: bool) -> Self {
        Self { context, names_hosts, first: true, unreachable: HashSet::new() }
    }

    pub fn print(&mut self, mut snapshot: Snapshot) -> Result<Exit> {
        let (output, first) = (&self.context.cli.output, std::mem::take(&mut self.first));
        // Only the flags count here: a saved setting must not change what a script gets.
        let view = &self.context.cli.view;
        let units = Units { fahrenheit: view.fahrenheit, ascii: view.ascii, ..Units::default() };
        if output.json {
            let of_gpus = snapshot.gpus.iter_mut().map(|gpu| &mut gpu.verdict);
            let verdicts = of_gpus.chain(snapshot.jobs.iter_mut().map(|job| &mut job.verdict));
            for verdict in verdicts.filter_map(|verdict| verdict.value_mut()) {
                verdict.evidence = verdict.evidence_in(units).into();
            }
            emit(&wire::encode(snapshot)?)
        } else if output.csv {
            self.warn_of_outage(&snapshot.host);
            emit(&csv::encode(&snapshot, first)?)
        } else if let Some(template) = &output.format {
            self.warn_of_outage(&snapshot.host);
            emit(template.lines(&snapshot, units).as_bytes())
        } else if output.brief {
            self.warn_of_outage(&snapshot.host);
            let named = snapshot.demo || self.names_hosts;
            let lines = brief::lines(&snapshot, self.context.units(), named);
            self.context.print(lines.fit(self.context.width(), &[], Overflow::Cut))
        } else if snapshot.gpus.is_empty()
            && snapshot.host.unreachable.is_none()
            && !self.names_hosts
        {
            Ok(Exit::SUCCESS)
        } else {
            let (units, width) = (self.context.units(), self.context.width());
            let readable = Readable { snapshot: &snapshot, units, width, time: None };
            self.context.print(format_args!("{}{readable}", if first { "" } else { "\n" }))
        }
    }

    /// These formats have no line for a host that gives no data, so that is said once each time it begins.
    fn warn_of_outage(&mut self, host: &Host) {
        match &host.unreachable {
            Some(why) if self.unreachable.insert(host.name.clone()) => {
                warn(format_args!("{}: {why}", host.name));
            }
            Some(_) => {}
            None => drop(self.unreachable.remove(&host.name)),
        }
    }
}
