//! Tests of the real binary, on machines that the tests build. No test needs a GPU, root or the
//! network, except those marked `#[ignore]`, which say what they need.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod amd;
mod apple;
mod builds;
mod counters;
mod doctor;
mod drm;
mod fleet;
mod health;
mod input;
mod intel;
mod jobs;
mod layers;
mod live;
mod log;
mod manual;
mod nvidia;
mod outputs;
mod pmu;
mod processes;
mod recordings;
#[cfg(feature = "nvidia")]
mod secrets;
#[cfg(feature = "nvidia")]
mod servers;
mod sleep;
mod specs;
mod stalls;
mod status_lines;
mod support;
mod why;
