//! The ranges of values that a GPU's sensors can really have measured.

use super::Attempt;
use super::reading::within;

pub const MAX_MHZ: u64 = 20_000;
pub const MAX_BYTES: u64 = 1 << 50;
/// A power far above any board's, and far below what a counter's glitch gives.
pub const MAX_WATTS: f64 = 5000.0;
pub const MAX_CELSIUS: f64 = 200.0;
pub const MAX_RPM: u64 = 60_000;

pub fn megahertz(value: u64) -> Attempt<u64> {
    within(value, 0, MAX_MHZ)
}

pub fn bytes(value: u64) -> Attempt<u64> {
    within(value, 0, MAX_BYTES)
}

/// Checks the size of a memory, which is never 0.
pub fn capacity(bytes: u64) -> Attempt<u64> {
    within(bytes, 1, MAX_BYTES)
}

pub fn celsius(value: f64) -> Attempt<f64> {
    within(value, -60.0, MAX_CELSIUS)
}
