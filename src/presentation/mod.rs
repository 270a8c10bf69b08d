//! How the model is worded and laid out, where the live view and the printed tables agree.

pub mod columns;
pub mod missing;
pub mod phrases;
pub mod table;
pub mod text;

pub const DEMO_LABEL: &str = "DEMO: simulated data";
