//! CUPTI's calls that need no GPU. Every chip schedules as a GH100 does, for the metrics that tests
//! ask for.

use std::ffi::CStr;

use crate::cuda::AVAILABILITY;
use crate::library::{Block, INVALID_PARAMETER, Refusal, Stage, State, require, string};

const CHIPS: [&CStr; 3] = [c"TU104", c"GA100", c"GH100"];

fn exists(metric: &str) -> bool {
    let absent =
        ["t_set_accesses", "TriageA", "bytes_op_"].iter().any(|part| metric.contains(part));
    metric.contains("__") && !absent && !metric.starts_with("lts__average_t_sector_hit_rate")
}

/// A config image is the names of its metrics, a line each.
pub fn passes(config: &[u8]) -> usize {
    let config = String::from_utf8_lossy(config);
    let crowded = config.contains("bank_conflicts") && config.contains("warps_active");
    if crowded || config.contains("lts__t_sector_hit_rate") { 2 } else { 1 }
}

pub fn metrics(state: &mut State, handle: usize) -> Result<&mut Vec<String>, Refusal> {
    let host = state.hosts.get_mut(handle.wrapping_sub(1)).and_then(Option::as_mut);
    host.ok_or(Refusal::Breach("the host object is live"))
}

#[unsafe(no_mangle)]
extern "C" fn cuptiProfilerHostGetSupportedChips(block: Block) -> u32 {
    block.call("cuptiProfilerHostGetSupportedChips", 32, |_, _| {
        block.set(16, CHIPS.len());
        block.set(24, Box::into_raw(Box::new(CHIPS.map(CStr::as_ptr))));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiProfilerHostInitialize(block: Block) -> u32 {
    block.call("cuptiProfilerHostInitialize", 48, |state, _| {
        require(block.get::<u32>(16) == 1, "the type is PM sampling")?;
        if state.stage >= Stage::Profiler {
            let given = block.word(32) != 0 && block.get::<&[u8; 4]>(32) == AVAILABILITY;
            require(given, "a card's availability image is given")?;
        }
        if !CHIPS.iter().any(|chip| chip.to_bytes() == string(block.get(24)).as_bytes()) {
            return Err(Refusal::Code(INVALID_PARAMETER));
        }
        state.hosts.push(Some(Vec::new()));
        block.set(40, state.hosts.len());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiProfilerHostDeinitialize(block: Block) -> u32 {
    block.call("cuptiProfilerHostDeinitialize", 24, |state, _| {
        metrics(state, block.word(16))?;
        state.hosts[block.word(16) - 1] = None;
        require(state.stage < Stage::Enabled, "sampling is disabled first")
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiProfilerHostConfigAddMetrics(block: Block) -> u32 {
    block.call("cuptiProfilerHostConfigAddMetrics", 40, |state, _| {
        let names = block.names(24, 32);
        if names.is_empty() || !names.iter().all(|name| exists(name)) {
            return Err(Refusal::Code(INVALID_PARAMETER));
        }
        metrics(state, block.word(16))?.extend(names);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiProfilerHostGetConfigImageSize(block: Block) -> u32 {
    block.call("cuptiProfilerHostGetConfigImageSize", 32, |state, _| {
        block.set(24, metrics(state, block.word(16))?.join("\n").len());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiProfilerHostGetConfigImage(block: Block) -> u32 {
    block.call("cuptiProfilerHostGetConfigImage", 40, |state, _| {
        block.array(32, 24).copy_from_slice(metrics(state, block.word(16))?.join("\n").as_bytes());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiProfilerHostGetNumOfPasses(block: Block) -> u32 {
    block.call("cuptiProfilerHostGetNumOfPasses", 40, |_, _| {
        block.set(32, passes(block.array(24, 16)));
        Ok(())
    })
}
