//! The recent values that charts and sparklines draw, kept in memory while the view runs.
//!
//! `tiers` stores up to an hour of one value. `gpu` and `process` hold such a series for each of
//! their metrics, and `host` feeds them from snapshots.

mod gpu;
mod host;
mod process;
mod tiers;

pub use self::gpu::{GpuSeries, Keep};
pub use self::host::HostSeries;
pub use self::process::{InferenceSeries, PROCESS_SECONDS, ProcessSeries};
pub use self::tiers::{Bucket, Series, Window};
