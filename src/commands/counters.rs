//! `gputop counters`.

#[cfg(feature = "cupti")]
mod cupti;
mod list;

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::feed::Feed;
use super::{Context, Exit, UsageError, emit_json};
use crate::backends::Demand;
use crate::cli::CountersArgs;
use crate::model::counters::{Catalogue, Resolved, Sampled};
use crate::model::{Gpu, Text};
use crate::output::counters::{Row, Sample};

/// Gives the counters that are not free, by the id of the GPU.
type CuptiSampler<'a> = &'a mut dyn FnMut(&[Gpu]) -> BTreeMap<Text, Sampled>;

pub fn run(context: &Context, args: &CountersArgs) -> Result<Exit> {
    let catalogue = Catalogue::with(&context.config.counters);
    let named = catalogue.select(&args.suites(), &args.metrics()).map_err(UsageError)?;
    if args.list && args.chip.is_none() {
        list::run(context, &catalogue, args, named)
    } else if args.cupti {
        #[cfg(feature = "cupti")]
        return cupti::run(context, &catalogue, args, named);
        #[cfg(not(feature = "cupti"))]
        Err(UsageError("--cupti needs a build with the cupti feature".into()).into())
    } else {
        stream(context, &catalogue, &named, &mut |_| BTreeMap::new())
    }
}

/// Shows the `named` counters or, if there are none, all that each GPU gives.
fn stream(
    context: &Context,
    catalogue: &Catalogue,
    named: &[Resolved<'_>],
    further: CuptiSampler<'_>,
) -> Result<Exit> {
    let demand = Demand { detail: true, ..Demand::gauges(context.interval()) };
    let mut feed = Feed::open(context, demand)?;
    if context.cli.output.sample_count() != Some(1) {
        feed.stop_on_signals()?;
    }
    let mut printer = Printer { context, notes: HashMap::new() };
    while let Some(snapshots) = feed.next() {
        feed.require_gpus_at_first(context, &snapshots)?;
        for snapshot in &snapshots {
            let mut sampled = further(&snapshot.gpus);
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

fn given<'a>(catalogue: &'a Catalogue, gpu: &'a Gpu, sampled: &Sampled) -> Vec<Resolved<'a>> {
    let free = catalogue.offered_by(gpu).map(|(name, ..)| name);
    let free = free.filter(|&name| !sampled.counters.contains_key(name));
    free.chain(sampled.counters.keys()).filter_map(|name| catalogue.resolve(name).ok()).collect()
}

struct Printer<'a> {
    context: &'a Context,
    /// What was last said about each host, which is not said again.
    notes: HashMap<Text, String>,
}

impl Printer<'_> {
    fn print(&mut self, host: &Text, sample: &Sample<'_>) -> Result<Exit> {
        if self.context.cli.output.json {
            return emit_json("counters", sample);
        }
        let (gap, notes) = (if self.notes.is_empty() { "" } else { "\n" }, sample.notes());
        let said = self.notes.insert(host.clone(), notes.clone());
        let news = if said.as_ref() == Some(&notes) { "" } else { &notes };
        self.context.print(format_args!("{gap}{}{news}", sample.tables(self.context.units())))
    }
}
