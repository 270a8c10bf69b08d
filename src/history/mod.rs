//! Recordings: writing them, keeping them, and reading them back as replays and reports.
//!
//! # Format
//!
//! A recording is the JSON stream in a file: one snapshot on each line, as `snapshot::wire` encodes
//! it. There is no header and no index. Lines are only ever appended, so they are in order of time,
//! and a reader finds a time by bisecting the file.
//!
//! If the name ends in `.gz`, the file is a chain of whole gzip members, each with a few seconds of
//! lines and each added with one write. So the file is valid at every moment, a crash loses at most
//! the last 5 s, and a reader can start at any member or skip a damaged one. `record --dir` writes
//! such a file for each machine and day of UTC, named as `daily_name` says. `docs/reference.md`
//! describes all this for users.
//!
//! # Data flow
//!
//! - Writing: `record` passes a source's snapshots through the `tee` to the `recorder`, which
//!   appends them on its own thread and deletes old days.
//! - Reading: `selection` turns the files and times on the command line into an `archive`, which
//!   merges any number of recordings in order of time. `replay` prints its snapshots, or hands them
//!   to the live view through the `player`. `report` adds them up.
//! - Summing up: a report is made of each `tally` of samples. The recorder and reports keep the
//!   tallies of each day in a `summary`, so that a long report need not read the samples.
//! - At start-up, `folder` reads the configured history folder to fill the charts, and has
//!   `idleness` trace how long each GPU and job has been idle.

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
mod summary;
mod tally;
mod tee;

pub use self::folder::HistoryFolder;
pub use self::record::RecordArgs;
pub use self::recorder::{PRIVATE_MODE, Recorder, is_a_recording};
pub use self::replay::ReplayArgs;
pub use self::report::command::{ReportArgs, run_report};
pub use self::report::output::{Form, render_report};
pub use self::report::{By, Course, Report, Total};
pub use self::tee::{FilteredRecorder, Tee};
