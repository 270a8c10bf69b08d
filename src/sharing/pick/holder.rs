//! The process that keeps a reservation after `gputop pick` has exited.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::choice::vendor_of;
use super::{PickArgs, partitions};
use crate::backends::Demand;
use crate::command::{Context, Exit, Feed};
use crate::sharing::reservations::Held;
use crate::snapshot::Gpu;
use crate::snapshot::text::join;

/// How long GPUs are held if `--reserve` gives no time: long enough for a framework to load and
/// take them.
const IMPLIED_TIME: Duration = Duration::from_secs(60);
const INTERVAL: Duration = Duration::from_millis(500);

/// Returns a command that repeats this invocation of gputop, as the holder of `gpus`.
pub fn command(gpus: &[Gpu]) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("gputop").args(env::args_os().skip(1).filter(|word| word != "--"));
    command.arg(format!("--hold={}", join(gpus.iter().map(|gpu| &gpu.id), ",")));
    command
}

/// Acts as the holder. The reservation is a set of inherited sockets, so it ends when this process
/// does.
pub fn run(context: &Context, args: &PickArgs) -> Result<Exit> {
    Held::inherited().keep()?;
    // With `--free` the GPUs are shared, so a job seen on them may be someone else's. They are then
    // held for a fixed time.
    if let Some(time) = args.reserve.or(args.need.free.map(|_| IMPLIED_TIME)) {
        thread::sleep(time);
        return Ok(Exit::SUCCESS);
    }
    // Release the GPUs once the job has started on them. The job itself then keeps others off, and
    // the next caller need not wait after it has ended.
    let (deadline, mut unused) = (Instant::now() + IMPLIED_TIME, args.hold.clone());
    let feed = Feed::of_vendors(context, &[vendor_of(context)?], Demand::gauges(INTERVAL))?;
    for snapshot in feed.flatten() {
        let gpus = if args.partition { partitions::of(&snapshot.gpus) } else { snapshot.gpus };
        let is_used = |gpu: &&Gpu| gpu.processes.items().iter().any(|process| process.compute);
        unused.retain(|id| !gpus.iter().filter(is_used).any(|gpu| *gpu.id == **id));
        if unused.is_empty() || Instant::now() >= deadline {
            break;
        }
    }
    Ok(Exit::SUCCESS)
}
