//! The command line that runs gputop on a host.

use std::io;
use std::time::Duration;

use super::copy::Binary;
use crate::backends::{Demand, StacksOf};
use crate::command::Context;
use crate::command::flags::Flags;
use crate::input::filter::Filter;
use crate::snapshot::text::join;

/// The shortest time that `--timeout` accepts.
const MIN_TIMEOUT: Duration = Duration::from_millis(100);

/// How gputop is run on each host.
pub struct Invocation {
    /// The flags that say what to read. They reach the remote shell, so they must be gputop's own
    /// words, or names that no shell gives a meaning.
    flags: String,
    /// The binary to send to a host that has no gputop, if the user gave `--ssh-copy`.
    pub copy: Option<Binary>,
}

impl Invocation {
    pub fn of(context: &Context, demand: Demand) -> io::Result<Self> {
        let Flags { machine, hosts, monitoring, .. } = &context.flags;
        let vendors = context.filter.vendors.iter().map(|vendor| format!("--{vendor}"));
        let others = [
            match demand.stacks {
                Some(StacksOf::Filtered(time)) => Some(with_stacks(&context.filter, time)),
                _ => None,
            },
            machine.wake.then(|| "--wake".into()),
            monitoring.servers.then(|| "--servers".into()),
            machine.demo.map(|scene| format!("--demo={scene}")),
            // A host may share our config file, and would then run `on_event` a second time.
            context.config.on_event.as_ref().map(|_| "--config /dev/null".into()),
        ];
        let flags = join(vendors.chain(others.into_iter().flatten()), " ");
        Ok(Self { flags, copy: hosts.ssh_copy.then(Binary::own).transpose()? })
    }

    /// The command for the host's shell.
    ///
    /// That shell reads no profile, so its `PATH` may lack the folders that people install into.
    /// `search_home` adds those folders, and the one that holds a copy.
    pub fn command(&self, interval: Duration, timeout: Duration, search_home: bool) -> String {
        let (interval, timeout) = (interval.as_millis(), timeout.max(MIN_TIMEOUT).as_millis());
        let flags = &self.flags;
        let gputop = format!("gputop --json --interval {interval}ms --timeout {timeout}ms {flags}");
        if !search_home {
            return gputop.trim_end().into();
        }
        let cache =
            self.copy.as_ref().map(|copy| format!(":{}", copy.folder())).unwrap_or_default();
        format!("sh -c 'PATH=\"$PATH:$HOME/.cargo/bin:$HOME/.local/bin{cache}\" exec {gputop}'")
    }
}

/// The words that have a host send the stacks of the jobs that `filter` names. A list with a name
/// that is not plain is left out, so the host reads more jobs than are shown.
fn with_stacks(filter: &Filter, time: Duration) -> String {
    let lists = [
        ("gpu", join(&filter.gpus, ",")),
        ("user", join(&filter.users, ",")),
        ("pid", join(&filter.pids, ",")),
        ("job", join(&filter.jobs, ",")),
    ];
    let is_plain =
        |list: &str| list.chars().all(|c| c.is_ascii_alphanumeric() || ",._:-".contains(c));
    let plain = lists.iter().filter(|(_, list)| !list.is_empty() && is_plain(list));
    let flags = join(plain.map(|(flag, list)| format!(" --{flag}={list}")), "");
    format!("why --snapshots --for {}ms{flags}", time.as_millis())
}
