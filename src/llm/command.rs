//! `gputop specs`: prints what each card can do at best, or how models would run on the cards.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use rayon::prelude::*;

use super::answer::json::Document;
use super::answer::{Answer, table};
use super::kv_cache::{BLOCK, CacheType};
use super::model::{Model, Workload};
use super::sheets::{self, Sheet};
use super::stores::Found;
use super::{model_file, stores};
use crate::backends::Demand;
use crate::command::flags::{self, Cards, Flags, Hosts, LocalFlags};
use crate::command::{Context, Exit, Feed, UsageError, emit_json, warn};
use crate::input::quantity;
use crate::input::values::{positive, weights};
use crate::snapshot::gpu::MemoryKind;
use crate::snapshot::text::join;
use crate::snapshot::{GpuKind, Snapshot};
use crate::specs::{ListedCard, SpecFile, Subject};

/// The most cards that one `--card`, such as `2x RTX 3090`, can name.
const MAX_COPIES: usize = 16;
/// The default for `--context`: the fewest tokens that llama.cpp and ollama give a model when they
/// choose.
const USUAL_CONTEXT: u32 = 4096;

#[derive(Args)]
pub struct SpecsArgs {
    /// Say whether these models fit, and how to start them: a GGUF file, a folder, or a name in
    /// ollama, LM Studio or the Hugging Face cache
    #[arg(long, value_name = "MODEL", num_args = 1.., group = "priced", conflicts_with_all = ["params", "kv_cache"])]
    pub model: Vec<PathBuf>,
    /// The tokens in each sequence's cache, such as 8192 or 32k [default: 4096]
    #[arg(long, value_name = "N", requires = "model", conflicts_with = "weights", allow_negative_numbers = true, value_parser = quantity::token_count)]
    pub context: Option<u32>,
    /// How the cache is stored, as with llama.cpp's -ctk and -ctv [default: f16]
    #[arg(
        long,
        value_name = "TYPE",
        requires = "model",
        conflicts_with = "weights",
        ignore_case = true
    )]
    pub cache_type: Option<CacheType>,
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
    /// A card that is not present, by its name, such as 'RTX 5090' or '2x 3090'; or a TOML file
    /// that describes a card or overrides its specs
    #[arg(long, value_name = "NAME|FILE")]
    pub card: Vec<PathBuf>,
    #[command(flatten)]
    pub answer: flags::Answer,
    #[command(flatten)]
    pub local: LocalFlags,
    #[command(flatten)]
    pub hosts: Hosts,
}

impl SpecsArgs {
    pub fn flags(&self) -> Flags {
        let card = self.card.iter().filter(|it| is_card_file(it)).cloned().collect();
        Flags { hosts: self.hosts.clone(), cards: Cards { card }, ..self.local.flags() }
    }

    fn workload<'a>(&self, model: &'a Model) -> Workload<'a> {
        let usual = USUAL_CONTEXT.min(model.trained_context.unwrap_or(u32::MAX));
        let (context, cache_type) =
            (self.context.unwrap_or(usual), self.cache_type.unwrap_or_default());
        Workload { model, context, batch: self.batch, cache_type }
    }
}

fn is_card_file(typed: &Path) -> bool {
    let looks_so =
        typed.components().count() > 1 || typed.extension().is_some_and(|it| it == "toml");
    looks_so || (typed.exists() && !typed.is_dir())
}

pub fn run_specs(context: &Context, args: &SpecsArgs) -> Result<Exit> {
    let listed = listed_cards(args).map_err(UsageError)?;
    let models = models(args).map_err(|error| UsageError(format!("{error:#}")))?;
    let snapshots = Feed::once(context, Demand::gauges(context.interval()))?;
    let mut sheets = sheets_of_cards(context, &snapshots);
    sheets.extend(listed.iter().map(Sheet::of_listed));
    if sheets.is_empty() {
        match context.require_gpus(&snapshots) {
            // What a model needs is of use even on a machine with no GPU.
            Err(_) if !args.model.is_empty() && context.filter.gpus.is_empty() => {
                warn("no GPU found; name a card, as in --card 'RTX 5090'")
            }
            found => found?,
        }
    }
    for host in snapshots.iter().map(|snapshot| &snapshot.host) {
        host.unreachable.iter().for_each(|why| warn(format_args!("{}: {why}", host.name)));
    }
    let names_gpus = !context.filter.gpus.is_empty();
    let answers = Vec::from_iter(models.iter().map(|(found, model)| {
        Answer::new(found.as_ref(), args.workload(model), &sheets, names_gpus)
    }));
    let demo = snapshots.iter().any(|snapshot| snapshot.demo);
    if args.answer.json {
        return emit_json("specs", &Document::new(&sheets, &answers, demo));
    }
    let (units, with_hosts) = (context.units(), context.flags.is_remote());
    let text = match &answers[..] {
        [] => sheets::text(&sheets, units, with_hosts),
        [only] => only.text(units, with_hosts),
        several => table::text(several, units, with_hosts),
    };
    context.print(format_args!("{}{text}", if demo { "DEMO: simulated GPUs\n\n" } else { "" }))
}

