//! `--ssh`: watches other machines, by running `gputop --json` on each through the system's `ssh`.
//!
//! - [`invocation`] builds the command that the hosts run.
//! - [`connection`] gives each host a thread, which runs that command, queues the snapshots that it
//!   prints, and starts it again when it ends.
//! - [`source`] collects the queues in one batch for each interval. A host that gives no data is
//!   represented by an empty snapshot that says why.
//!
//! A connection waits for its turn with the [`pacer`], starts and ends the process with [`ssh`],
//! finds the cause of a failure with [`stderr`], and sends gputop to a host with [`copy`].

mod connection;
mod copy;
mod invocation;
mod pacer;
mod source;
mod ssh;
mod stderr;

use anyhow::Result;

use self::invocation::Invocation;
use self::source::Ssh;
use crate::backends::Demand;
use crate::command::Context;
use crate::sources::periodic::FirstSnapshot;
use crate::sources::{Source, Waker};

/// Starts connecting to the hosts of `--ssh`.
pub fn open(
    context: &Context,
    demand: Demand,
    first_snapshot: FirstSnapshot,
    waker: Waker,
) -> Result<Box<dyn Source>> {
    let (hosts, timeout) = (context.flags.hosts.names(), context.flags.machine.timeout);
    let invocation = Invocation::of(context, demand)?;
    Ok(Box::new(Ssh::start(&hosts, invocation, demand.interval, timeout, first_snapshot, waker)?))
}
