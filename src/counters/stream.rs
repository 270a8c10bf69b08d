//! Samples the counters at each interval, and prints them.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::CountersArgs;
use super::table::{Row, Sample};
use crate::backends::Demand;
use crate::command::{Context, Exit, Feed, emit_json};
use crate::snapshot::counters::{Catalogue, Resolved, Sampled};
use crate::snapshot::{Gpu, Text};

/// Samples the counters that only CUPTI gives, and returns them by GPU id.
type CuptiSampler<'a> = &'a mut dyn FnMut(&[Gpu]) -> BTreeMap<Text, Sampled>;

/// Shows the `named` counters or, if there are none, all that each GPU gives.
pub fn run(
    context: &Context,
    args: &CountersArgs,
    catalogue: &Catalogue,
    named: &[Resolved<'_>],
    cupti: CuptiSampler<'_>,
) -> Result<Exit> {
    let demand = Demand { detail: true, ..Demand::gauges(context.interval()) };
    let mut feed = Feed::open(context, demand, args.count.get())?;
    if args.count.get() != Some(1) {
        feed.stop_on_signals()?;
    }
    let mut printer = Printer { context, json: args.json, notes: HashMap::new() };
    while let Some(snapshots) = feed.next() {
        feed.require_gpus_at_first(context, &snapshots)?;
        for snapshot in &snapshots {
            let mut sampled = cupti(&snapshot.gpus);
            let mut rows = Vec::new();
            for gpu in &snapshot.gpus {
                let sampled = sampled.remove(&gpu.id).unwrap_or_default();
                let shown = if named.is_empty() { &given(catalogue, gpu, &sampled) } else { named };
                rows.push(Row::new(gpu, shown, sampled));
            }
            printer.print(&snapshot.host.name, &Sample::new(snapshot, rows))?;
        }
    }
    Ok(feed.finish())
}

/// The counters that the GPU's driver offers, and then those that CUPTI has sampled.
fn given<'a>(catalogue: &'a Catalogue, gpu: &'a Gpu, sampled: &Sampled) -> Vec<Resolved<'a>> {
    let free = catalogue.offered_by(gpu).map(|(name, ..)| name);
    let free = free.filter(|&name| !sampled.counters.contains_key(name));
    free.chain(sampled.counters.keys()).filter_map(|name| catalogue.resolve(name).ok()).collect()
}

struct Printer<'a> {
    context: &'a Context,
    json: bool,
    /// The notes last printed for each host. Notes are printed again only when they change.
    notes: HashMap<Text, String>,
}

impl Printer<'_> {
    fn print(&mut self, host: &Text, sample: &Sample<'_>) -> Result<Exit> {
        if self.json {
            return emit_json("counters", sample);
        }
        let (gap, notes) = (if self.notes.is_empty() { "" } else { "\n" }, sample.notes());
        let said = self.notes.insert(host.clone(), notes.clone());
        let news = if said.as_ref() == Some(&notes) { "" } else { &notes };
        self.context.print(format_args!("{gap}{}{news}", sample.tables(self.context.units())))
    }
}
