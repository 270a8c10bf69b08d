//! `gputop counters --cupti`: samples counters with NVIDIA's profiling library or, with `--chip`,
//! shows what it would sample.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context as _, Result, anyhow};
use serde::Serialize;

use super::{CountersArgs, stream};
use crate::backends::nvidia::cupti::{self, Cupti, Plan, Recipe};
use crate::command::{Context, Exit, UsageError, emit_json, warn};
use crate::presentation::columns::DASH;
use crate::presentation::table::Align::Left;
use crate::presentation::table::Table;
use crate::snapshot::counters::{Catalogue, Resolved};
use crate::snapshot::text::join;
use crate::snapshot::{Attempt, Reason, Text, Why};

const DEFAULT_SUITE: &str = "device_utilization";
const WARNING: &str = "--cupti is experimental. It needs privilege (root or CAP_SYS_ADMIN), shuts \
    out other profilers while it runs, and may lock the GPU's clocks";
const NOT_CUPTIS: Why = Why::new(Reason::Unsupported, "it comes from a driver, not from CUPTI");

pub fn run<'a>(
    context: &Context,
    catalogue: &'a Catalogue,
    args: &CountersArgs,
    named: Vec<Resolved<'a>>,
) -> Result<Exit> {
    let library = args.cupti_library.as_deref();
    if args.cupti_child {
        cupti::serve(library).context("--cupti-child is for gputop's own use")?;
        return Ok(Exit::SUCCESS);
    }
    let mut cupti = Cupti::new(library, context.flags.machine.timeout);
    let suite = |name: &str| catalogue.select(&[name.into()], &[]).map_err(UsageError);
    let Some(chip) = &args.chip else {
        warn(WARNING);
        let wanted = if named.is_empty() { &suite(DEFAULT_SUITE)? } else { &named };
        return stream::run(context, args, catalogue, &named, &mut |gpus| {
            cupti.sample(gpus, wanted)
        });
    };
    // The counters that the user names would be sampled together, so they are planned as one set.
    let (titles, sets) = if named.is_empty() {
        let sets = catalogue.suites.keys().map(|name| suite(name)).collect::<Result<_, _>>()?;
        (catalogue.suites.keys().cloned().collect(), sets)
    } else {
        (vec![join([args.suites(), args.metrics()].concat(), ",").into()], vec![named])
    };
    let chip = Text::from(chip.to_uppercase());
    let plans = cupti.plan(chip.clone(), &sets).map_err(|why| match why.reason {
        // Only the chip can be unsupported here, and the user named it.
        Reason::Unsupported => UsageError(why.to_string()).into(),
        _ => anyhow!("{why}"),
    })?;
    let suites = sets.iter().zip(plans).map(|(set, plan)| Suite::new(set, plan));
    let suites = titles.into_iter().zip(suites).collect();
    let document = Document { chip, suites };
    if args.json { emit_json("counter_plan", &document) } else { context.print(document.text()?) }
}

/// What would be sampled on one chip.
#[derive(Serialize)]
struct Document {
    chip: Text,
    suites: BTreeMap<Text, Suite>,
}

#[derive(Serialize)]
struct Suite {
    passes: usize,
    counters: BTreeMap<Text, Option<Recipe>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    missing: BTreeMap<String, Why>,
    /// How each counter would be sampled, in the suite's order.
    #[serde(skip)]
    choices: Vec<(Text, Attempt<Recipe>)>,
}

impl Suite {
    fn new(set: &[Resolved<'_>], mut plan: Plan) -> Self {
        let choice = |counter: &Resolved<'_>| {
            (counter.name.clone(), plan.counters.remove(counter.name).unwrap_or(Err(NOT_CUPTIS)))
        };
        let choices: Vec<_> = set.iter().map(choice).collect();
        let (mut counters, mut missing) = (BTreeMap::new(), BTreeMap::new());
        for (name, choice) in &choices {
            counters.insert(name.clone(), choice.clone().ok());
            missing.extend(choice.clone().err().map(|why| (format!("counters.{name}"), why)));
        }
        Self { passes: plan.passes, counters, missing, choices }
    }
}

impl Document {
    fn text(&self) -> Result<String> {
        let mut text = format!("What CUPTI would sample on {}\n", self.chip);
        for (title, suite) in &self.suites {
            let mut table = Table::new([("", Left), ("", Left)]);
            for (name, choice) in &suite.choices {
                let (what, proxy) = match choice {
                    Ok(recipe) => (join(recipe.metrics(), ", "), recipe.proxy.as_ref()),
                    Err(why) => (format!("{DASH} left out: {why}"), None),
                };
                table.row([format!("  {name}"), what]);
                if let Some(proxy) = proxy {
                    table.row([String::new(), format!("a proxy: {proxy}")]);
                }
            }
            let plural = if suite.passes == 1 { "" } else { "es" };
            write!(text, "\n{title}: {} pass{plural}\n{table}", suite.passes)?;
        }
        Ok(text)
    }
}
