//! Reservations of GPUs, and the queue for them, with no daemon and no file.
//!
//! Each is a listening Unix socket with a name in Linux's abstract namespace. Only one process can
//! have a name, any user can take one, and the kernel frees it when its holder dies. No data is
//! sent or read: the kernel itself says who holds a socket.

mod postings;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use jiff::{SignedDuration, Timestamp};
use rustix::io::{FdFlags, fcntl_setfd};

pub use self::postings::Vacancy;
use crate::platform::native::{bind_name, holder_of_name};
use crate::platform::{Root, SocketHolder, ancestor_pids, startup};

/// A caller that is stopped while it has the lock holds the others up for no longer.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// Likewise for one that is stopped in the queue.
const TICKET_LIFE: SignedDuration = SignedDuration::from_secs(15);
const RETRY_ACCEPT: Duration = Duration::from_secs(1);
/// Ends the name of a GPU that is shared out within a `gputop run`.
const WITHIN: char = '+';
const QUEUE: &str = "/queue/";

/// The names that belong to one machine, or to one stand-in for a machine.
#[derive(Clone)]
pub struct Reservations {
    prefix: String,
}

/// Lasts until it is dropped, or its process dies.
#[derive(Default)]
pub struct Held(Vec<UnixListener>);

impl Reservations {
    pub fn of(root: &Root) -> Self {
        // Another tree's GPUs may have this machine's addresses.
        let tree = root.dir("").path().canonicalize().ok().filter(|_| !root.is_live());
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let scope = tree.map(|tree| format!("-{:x}", hasher.hash_one(tree)));
        Self { prefix: format!("gputop{}", scope.unwrap_or_default()) }
    }

    pub fn simulated() -> Self {
        Self { prefix: "gputop-demo".into() }
    }

    pub fn holder(&self, gpu: &str) -> Option<SocketHolder> {
        outermost_holder(&format!("{}/gpu/{gpu}", self.prefix))
    }

    /// As [`Self::holder`], for a caller that may run within a `gputop run`.
    pub fn other_holder(&self, gpu: &str) -> Option<SocketHolder> {
        outermost_holder(&self.own_name(gpu))
    }

    /// What a `gputop run` holds is there for its command to share out, under names of its own.
    fn own_name(&self, gpu: &str) -> String {
        let mut name = format!("{}/gpu/{gpu}", self.prefix);
        let is_above = |pid| ancestor_pids(std::process::id()).any(|ancestor| ancestor == pid);
        while holder_of_name(&name).and_then(|holder| holder.pid).is_some_and(is_above) {
            name.push(WITHIN);
        }
        name
    }

    /// Lets one caller at a time look and choose, so that two do not each get half of what they need.
    pub fn lock(&self) -> Held {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            match bind_name(&format!("{}/lock", self.prefix)) {
                Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(2));
                }
                outcome => return Held(outcome.into_iter().collect()),
            }
        }
    }

    /// All of them or none.
    pub fn reserve(&self, gpus: &[&str]) -> io::Result<Held> {
        gpus.iter().map(|gpu| bind_name(&self.own_name(gpu))).collect::<io::Result<_>>().map(Held)
    }

    /// Queues for these GPUs, as a caller that came at that time. It has to be renewed.
    pub fn queue(&self, gpus: &[&str], since: Timestamp) -> Held {
        let [since, renewed] = [since, Timestamp::now()].map(Timestamp::as_microsecond);
        let ticket = format!("{QUEUE}{since:x}/{renewed:x}/{:x}", std::process::id());
        Held(
            gpus.iter().filter_map(|gpu| bind_name(&(self.own_name(gpu) + &ticket)).ok()).collect(),
        )
    }

    /// Those of these GPUs that a caller from before that time queues for, with the PID it gives.
    pub fn awaited<'a>(&self, gpus: &[&'a str], before: Timestamp) -> HashMap<&'a str, u32> {
        let names = names_starting_with(&self.prefix);
        let tickets = names.iter().filter_map(|name| name.split_once(QUEUE));
        let earlier: HashMap<&str, u32> = tickets
            .filter_map(|(name, ticket)| Some((name, earlier_caller(ticket, before)?)))
            .collect();
        gpus.iter().filter_map(|&gpu| Some((gpu, *earlier.get(&*self.own_name(gpu))?))).collect()
    }
}

/// The names in the abstract namespace that anyone holds now.
fn names_starting_with(prefix: &str) -> Vec<String> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let names = table.lines().filter_map(|line| Some(line.split_once(" @")?.1));
    names.filter(|name| name.starts_with(prefix)).map(String::from).collect()
}

/// Whether a name that was renewed at this microsecond still counts.
fn is_fresh(renewed: i64, life: SignedDuration) -> bool {
    Timestamp::from_microsecond(renewed)
        .is_ok_and(|it| Timestamp::now().duration_since(it).abs() < life)
}

/// Nothing if the ticket is later, or has not been renewed.
fn earlier_caller(ticket: &str, before: Timestamp) -> Option<u32> {
    let mut numbers = ticket.split('/').map(|digits| i64::from_str_radix(digits, 16).ok());
    let (since, renewed, pid) = (numbers.next()??, numbers.next()??, numbers.next()??);
    pid.try_into()
        .ok()
        .filter(|_| since < before.as_microsecond() && is_fresh(renewed, TICKET_LIFE))
}

/// A caller within a `gputop run` may outlive it.
fn outermost_holder(name: &str) -> Option<SocketHolder> {
    holder_of_name(name).or_else(|| holder_of_name(&format!("{name}{WITHIN}")))
}

impl Held {
    /// Takes what [`Self::hand_to`] gave this process. Call this once, before any socket is opened.
    pub fn inherited() -> Self {
        Self(startup::inherited_listeners())
    }

    /// Keeps the reservation for as long as this process lives. Each question about its holder stays in the
    /// socket's backlog until it is accepted, and a full backlog tells nobody who the holder is.
    pub fn keep(self) -> io::Result<()> {
        for listener in self.0 {
            let answer = move || {
                for _failure in listener.incoming().filter(Result::is_err) {
                    thread::sleep(RETRY_ACCEPT);
                }
            };
            thread::Builder::new().name("reservation".into()).spawn(answer)?;
        }
        Ok(())
    }

    /// Hands it to this command, which outlives this process.
    pub fn hand_to(self, mut holder: Command) -> io::Result<()> {
        startup::close_all_on_exec();
        self.0.iter().try_for_each(|listener| fcntl_setfd(listener, FdFlags::empty()))?;
        holder.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        holder.process_group(0).spawn().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let now = Timestamp::now();
        let ticket = format!("1/{:x}/2a", now.as_microsecond());
        assert_eq!(earlier_caller(&ticket, now), Some(42));
        crate::testing::fuzz_text(&[&ticket], |ticket| _ = earlier_caller(ticket, now));
    }
}
