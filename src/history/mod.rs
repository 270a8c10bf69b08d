//! Recordings.

mod archive;
mod daily_name;
mod folder;
mod idleness;
mod player;
pub mod record;
mod recorder;
pub mod replay;
mod report;
mod selection;
mod tee;
#[cfg(test)]
mod tests;

pub use self::folder::HistoryFolder;
pub use self::record::RecordArgs;
pub use self::recorder::{PRIVATE_MODE, Recorder};
pub use self::replay::ReplayArgs;
pub use self::report::command::{ReportArgs, render_report, run_report};
pub use self::report::{Report, Total};
pub use self::tee::{FilteredRecorder, Tee};
