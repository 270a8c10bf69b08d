//! A stand-in for libcupti's PM sampling, and for the four calls of libcuda that lead to it.
//!
//! The stand-in refuses a block of the wrong size and a call out of order. It shares no definition
//! with gputop: sizes and offsets are those that a C compiler gives for CUPTI 12.9's headers.

mod cuda;
mod host;
mod library;
mod sampling;

use serde::{Deserialize, Serialize};

/// Names the scenario's file, which is read at every call.
pub const SCENARIO_VARIABLE: &str = "STAND_IN_CUPTI";
/// Beside the scenario, a line for each call: the process, the name, and any breach of the rules.
pub const LOG_EXTENSION: &str = "log";
pub const BREACH: &str = "BREACH";
/// Every sample is this long.
pub const SAMPLE_SECONDS: f64 = 0.01;
/// How many samples the hardware holds at each look, which is more than fit in one image.
pub const SAMPLES_IN_A_BURST: usize = 150;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Scenario {
    /// The GPUs, in CUDA's order.
    pub gpus: Vec<Gpu>,
    /// A call's C name, and the fault that the call has.
    pub fault: Option<(String, Fault)>,
    pub overflow: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Gpu {
    pub uuid: String,
    pub chip: String,
    /// The value of every metric in every sample.
    pub level: f64,
    pub virtualized: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Fault {
    Code(u32),
    Crash,
    /// The call goes on once the scenario has no fault.
    Hang,
}
