//! `gputop counters`: shows a GPU's hardware counters, such as the activity of its tensor cores.
//!
//! The flags select counters from the catalogue in `snapshot::counters`. [`list`] describes the
//! selection. [`stream`] reads it from each snapshot, and prints what [`table`] lays out. With
//! `--cupti`, `cupti` adds the counters that drivers do not give, or shows how it would get them.

#[cfg(feature = "cupti")]
mod cupti;
mod list;
mod stream;
mod table;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::command::flags::{Flags, Hosts, Interval, LocalFlags, SampleCount};
use crate::command::{Context, Exit, UsageError};
use crate::input::values::{List, all, names};
use crate::snapshot::counters::Catalogue;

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
    #[arg(long, help_heading = "Output")]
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
        stream::run(context, args, &catalogue, &named, &mut |_| BTreeMap::new())
    }
}
