//! The processes in `/proc`.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use jiff::{SignedDuration, Timestamp};

use rustix::io::Errno;
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Pid, test_kill_process};

use super::children::Children;
use super::launch::LaunchReader;
use super::procfs_files::{Stat, read_stat, read_status};
use super::sysfs::{Dir, Root};
use super::{cgroup, namespace, pods};
use crate::platform::facts::{GONE, Identity, ProcessTable};
use crate::platform::meter::Meter;
use crate::platform::native::cpu_nanoseconds;
use crate::platform::{Facts, ReportedPid, UserNames};
use crate::snapshot::moment::Moment;
use crate::snapshot::process::{Environment, Lineage};
use crate::snapshot::reading::tenths;
use crate::snapshot::{Fix, ProcessState, Reading, Reason, Why, Workload, WorkloadKind};

/// How often a process's identity is read again. Programs rewrite their command line and change
/// user as they run.
const REREAD_IDENTITY: Duration = Duration::from_secs(30);
/// How long after its start a process may still be setting itself up.
const YOUTH: SignedDuration = SignedDuration::from_secs(60);
/// How long to wait for a command line, which needs the process's memory lock, or for a user's
/// name, which may come from a server.
const LOOK_UP_TIMEOUT: Duration = Duration::from_millis(200);

const BLOCKED: Why = Why::new(Reason::TimedOut, "the process holds its memory lock");
const NO_BOOT_TIME: Why = Why::new(Reason::Unsupported, "/proc/stat has no boot time");
pub const HIDDEN: Why = Why::with_fix(
    Reason::Permission,
    "/proc hides other users' processes; run as root",
    Fix::SeeOtherUsers,
);
pub const FOREIGN: Why = Why::new(
    Reason::Permission,
    "processes outside this PID namespace cannot be seen; start the container with --pid=host",
);

/// Whether a local process is the one that the driver means by its PID.
#[derive(Clone, Copy, PartialEq)]
enum PidMatch {
    Confirmed,
    Refuted,
    /// The process's descriptors cannot be checked, because it belongs to another user.
    Unknowable,
    /// No driver named the process. It is a parent or a child of one that a driver named.
    Relative,
}

struct Tracked {
    identity: Identity,
    pid_match: PidMatch,
    reread_at: Instant,
    cpu: Meter,
    cpu_nanoseconds: u64,
    resident_bytes: u64,
    zombie: bool,
}

pub struct Processes {
    root: Root,
    proc: Dir,
    nested: bool,
    is_ours: bool,
    tracked: HashMap<u32, Tracked>,
    user_names: UserNames,
    launches: LaunchReader,
    children: Children,
    boot_time: Option<Timestamp>,
}

impl Processes {
    pub fn new(root: &Root) -> Self {
        let proc = root.dir("proc");
        Self {
            root: root.clone(),
            nested: namespace::is_nested(&proc),
            is_ours: namespace::own_pid(&proc).is_some(),
            boot_time: boot_time(&proc),
            proc,
            tracked: HashMap::new(),
            user_names: UserNames::new(LOOK_UP_TIMEOUT),
            launches: LaunchReader::new(LOOK_UP_TIMEOUT),
            children: Children::default(),
        }
    }
}

impl ProcessTable for Processes {
    fn inspect(&mut self, reported_pids: &[ReportedPid]) -> HashMap<u32, Facts> {
        let mut facts = HashMap::new();
        for reported in reported_pids {
            let pid = reported.pid;
            // A relative that has begun to use a GPU is read afresh, this time with its
            // environment.
            if self.tracked.get(&pid).is_some_and(|known| known.pid_match == PidMatch::Relative) {
                self.tracked.remove(&pid);
            }
            facts.entry(pid).or_insert_with(|| self.read(pid, Some(reported)));
        }
        // A PID that cannot be checked is believed only if the driver named others too, and none of
        // them is foreign.
        let numbering_differs =
            facts.len() < 2 || facts.values().any(|f| f.state == ProcessState::Foreign);
        for (pid, facts) in facts.iter_mut().filter(|_| numbering_differs) {
            if self.tracked.get(pid).is_some_and(|known| known.pid_match == PidMatch::Unknowable) {
                *facts = Facts::absent(ProcessState::Foreign, &FOREIGN);
            }
        }
        facts
    }

    fn relative(&mut self, pid: u32) -> Facts {
        self.read(pid, None)
    }

    fn list_children(&mut self) {
        self.children.refresh(&self.proc, Instant::now());
    }

    fn children(&self, pid: u32) -> Vec<u32> {
        self.children.of(pid).collect()
    }

    fn forget_all_but(&mut self, facts: &HashMap<u32, Facts>) {
        self.tracked.retain(|pid, _| facts.contains_key(pid));
    }
}

