//! Jobs, and the commands that pick GPUs for a job and run it.
#![cfg(feature = "nvidia")]

mod causes;
mod events;
mod launchers;
mod leftovers;
mod outcome;
mod pick;
mod placement;
mod queue;
mod reservations;
mod run;
mod trees;
mod until_end;

const GIB: u64 = 1 << 30;
