//! Language models: whether one fits a card, how fast it could run, and how fast it does run.
//!
//! [`model_file`] reads the headers of a model's files into its [`weights`] and its [`kv_cache`].
//! From those and a card's specs, [`fit`] works out the memory that the model needs, and the
//! ceiling on its tokens per second. Two features build on that:
//!
//! - `gputop specs` is [`command`]. It prints the [`sheets`] of the cards, and of a model on them.
//! - `--servers` is [`servers`]. It asks the running inference servers for their load, and adds the
//!   answers and the ceiling to each snapshot. [`text`] puts them into words for the views.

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