impl Processes {
    fn read(&mut self, pid: u32, reported: Option<&ReportedPid>) -> Facts {
        let now = Instant::now();
        let clock = self.is_ours.then(|| cpu_nanoseconds(pid)).flatten();
        // A process that has had no CPU time since the last look cannot have changed, unless its
        // parent has ended.
        let has_parent = |known: &Tracked| {
            let parent = known.identity.parent_pid.as_ref().ok().filter(|&&parent| parent > 1);
            parent.is_none_or(|&parent| cpu_nanoseconds(parent).is_some())
        };
        let unchanged = |known: &Tracked| {
            Some(known.cpu_nanoseconds) == clock && now < known.reread_at && has_parent(known)
        };
        if !self.tracked.get(&pid).is_some_and(unchanged) {
            match read_stat(&self.proc, pid) {
                Ok(stat) => self.update(pid, reported, &stat, clock, now),
                Err(error) => return self.explain_absence(pid, &error),
            }
        }
        match self.tracked.get_mut(&pid).filter(|tracked| tracked.pid_match != PidMatch::Refuted) {
            None => Facts::absent(ProcessState::Foreign, &FOREIGN),
            Some(tracked) => Facts {
                state: if tracked.zombie { ProcessState::Zombie } else { ProcessState::Running },
                identity: Ok(tracked.identity.clone()),
                user: tracked
                    .identity
                    .uid
                    .map_or(Reading::Missing(GONE), |uid| self.user_names.of(uid)),
                cpu_percent: tracked
                    .cpu
                    .per_second(Ok(tracked.cpu_nanoseconds))
                    .map(|rate| tenths(rate / 1e7)),
                host_memory_bytes: Ok(tracked.resident_bytes),
                waits: None,
            },
        }
    }

    fn update(
        &mut self,
        pid: u32,
        reported: Option<&ReportedPid>,
        stat: &Stat,
        clock: Option<u64>,
        now: Instant,
    ) {
        let known = self
            .tracked
            .remove(&pid)
            .filter(|known| known.identity.start_ticks == Some(stat.start_ticks));
        let mut tracked = match known {
            Some(known) if now < known.reread_at && known.identity.name == stat.name => known,
            known => self.identify(pid, reported, stat, known, now),
        };
        let tick = 1_000_000_000 / clock_ticks_per_second();
        tracked.cpu_nanoseconds = clock.unwrap_or(stat.cpu_ticks.saturating_mul(tick));
        tracked.resident_bytes = stat.resident_pages.saturating_mul(page_size() as u64);
        tracked.zombie = stat.state == 'Z';
        tracked.identity.parent_pid = Ok(stat.parent_pid);
        // The kernel gives 0 for what lies outside our PID namespace, or may not be read.
        let known = |id: i32| u32::try_from(id).ok().filter(|&id| id > 0);
        let lineage = &mut tracked.identity.lineage;
        (lineage.session, lineage.process_group) = (known(stat.session), known(stat.process_group));
        lineage.stack_address = stat.stack_address;
        lineage.ignores_hangup = stat.ignored_signals & (1 << (libc::SIGHUP - 1)) != 0;
        self.tracked.insert(pid, tracked);
    }

    fn explain_absence(&self, pid: u32, error: &io::Error) -> Facts {
        let exists_unseen = || {
            let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
            self.is_ours && pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::PERM))
        };
        let was_here =
            self.tracked.get(&pid).is_some_and(|known| known.pid_match != PidMatch::Refuted);
        match error.kind() {
            io::ErrorKind::InvalidData => {
                Facts::unknown(&Reason::Failed.because("its /proc/PID/stat is malformed"))
            }
            io::ErrorKind::PermissionDenied => Facts::unknown(&HIDDEN),
            _ if self.nested && !was_here => Facts::absent(ProcessState::Foreign, &FOREIGN),
            _ if exists_unseen() => Facts::unknown(&HIDDEN),
            _ => Facts::absent(ProcessState::Gone, &GONE),
        }
    }

    fn identify(
        &mut self,
        pid: u32,
        reported: Option<&ReportedPid>,
        stat: &Stat,
        before: Option<Tracked>,
        now: Instant,
    ) -> Tracked {
        let dir = self.proc.join(pid.to_string());
        let name = stat.name.clone();
        let launch = self.launches.read(pid, &dir, reported.is_some());
        let since_boot = stat.start_ticks.saturating_mul(1000) / clock_ticks_per_second();
        let after = |boot: Timestamp| boot.checked_add(Duration::from_millis(since_boot)).ok();
        let started = self.boot_time.and_then(after);
        // A young process is read again soon, since many rename themselves as they start.
        let is_old = started.is_some_and(|time| Timestamp::now().duration_since(time) > YOUTH);
        let settled = (before.is_some() || is_old) && launch.is_some();
        let earlier = before.as_ref().map(|known| &known.identity);
        let had_title = earlier.is_some_and(|earlier| earlier.lineage.has_title);
        let has_title = launch.as_ref().map_or(had_title, |launch| launch.has_title);
        let status = read_status(&dir);
        let (command, environment) = match (launch, earlier) {
            (Some(launch), _) => (launch.command, launch.environment.map(Arc::new)),
            (None, Some(earlier)) => (Some(earlier.command.clone()), earlier.environment.clone()),
            (None, None) => (None, Err(BLOCKED)),
        };
        let pid_match = match (&before, reported) {
            (_, None) => PidMatch::Relative,
            (Some(known), _) if known.pid_match == PidMatch::Confirmed => PidMatch::Confirmed,
            _ if !self.nested => PidMatch::Confirmed,
            (_, Some(reported)) if stat.state == 'Z' => {
                match_pid(&living_thread(&dir), reported.device_files)
            }
            (_, Some(reported)) => match_pid(&dir, reported.device_files),
        };
        let identity = Identity {
            start_ticks: Some(stat.start_ticks),
            started: started.map(Moment).ok_or(NO_BOOT_TIME),
            parent_pid: Ok(0),
            lineage: Lineage {
                is_init: pid == 1 || status.inner_pid == Some(1),
                has_title,
                ..Lineage::default()
            },
            command: command.unwrap_or_else(|| name.clone()),
            name,
            uid: status.real_uid.or_else(|| Some(dir.path().metadata().ok()?.uid())),
            workload: workload(&self.root, &dir, environment.as_deref().ok()),
            environment,
        };
        let reread_at = now + if settled { REREAD_IDENTITY } else { Duration::from_secs(1) };
        Tracked {
            identity,
            pid_match,
            reread_at,
            cpu: before.map(|known| known.cpu).unwrap_or_default(),
            cpu_nanoseconds: 0,
            resident_bytes: 0,
            zombie: false,
        }
    }
}

