//! Language models.

mod command;
mod fit;
mod kv_cache;
mod model_file;
mod servers;
mod sheets;
mod text;
mod weights;

pub use self::command::{SpecsArgs, run_specs};
pub use self::servers::Servers;
pub use self::text::{server_hint, summaries, tokens};
