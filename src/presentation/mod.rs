//! How the model is worded and laid out, where the live view and the printed tables agree.

pub mod columns;
pub mod inference;
pub mod missing;
mod phrases;
pub mod settings;
pub mod text;
