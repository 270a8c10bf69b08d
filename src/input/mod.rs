//! Values as people type them, in a flag, a file or the live view. Each kind is parsed here alone.

pub mod duration;
pub mod filter;
pub mod gpu_selector;
pub mod hosts;
pub mod list;
pub mod quantity;
pub mod time;
pub mod values;
