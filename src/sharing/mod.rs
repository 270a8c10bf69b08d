//! Shares a machine's GPUs among its users, with no daemon.
//!
//! `pick` watches snapshots until enough GPUs are free, and prints their ids. `run` takes GPUs in
//! the same way if asked to, runs a command on them, and reports what the command did. Both keep
//! other callers off through `reservations`, which also holds the queue of callers that wait.
//! `owners` reads those reservations back into each snapshot, so that every view can show who holds
//! a GPU.

mod owners;
pub mod pick;
mod reservations;
pub mod run;

pub use self::owners::Owners;
pub use self::pick::PickArgs;
pub use self::run::RunArgs;