fn listed_cards(args: &SpecsArgs) -> Result<Vec<ListedCard>, String> {
    let mut cards = Vec::new();
    let names = args.card.iter().filter(|it| !is_card_file(it)).map(|it| it.to_string_lossy());
    for typed in join(names, ",").split(',').filter(|typed| !typed.trim().is_empty()) {
        let (count, name) = counted(typed);
        let card = ListedCard::find(name)?;
        if count > 1 && card.memory_kind() == MemoryKind::Unified {
            return Err(format!("{} is a whole machine; name only one", card.title()));
        }
        cards.extend(std::iter::repeat_n(card, count));
    }
    Ok(cards)
}

/// Splits a number of copies off a card's name, as in `2x3090` or `3090 x2`.
fn counted(typed: &str) -> (usize, &str) {
    const TIMES: [char; 3] = ['x', 'X', '×'];
    let before = typed.split_once(TIMES);
    let after = typed.rsplit_once(TIMES).map(|(name, count)| (count, name));
    let mut ways = before.into_iter().chain(after);
    let found = ways.find_map(|(count, name)| {
        Some((count.trim().parse().ok().filter(|it| (1..=MAX_COPIES).contains(it))?, name))
    });
    found.unwrap_or((1, typed))
}

/// Reads the models. One bad file in a folder or a store is passed over with a warning.
fn models(args: &SpecsArgs) -> Result<Vec<(Option<Found>, Model)>> {
    if let Some(bytes) = args.weights {
        let parameters = args.params.unwrap_or(0.0) as u64;
        return Ok(vec![(None, Model::of_size(bytes, parameters, args.kv_cache.unwrap_or(0)))]);
    }
    let mut models = Vec::new();
    for typed in &args.model {
        let found = stores::find(typed)?;
        let read: Vec<Result<Model>> = found.par_iter().map(|it| read(it, args)).collect();
        let has_good_one = read.iter().any(Result::is_ok);
        for (found, model) in found.into_iter().zip(read) {
            match model {
                Err(error) if has_good_one => warn(format_args!("left out {error:#}")),
                model => models.push((Some(found), model?)),
            }
        }
    }
    for (found, model) in &models {
        let trained = model.trained_context.filter(|&tokens| Some(tokens) < args.context);
        if let Some((Found { label, .. }, tokens)) = found.as_ref().zip(trained) {
            warn(format_args!("{label} was trained for a context of {tokens} tokens"));
        }
    }
    Ok(models)
}

fn read(found: &Found, args: &SpecsArgs) -> Result<Model> {
    let (model, cache_type) = (model_file::read(&found.path)?, args.cache_type.unwrap_or_default());
    let path = found.path.display();
    if cache_type.has_blocks() {
        ensure!(
            model.format.is_gguf(),
            "{path}: {cache_type} is llama.cpp's; for safetensors, give fp8"
        );
        ensure!(
            model.widths.heads_fill_blocks,
            "{path}: its cache cannot be {cache_type}, as the size of its heads is no multiple of {BLOCK}"
        );
    }
    Ok(model)
}

fn sheets_of_cards<'a>(context: &Context, snapshots: &'a [Snapshot]) -> Vec<Sheet<'a>> {
    let listed = || {
        let hosts = snapshots.iter();
        let all = hosts.flat_map(|snapshot| snapshot.gpus.iter().map(|gpu| (&snapshot.host, gpu)));
        all.filter(|(_, gpu)| gpu.kind != GpuKind::Npu)
    };
    let mut sheets =
        Vec::from_iter(listed().map(|(host, gpu)| Sheet::of_gpu(host, gpu, &context.spec_files)));
    let is_unused = |spec_file: &&_| !listed().any(|(_, gpu)| SpecFile::is_about(spec_file, gpu));
    for spec_file in context.spec_files.iter().filter(is_unused) {
        match spec_file.subject {
            Subject::Gpu(_) => {
                warn(format_args!("{}: not used, as its gpu is not listed", spec_file.path))
            }
            Subject::Named(_) | Subject::Every => sheets.push(Sheet::of_spec_file(spec_file)),
        }
    }
    sheets
}

#[cfg(test)]
mod tests {
    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(&["2 × RX 7900 XTX x2"], |typed| _ = super::counted(typed));
    }
}
