//! Rules for a GPU that works as hard as its memory, its arithmetic units or its power limit allow.

use crate::diagnosis::judge::sample::{Pipe, Sample};
use crate::diagnosis::judge::window::{GpuWindow, LOADED_PERCENT, clauses, pipe_text};
use crate::snapshot::{Verdict, VerdictKind as Kind};

const SATURATED_DRAM_PERCENT: f64 = 55.0;
const SATURATED_TENSOR_PERCENT: f64 = 40.0;
const SATURATED_PIPE_PERCENT: f64 = 60.0;
const SATURATED_MEMORY_LOAD_PERCENT: f64 = 70.0;
const FULL_LOAD_PERCENT: f64 = 90.0;
const FULL_POWER_PERCENT: f64 = 80.0;
/// Below this share of its highest clock, a GPU is slowed far by power. Healthy training at its
/// power limit keeps a higher clock.
const FALLEN_CLOCK_PERCENT: f64 = 70.0;
/// The same threshold where memory is saturated. It is lower, as cores that wait for memory lose
/// little by a lower clock.
const FALLEN_CLOCK_AT_FULL_MEMORY_PERCENT: f64 = 50.0;

pub fn slowed_far_by_power(window: &GpuWindow<'_>) -> Option<Verdict> {
    let highest = window.gpu.max_clock_mhz.get()? as f64;
    let percent = window.mean(|sample| sample.clock_mhz)? / highest * 100.0;
    let saturation = |sample: &Sample| match sample.dram {
        Some(dram) => Some(dram / SATURATED_DRAM_PERCENT),
        None => Some(sample.memory_load? / SATURATED_MEMORY_LOAD_PERCENT),
    };
    let threshold = match window.mean(saturation) >= Some(1.0) {
        true => FALLEN_CLOCK_AT_FULL_MEMORY_PERCENT,
        false => FALLEN_CLOCK_PERCENT,
    };
    power_capped(window).filter(|_| window.is_under(Kind::PowerCapped, percent, threshold))
}

pub fn power_capped(window: &GpuWindow<'_>) -> Option<Verdict> {
    let kind = Kind::PowerCapped;
    let loaded = window.reaches(kind, window.busy, LOADED_PERCENT);
    (loaded && window.is_power_capped() && window.is_steady(kind)).then(|| {
        Verdict::new(kind, clauses([window.power_text(), window.clock_text()]))
            .advising("raise its power limit if it was lowered; else this is the card's full speed")
    })
}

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

/// Infers the bottleneck for a GPU without counters. Memory load follows bandwidth, and only
/// arithmetic draws full power while the memory load is low.
pub fn by_memory_load_and_power(window: &GpuWindow<'_>) -> Option<Verdict> {
    if window.mean(|sample| sample.dram).is_some() {
        return None;
    }
    // A memory load of zero is ignored, as a sensor that never leaves zero under load may be stuck.
    let memory = window.mean(|sample| sample.memory_load).filter(|&percent| percent > 0.0)?;
    let verdict = if window.reaches(Kind::MemoryBound, memory, SATURATED_MEMORY_LOAD_PERCENT) {
        let loaded = window.reaches(Kind::MemoryBound, window.busy, LOADED_PERCENT);
        loaded.then(|| memory_bound(window, clauses([window.memory_text(), window.power_text()])))
    } else {
        let flat_out = window.reaches(Kind::ComputeBound, window.busy, FULL_LOAD_PERCENT)
            && window.reaches(Kind::ComputeBound, window.power_percent()?, FULL_POWER_PERCENT);
        flat_out
            .then(|| compute_bound(window, clauses([window.power_text(), window.memory_text()])))
    };
    Some(verdict?.likely_if(true))
}

fn memory_bound(window: &GpuWindow<'_>, evidence: String) -> Verdict {
    Verdict::new(Kind::MemoryBound, evidence).advising(match window.gpu.has_compute_job() {
        true => "move fewer bytes: quantise the weights, batch requests, or fuse kernels",
        false => "for more speed, lower the resolution or the texture quality",
    })
}

fn compute_bound(window: &GpuWindow<'_>, evidence: String) -> Verdict {
    Verdict::new(Kind::ComputeBound, evidence).advising(match window.gpu.has_compute_job() {
        true => "it is well used; more speed takes lower precision or more GPUs",
        false => "it is well used; for more speed, lower the resolution or the quality",
    })
}