/// Reads the boot time. `/proc/stat` gives it after a line for each CPU, so the whole of a possibly
/// large file is read.
fn boot_time(proc: &Dir) -> Option<Timestamp> {
    let text = fs::read_to_string(proc.path().join("stat")).ok()?;
    Timestamp::from_second(text.lines().find_map(|line| line.strip_prefix("btime ")?.parse().ok())?)
        .ok()
}

/// Finds a process's workload from its cgroup. Slurm may be set up without cgroups, so the
/// environment can name a job too.
fn workload(root: &Root, process: &Dir, environment: Option<&Environment>) -> Option<Workload> {
    let cgroups = process.text("cgroup").unwrap_or_default();
    let mut of_cgroup = cgroup::workload(&cgroups);
    if let Some(Workload { kind: WorkloadKind::Kubernetes, id, pod }) = &mut of_cgroup {
        *pod = pods::find(root, id, &cgroups).map(Box::new);
    }
    let job = environment.and_then(|environment| environment.slurm_job);
    match (of_cgroup, job) {
        (None | Some(Workload { kind: WorkloadKind::Systemd, .. }), Some(job)) => {
            Some(Workload::new(WorkloadKind::Slurm, job.to_string().into()))
        }
        (of_cgroup, _) => of_cgroup,
    }
}

/// Returns the folder of a thread that is still running. A zombie's descriptors are listed only
/// under such threads.
fn living_thread(zombie: &Dir) -> Dir {
    let mut threads = zombie.join("task").numbered("").into_iter().map(|(_, thread)| thread);
    threads.find(|thread| thread.name() != zombie.name()).unwrap_or_else(|| zombie.clone())
}

fn match_pid(process: &Dir, device_files: &[&str]) -> PidMatch {
    let holds_device = || -> io::Result<bool> {
        for entry in fs::read_dir(process.path().join("fd"))? {
            match fs::read_link(entry?.path()) {
                Ok(target)
                    if device_files.iter().any(|file| target.to_string_lossy().contains(file)) =>
                {
                    return Ok(true);
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                _ => {}
            }
        }
        Ok(false)
    };
    match holds_device() {
        Ok(true) => PidMatch::Confirmed,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => PidMatch::Unknowable,
        _ => PidMatch::Refuted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::linux::waits::WaitReader;

    #[test]
    fn fuzz() {
        let stat = format!(
            "42 (python) R 1 1 1 0 -1 0 0 0 0 0 5 5 0 0 20 0 1 0 900 0 100{}",
            " 0".repeat(28)
        );
        let files = [
            ("proc/stat", "cpu  100 0 100 800 0 0 0 0 0 0\nbtime 1700000000"),
            ("proc/2/comm", "kthreadd"),
            ("proc/42/stat", &stat),
            ("proc/42/status", "Uid:\t0\t0\t0\t0"),
            ("proc/42/cmdline", "python\0train.py\0"),
            ("proc/42/environ", "RANK=3\0WORLD_SIZE=8\0MASTER_PORT=29500\0SLURM_JOB_ID=7\0"),
            ("proc/42/cgroup", "0::/job"),
            ("proc/42/task/42/stat", &stat),
            ("proc/42/task/42/schedstat", "1000 2000 3"),
            ("sys/fs/cgroup/job/cpu.stat", "nr_periods 100\nnr_throttled 40"),
        ];
        let rank = crate::testing::fuzz_files(&files, |folder| {
            let (root, mut waits) = (Root::at(folder.path()), WaitReader::default());
            drop([0, 1].map(|_| waits.read(&root, &[42].into())));
            let reported = ReportedPid { pid: 42, compute: true, device_files: &[] };
            let mut process = crate::snapshot::Process::new(42);
            Processes::new(&root).inspect(&[reported]).remove(&42)?.apply_to(&mut process);
            process.rank
        });
        assert_eq!(rank, Some(3));
    }
}
