//! `--once`, `--json`, `--csv`, `--brief` and `--format`.

use anyhow::Result;

use super::feed::Feed;
use super::printer::Printer;
use super::{Context, Exit};
use crate::backends::Demand;
use crate::output::recording::Recorder;
use crate::tee::{FilteredRecorder, Tee};

pub fn run(context: &Context) -> Result<Exit> {
    let output = &context.cli.output;
    let count = output.sample_count().or((!output.is_stream()).then_some(1));
    let is_printed = |name| output.format.as_ref().is_some_and(|template| template.uses(name));
    let demand = Demand {
        detail: output.json,
        link_rates: output.json || output.csv || is_printed("pcie_rx") || is_printed("pcie_tx"),
        ..Demand::gauges(context.interval())
    };
    let recorder = output.record.as_deref().map(Recorder::start).transpose()?;
    let demand = if recorder.is_some() { Demand::everything(demand.interval) } else { demand };
    let demand = Demand { servers: context.servers(), ..demand };
    let (mut feed, tee) = match recorder {
        Some(recorder) => {
            let (feed, tee) = Feed::with_tee(context, demand, count)?;
            tee.record(FilteredRecorder::new(recorder, &context.filter, count))?;
            (feed, Some(tee))
        }
        None => (Feed::with_count(context, demand, count)?, None),
    };
    if count != Some(1) {
        feed = feed.notifying(context);
        feed.stop_on_signals()?;
    }
    let mut printer = Printer::new(context, context.cli.source.is_remote());
    while let Some(mut snapshots) = feed.next() {
        let found = feed.require_gpus_at_first(context, &snapshots);
        tee.as_ref().map_or(Ok(()), Tee::check)?;
        if found.is_err() && !output.json {
            // The error gives these hosts' reasons.
            snapshots.retain(|snapshot| snapshot.host.unreachable.is_none());
        }
        let printed = snapshots.into_iter().try_for_each(|it| printer.print(it).map(drop));
        found.and(printed)?;
    }
    tee.map_or(Ok(()), Tee::finish)?;
    Ok(feed.finish())
}
