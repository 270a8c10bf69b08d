//! The sentences below the tables: who uses the video engines, advice, and why values are missing.

use std::collections::BTreeMap;

use crate::snapshot::reading::Explained;
use crate::snapshot::{Gpu, GpuState, Process, ProcessState, Reason};

/// Returns each distinct remark once, with the indices of the GPUs that it is about.
pub fn grouped(gpus: &[Gpu], remarks_on: fn(&Gpu) -> Vec<String>) -> Vec<(String, Vec<u32>)> {
    let mut about: BTreeMap<String, Vec<u32>> = BTreeMap::new();
    for gpu in gpus {
        for remark in remarks_on(gpu) {
            let indices = about.entry(remark).or_default();
            if indices.last() != Some(&gpu.index) {
                indices.push(gpu.index);
            }
        }
    }
    let mut remarks: Vec<_> = about.into_iter().collect();
    remarks.sort_by_key(|(_, indices)| indices.first().copied());
    remarks
}

pub fn video_on(gpu: &Gpu) -> Vec<String> {
    let remark = |process: &Process| {
        Some(format!("{} for {}", process.video_text()?, process.program_and_arguments().0))
    };
    gpu.processes.items().iter().filter_map(remark).collect()
}

pub fn advice_on(gpu: &Gpu) -> Vec<String> {
    gpu.advice().into_iter().map(String::from).collect()
}

/// Says why values are missing or partial, and lists the GPU's faults. A sensor that the card lacks
/// is not worth a note, but an unknown load or memory always is.
pub fn notes_on(gpu: &Gpu) -> Vec<String> {
    let essential: [&dyn Explained; 3] =
        [&gpu.busy_percent, &gpu.memory.used_bytes, &gpu.memory.total_bytes];
    let others: [&dyn Explained; 4] =
        [&gpu.temperature_celsius, &gpu.power_watts, &gpu.clock_mhz, &gpu.processes];
    let foreign =
        gpu.processes.items().iter().filter(|process| process.state == ProcessState::Foreign);
    let left_out = |reason| matches!(reason, Reason::Unsupported | Reason::NotRequested);
    let whys = essential
        .iter()
        .filter_map(|reading| reading.missing().or(reading.partial()))
        .chain(others.iter().filter_map(|reading| {
            reading.missing().filter(|why| !left_out(why.reason)).or(reading.partial())
        }))
        .chain(foreign.filter_map(|process| process.command.missing()));
    // The verdict's evidence already gives the first serious fault, or else why the GPU is lost.
    let in_evidence = gpu.faults.items().iter().position(|fault| fault.serious);
    let faults = gpu.faults.items().iter().enumerate().filter(|&(n, _)| Some(n) != in_evidence);
    let is_explained = gpu.state == GpuState::Lost && in_evidence.is_none();
    whys.filter(|_| !is_explained)
        .map(ToString::to_string)
        .chain(faults.map(|(_, fault)| fault.detail.to_string()))
        .collect()
}
