//! Snapshots as text, CSV, Prometheus metrics and recordings. JSON is `model::wire`.

mod brief;
mod csv;
mod events;
#[cfg(test)]
mod metrics_page;
mod notifier;
mod printer;
mod prometheus;
pub mod serve;
mod template;
#[cfg(test)]
mod tests;
mod text;

pub use self::csv::escape_formula;
pub use self::events::{Event, EventKind};
pub use self::notifier::{LAST_WAIT, Notifier};
pub use self::printer::{Format, Printer};
pub use self::serve::ServeArgs;
pub use self::text::Readable;
