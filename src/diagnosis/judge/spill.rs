//! Gives the verdict on a language model that is partly on the CPU.

use super::advice::spilled_model;
use super::window::LOADED_PERCENT;
use crate::snapshot::inference::{Inference, LoadedModel, Offload, ServerKind};
use crate::snapshot::reading::Explained;
use crate::snapshot::units::GIB;
use crate::snapshot::verdict::Figure;
use crate::snapshot::{Gpu, Job, Process, Verdict, VerdictKind};

/// The memory that llama.cpp leaves free on each card by default.
const SERVER_BUFFERS: u64 = GIB;

/// Returns a spilled model's verdict as the GPU's, but only while no other job is at work on that
/// GPU.
pub fn of_gpu(gpu: &Gpu) -> Option<Verdict> {
    let processes = gpu.processes.items();
    processes.iter().find_map(|process| {
        let verdict = of_own_model(process.inference.as_deref()?, gpu)?;
        let is_other_work = |other: &Process| {
            other.job != process.job && other.compute && other.busy_percent.get() != Some(0.0)
        };
        let is_idle = process.busy_percent.get() == Some(0.0);
        let is_busy = gpu.busy_percent.get().is_some_and(|busy| busy >= LOADED_PERCENT);
        let is_shared = processes.iter().any(is_other_work) || (is_idle && is_busy);
        (!is_shared).then_some(verdict)
    })
}

pub fn of_job<'a>(job: &Job, gpus: impl Iterator<Item = &'a Gpu>) -> Option<Verdict> {
    let mut processes = gpus.flat_map(|gpu| job.processes_on(gpu).map(move |it| (gpu, it)));
    processes.find_map(|(gpu, process)| {
        let inference = process.inference.as_deref()?;
        // A model that is wholly on the CPU was put there on purpose, and is no spill.
        let is_split = |model: &&LoadedModel| model.gpu_bytes > 0 && model.spilled_bytes() > 0;
        let listed = inference.models.iter().find(is_split);
        let of_listed = |it: &LoadedModel| {
            verdict(&it.name, it.spilled_bytes(), Some(it.size_bytes))
                .advising(spilled_model(inference.engine))
        };
        of_own_model(inference, gpu).or(listed.map(of_listed))
    })
}

fn of_own_model(inference: &Inference, gpu: &Gpu) -> Option<Verdict> {
    let spilled = inference.spilled_bytes.get().filter(|&bytes| bytes > 0)?;
    let name = inference.model.value().map_or("the model", |name| name);
    let is_inferred = inference.spilled_bytes.partial().is_some();
    let verdict = verdict(name, spilled, inference.model_bytes.get()).likely_if(is_inferred);
    let has_room = gpu.memory.free_bytes.get() > Some(spilled.saturating_add(SERVER_BUFFERS));
    Some(verdict.advising(advice(inference, has_room)))
}

/// `has_room` is whether all of the rest would fit into the free memory.
fn advice(inference: &Inference, has_room: bool) -> String {
    let lead = "the rest may fit in VRAM";
    match (inference.engine, inference.offload) {
        (_, Offload::Experts { are_all, fewer: Some(layers) }) => match (are_all, layers) {
            (true, 0) => "all the experts would fit in VRAM: drop --cpu-moe".into(),
            (true, _) => {
                format!("more experts would fit in VRAM: replace --cpu-moe by --n-cpu-moe {layers}")
            }
            (false, _) => format!("more experts would fit in VRAM: lower --n-cpu-moe to {layers}"),
        },
        (ServerKind::LlamaCpp, Offload::Layers) if has_room => format!("{lead}: raise -ngl"),
        (ServerKind::LlamaCpp, Offload::Tensors) if has_room => format!("{lead}: drop -ot"),
        (ServerKind::Vllm | ServerKind::Sglang, _) if has_room => {
            format!("{lead}: lower --cpu-offload-gb")
        }
        (ServerKind::Ollama, _) if has_room => {
            format!("{lead} now: reload the model after `ollama stop`")
        }
        (engine, _) => spilled_model(engine).into(),
    }
}

fn verdict(name: &str, spilled: u64, size: Option<u64>) -> Verdict {
    let part = Verdict::new(VerdictKind::Spilling, "").quoting(Figure::bytes(spilled));
    let share = match size {
        Some(size) => part.saying(" of ").quoting(Figure::bytes(size)),
        None => part,
    };
    share.saying(format_args!(" is on the CPU, for {name}"))
}
