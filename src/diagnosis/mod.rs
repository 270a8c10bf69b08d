//! Diagnosis.

pub mod idleness;
pub mod jobs;
pub mod judge;
