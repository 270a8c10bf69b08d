//! Rules for a GPU that works as hard as its memory or its arithmetic units allow.

use crate::diagnosis::judge::sample::{FULL_LOAD_PERCENT, Pipe};
use crate::diagnosis::judge::window::{
    FLAT_OUT_POWER_PERCENT, GpuWindow, LOADED_PERCENT, MOSTLY_BUSY_PERCENT, clauses, pipe_text,
};
use crate::snapshot::{Verdict, VerdictKind as Kind};

const SATURATED_DRAM_PERCENT: f64 = 55.0;
const SATURATED_TENSOR_PERCENT: f64 = 40.0;
const SATURATED_PIPE_PERCENT: f64 = 60.0;
/// Memory is the limit if its load is this share of the GPU's. Training has up to 0.5, and decoding
/// from 0.62.
const SATURATED_MEMORY_SHARE: f64 = 0.56;
/// From this share of its limit on, only arithmetic explains the power of a card whose memory is
/// not saturated.
const FULL_POWER_PERCENT: f64 = 80.0;
/// Arithmetic also explains a lower power, if its share of the limit is this many times the memory
/// load. GPUs that wait for each other have 1.5, and prefill and training from 2.
const POWER_PER_MEMORY_LOAD: f64 = 1.7;
/// Where the SMs are counted, arithmetic is inferred only if they are this active.
const ACTIVE_SM_PERCENT: f64 = 70.0;

/// Names DRAM or the arithmetic units as the bottleneck, whichever is furthest past its threshold.
pub fn by_counters(window: &GpuWindow<'_>) -> Option<Verdict> {
    let pipe_saturation = |&(pipe, percent): &(Pipe, f64)| match pipe {
        Pipe::Tensor => percent / SATURATED_TENSOR_PERCENT,
        _ => percent / SATURATED_PIPE_PERCENT,
    };
    let pipe = window.pipes().reduce(|a, b| match pipe_saturation(&b) > pipe_saturation(&a) {
        true => b,
        false => a,
    });
    let dram = window.mean(|sample| sample.dram).unwrap_or(0.0);
    let memory = dram / SATURATED_DRAM_PERCENT / window.margin(Kind::MemoryBound);
    let compute = pipe.as_ref().map_or(0.0, pipe_saturation) / window.margin(Kind::ComputeBound);
    let cap = window.power_text().filter(|_| window.is_power_capped());
    let verdict = if memory.max(compute) < 1.0 {
        return None;
    } else if memory >= compute {
        memory_bound(window, clauses([window.memory_text(), pipe.map(pipe_text), cap]))
    } else {
        compute_bound(window, clauses([pipe.map(pipe_text), window.memory_text(), cap]))
    };
    // An APU's DRAM counters include the CPU's traffic, so the GPU must be working too.
    window.reaches(verdict.kind, window.busy, LOADED_PERCENT).then_some(verdict)
}

/// Infers the bottleneck where no counter shows it. The rule compares the card's figures with each
/// other, as their ratios carry from one model of card to the next and their levels do not.
pub fn by_memory_load_and_power(window: &GpuWindow<'_>) -> Option<Verdict> {
    // A memory load of zero is ignored, as a sensor that never leaves zero under load may be stuck.
    let memory = window.mean(|sample| sample.memory_load).filter(|&percent| percent > 0.0)?;
    let verdict = if window.reaches(Kind::MemoryBound, memory, window.busy * SATURATED_MEMORY_SHARE)
    {
        window
            .reaches(Kind::MemoryBound, window.busy, MOSTLY_BUSY_PERCENT)
            .then(|| memory_bound(window, clauses([window.memory_text(), window.power_text()])))
    } else {
        let reaches = |value, threshold| window.reaches(Kind::ComputeBound, value, threshold);
        // A kernel that waits for another GPU draws power and moves nothing, as arithmetic does.
        let needed = match window.subject.spans_gpus {
            true => FULL_POWER_PERCENT,
            false => {
                (memory * POWER_PER_MEMORY_LOAD).clamp(FLAT_OUT_POWER_PERCENT, FULL_POWER_PERCENT)
            }
        };
        let flat_out = reaches(window.busy, FULL_LOAD_PERCENT)
            && reaches(window.power_percent()?, needed)
            && window.mean(|sample| sample.sm).is_none_or(|sm| reaches(sm, ACTIVE_SM_PERCENT));
        flat_out
            .then(|| compute_bound(window, clauses([window.power_text(), window.memory_text()])))
    };
    Some(verdict?.likely_if(true))
}

fn memory_bound(window: &GpuWindow<'_>, evidence: String) -> Verdict {
    Verdict::new(Kind::MemoryBound, evidence).advising(window.subject.purpose.if_memory_bound())
}

fn compute_bound(window: &GpuWindow<'_>, evidence: String) -> Verdict {
    Verdict::new(Kind::ComputeBound, evidence).advising(window.subject.purpose.if_compute_bound())
}
