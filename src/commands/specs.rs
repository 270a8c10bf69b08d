//! `gputop specs`.

use anyhow::Result;

use super::feed::Feed;
use super::{Context, Exit, UsageError, emit_json, warn};
use crate::backends::Demand;
use crate::cli::SpecsArgs;
use crate::model::kv_cache::KvCache;
use crate::model::pass::Model;
use crate::model::specs::Subject;
use crate::model::weights::Weights;
use crate::model::{GpuKind, Snapshot};
use crate::output::specs::{ModelSheet, Sheet, Sheets};
use crate::sources::model_file::gguf;

/// The least that llama.cpp and ollama give a model when they choose.
const USUAL_CONTEXT: u32 = 4096;

pub fn run(context: &Context, args: &SpecsArgs) -> Result<Exit> {
    let (model, model_sheet) = model(args)?;
    let snapshots = Feed::once(context, Demand::gauges(context.interval()))?;
    let cards = sheets_of_cards(context, &snapshots, model.as_ref());
    if cards.is_empty() {
        match context.require_gpus(&snapshots) {
            // What the file says is worth having on a machine with no GPU.
            Err(_) if model_sheet.is_some() && context.filter.gpus.is_empty() => {
                warn("no GPU found; --card FILE describes one")
            }
            found => found?,
        }
    }
    for host in snapshots.iter().map(|snapshot| &snapshot.host) {
        host.unreachable.iter().for_each(|why| warn(format_args!("{}: {why}", host.name)));
    }
    let demo = snapshots.iter().any(|snapshot| snapshot.demo);
    let mut sheets = Sheets::new(cards, model_sheet, demo);
    if let Some(model) = &model {
        sheets.spread(model, !context.filter.gpus.is_empty());
    }
    if context.cli.output.json {
        return emit_json("specs", &sheets);
    }
    context.print(sheets.text(context.units(), context.cli.source.is_remote()))
}

fn model(args: &SpecsArgs) -> Result<(Option<Model>, Option<ModelSheet>)> {
    let Some(path) = &args.model else {
        let by_size = |bytes| Model {
            weights: Weights::dense(bytes, args.params.unwrap_or(0.0) as u64),
            batch: args.batch,
            cache: KvCache { fixed_bytes: args.kv_cache.unwrap_or(0), ..KvCache::default() },
            ..Model::default()
        };
        return Ok((args.weights.map(by_size), None));
    };
    let file = gguf::read(path).map_err(|error| UsageError(format!("{error:#}")))?;
    file.doubt.into_iter().for_each(warn);
    let trained = file.trained_context.unwrap_or(u32::MAX);
    let context = args.context.unwrap_or(USUAL_CONTEXT.min(trained));
    if context > trained {
        warn(format_args!("the model was trained for a context of {trained} tokens"));
    }
    let model = Model {
        weights: file.weights,
        batch: args.batch,
        cache: file.cache,
        context,
        context_limit: Some(trained),
    };
    let sheet = ModelSheet::new(file.name, file.architecture, file.trained_context, &model);
    Ok((Some(model), Some(sheet)))
}

fn sheets_of_cards(context: &Context, snapshots: &[Snapshot], model: Option<&Model>) -> Vec<Sheet> {
    let listed = || {
        let hosts = snapshots.iter();
        let all = hosts.flat_map(|snapshot| snapshot.gpus.iter().map(|gpu| (&snapshot.host, gpu)));
        all.filter(|(_, gpu)| gpu.kind != GpuKind::Npu)
    };
    let mut sheets: Vec<Sheet> =
        listed().map(|(host, gpu)| Sheet::of_gpu(host, gpu, &context.spec_files, model)).collect();
    for spec_file in context
        .spec_files
        .iter()
        .filter(|spec_file| !listed().any(|(_, gpu)| spec_file.is_about(gpu)))
    {
        match spec_file.subject {
            Subject::Gpu(_) => {
                warn(format_args!("{}: not used, as its gpu is not listed", spec_file.path))
            }
            Subject::Named(_) | Subject::Every => {
                sheets.push(Sheet::of_spec_file(spec_file, model))
            }
        }
    }
    sheets
}
