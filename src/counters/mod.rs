//! `gputop counters`.

#[cfg(feature = "cupti")]
mod cupti;
mod list;
mod table;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use self::table::{Row, Sample};
use crate::backends::Demand;
use crate::command::flags::{Flags, Hosts, Interval, LocalFlags, SampleCount};
use crate::command::{Context, Exit, Feed, UsageError, emit_json};
use crate::input::values::{List, all, names};
use crate::snapshot::counters::{Catalogue, Resolved, Sampled};
use crate::snapshot::{Gpu, Text};

/// Gives the counters that are not free, by the id of the GPU.
type CuptiSampler<'a> = &'a mut dyn FnMut(&[Gpu]) -> BTreeMap<Text, Sampled>;

#[derive(Args)]
pub struct CountersArgs {
    /// List the counters and suites
    #[arg(long)]
    pub list: bool,
    /// Show these suites [default: what each GPU gives for free]
    #[arg(long, value_name = "NAME", value_parser = names)]
    suite: Vec<List<String>>,
    /// Show these counters
    #[arg(long, value_name = "NAME", value_parser = names)]
    metric: Vec<List<String>>,
    /// Sample the rest with CUPTI (experimental; needs privilege, and shuts out other profilers)
    #[arg(long, conflicts_with_all = ["ssh", "demo"])]
    pub cupti: bool,
    /// Load this libcupti instead of the system's
    #[arg(long, value_name = "FILE", requires = "cupti")]
    pub cupti_library: Option<PathBuf>,
    /// With --list, show what CUPTI would sample on this chip, such as GH100; needs no GPU
    #[arg(long, value_name = "NAME", requires_all = ["cupti", "list"])]
    pub chip: Option<String>,
    /// Act as the child process that loads CUPTI
    #[arg(long, hide = true)]
    pub cupti_child: bool,
    /// Print JSON, one object per line
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub count: SampleCount,
    #[command(flatten)]
    pub interval: Interval,
    #[command(flatten)]
    pub local: LocalFlags,
    #[command(flatten)]
    pub hosts: Hosts,
}

impl CountersArgs {
    pub fn flags(&self) -> Flags {
        Flags {
            interval: self.interval.clone(),
            hosts: self.hosts.clone(),
            runs_a_program: self.cupti || self.cupti_child,
            ..self.local.flags()
        }
    }

    fn suites(&self) -> Vec<String> {
        all(&self.suite)
    }

    fn metrics(&self) -> Vec<String> {
        all(&self.metric)
    }
}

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
        stream(context, args, &catalogue, &named, &mut |_| BTreeMap::new())
    }
}

/// Shows the `named` counters or, if there are none, all that each GPU gives.
fn stream(
    context: &Context,
    args: &CountersArgs,
    catalogue: &Catalogue,
    named: &[Resolved<'_>],
    further: CuptiSampler<'_>,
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
    json: bool,
    /// What was last said about each host, which is not said again.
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
