//! `gputop counters --list`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::CountersArgs;
use crate::command::{Context, Exit, emit_json, warn};
use crate::presentation::table::Align::Left;
use crate::presentation::table::Table;
use crate::snapshot::counters::{Catalogue, Origin, Resolved};
use crate::snapshot::text::join;
use crate::snapshot::{Text, Unit};

#[derive(Serialize)]
struct Document<'a> {
    metrics: BTreeMap<&'a Text, Entry<'a>>,
    suites: BTreeMap<&'a Text, &'a Vec<Text>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    header: &'a Text,
    format: Unit,
    scale: f64,
    from: Vec<Origin>,
    help: &'a Text,
}

/// Lists the counters and suites that the user named, or else the whole catalogue.
pub fn run<'a>(
    context: &Context,
    catalogue: &'a Catalogue,
    args: &CountersArgs,
    mut counters: Vec<Resolved<'a>>,
) -> Result<Exit> {
    let everything = args.suites().is_empty() && args.metrics().is_empty();
    if everything {
        let sound = |name: &Text| catalogue.resolve(name).inspect_err(|why| warn(why)).ok();
        counters = catalogue.metrics.keys().filter_map(sound).collect();
    }
    let entry = |Resolved { name, counter, from, .. }: Resolved<'a>| {
        let (header, help) = (&counter.header, &counter.help);
        (name, Entry { header, format: counter.format, scale: counter.scale, from, help })
    };
    let listed = |name: &Text| everything || args.suites().iter().any(|suite| **suite == **name);
    let document = Document {
        metrics: counters.into_iter().map(entry).collect(),
        suites: catalogue.suites.iter().filter(|(name, _)| listed(name)).collect(),
    };
    if args.json {
        return emit_json("counter_list", &document);
    }
    let mut metrics = Table::new(["COUNTER", "HEADER", "FROM", "MEANING"].map(|head| (head, Left)));
    for (name, Entry { header, from, help, .. }) in &document.metrics {
        metrics.row([name.to_string(), header.to_string(), join(from, ", "), help.to_string()]);
    }
    let mut suites = Table::new([("SUITE", Left), ("COUNTERS", Left)]);
    for (name, members) in document.suites {
        suites.row([name.to_string(), join(members, ", ")]);
    }
    context.print(join([metrics, suites].iter().filter(|table| !table.is_empty()), "\n"))
}
