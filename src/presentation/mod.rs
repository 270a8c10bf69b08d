//! Wording and layout of snapshots that the live view and the printed tables share.

pub mod code;
pub mod columns;
pub mod missing;
pub mod phrases;
pub mod table;
pub mod text;

pub const DEMO_LABEL: &str = "DEMO: simulated data";
