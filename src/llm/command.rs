//! `gputop specs`: prints what each card can do at best, and how a model would run on it.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::fit::Model;
use super::kv_cache::KvCache;
use super::model_file::gguf;
use super::sheets::{ModelSheet, Sheet, Sheets};
use super::weights::Weights;
use crate::backends::Demand;
use crate::command::flags::{Answer, Cards, Flags, Hosts, LocalFlags};
use crate::command::{Context, Exit, Feed, UsageError, emit_json, warn};
use crate::input::quantity;
use crate::input::values::{positive, weights};
use crate::snapshot::{GpuKind, Snapshot};
use crate::specs::Subject;

/// The default for `--context`: the fewest tokens that llama.cpp and ollama give a model when they
/// choose.
const USUAL_CONTEXT: u32 = 4096;

#[derive(Args)]
pub struct SpecsArgs {
    /// Say whether the model in this GGUF file fits, and how fast it could run
    #[arg(long, value_name = "FILE", group = "priced", conflicts_with_all = ["params", "kv_cache"])]
    pub model: Option<PathBuf>,
    /// The tokens in each sequence's cache, such as 8192 or 32k [default: 4096]
    #[arg(long, value_name = "N", requires = "model", conflicts_with = "weights", allow_negative_numbers = true, value_parser = quantity::token_count)]
    pub context: Option<u32>,
    /// In place of --model: a dense model whose weights have this size, such as 16GB
    #[arg(long, value_name = "SIZE", group = "priced", value_parser = weights)]
    pub weights: Option<u64>,
    /// With --weights, the model's parameters, such as 8B; without it, arithmetic is not priced
    #[arg(long, value_name = "COUNT", requires = "weights", value_parser = quantity::parameter_count)]
    pub params: Option<f64>,
    /// With --weights, the size of each sequence's KV cache
    #[arg(long, value_name = "SIZE", requires = "weights", value_parser = quantity::size)]
    pub kv_cache: Option<u64>,
    /// Sequences decoded together
    #[arg(long, value_name = "N", requires = "priced", default_value = "1", value_parser = positive)]
    pub batch: u32,
    #[command(flatten)]
    pub answer: Answer,
    #[command(flatten)]
    pub local: LocalFlags,
    #[command(flatten)]
    pub hosts: Hosts,
    #[command(flatten)]
    pub cards: Cards,
}

impl SpecsArgs {
    pub fn flags(&self) -> Flags {
        Flags { hosts: self.hosts.clone(), cards: self.cards.clone(), ..self.local.flags() }
    }
}

pub fn run_specs(context: &Context, args: &SpecsArgs) -> Result<Exit> {
    let (model, model_sheet) = model(args)?;
    let snapshots = Feed::once(context, Demand::gauges(context.interval()))?;
    let cards = sheets_of_cards(context, &snapshots, model.as_ref());
    if cards.is_empty() {
        match context.require_gpus(&snapshots) {
            // The description of the model's file is useful even on a machine with no GPU.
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
    if args.answer.json {
        return emit_json("specs", &sheets);
    }
    context.print(sheets.text(context.units(), context.flags.is_remote()))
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
