//! Turns snapshots into output for people and other programs. Snapshots take one of three ways:
//!
//! - To stdout. [`printer`] picks the format that the flags name: [`text`], [`brief`], [`csv`],
//!   a [`template`], or JSON, which `snapshot::wire` encodes.
//! - To Prometheus. [`serve`] keeps the latest snapshot of each host, and answers a scrape with the
//!   page that [`prometheus`] makes of them.
//! - To the command of `--on-event`. [`events`] finds what has changed between snapshots, and
//!   [`notifier`] runs the command for each event.

mod brief;
mod csv;
mod events;
#[cfg(test)]
mod metrics_page;
mod notifier;
mod printer;
mod prometheus;
mod serve;
mod template;
#[cfg(test)]
mod tests;
mod text;

pub use self::csv::escape_formula;
pub use self::events::{Event, EventKind};
pub use self::notifier::{LAST_WAIT, Notifier};
pub use self::printer::{Format, Printer};
pub use self::serve::{ServeArgs, run_serve};
pub use self::text::Readable;
