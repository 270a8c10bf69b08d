//! Reads a Mac's processes. Only root learns more than the name of another user's process.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::open_system;
use crate::platform::facts::{GONE, Identity, ProcessTable};
use crate::platform::meter::Meter;
use crate::platform::secrets::command_line;
use crate::platform::{Facts, ReportedPid, UserNames};
use crate::snapshot::moment::Moment;
use crate::snapshot::process::Lineage;
use crate::snapshot::reading::tenths;
use crate::snapshot::text::join;
use crate::snapshot::{Attempt, Fix, ProcessState, Reading, Reason, Text, Why};

const LOOK_UP_TIMEOUT: Duration = Duration::from_millis(200);

const PRIVATE: Why = Why::with_fix(
    Reason::Permission,
    "macOS tells it only to the process's owner and to root",
    Fix::SeeOtherUsers,
);
const NO_ENVIRONMENT: Why = Why::new(Reason::Unsupported, "it is read only on Linux");

pub struct Processes {
    system: Attempt<System>,
    /// The CPU meters, by PID and start time.
    cpu: HashMap<(u32, u64), Meter>,
    user_names: UserNames,
}

/// Reads one process afresh, without a table.
pub fn look_up<T>(pid: u32, read: impl FnOnce(&Process) -> T) -> Option<T> {
    let (mut system, pid) = (open_system().ok()?, Pid::from_u32(pid));
    let only = ProcessesToUpdate::Some(&[pid]);
    system.refresh_processes_specifics(only, true, ProcessRefreshKind::nothing());
    system.process(pid).map(read)
}

impl Processes {
    pub fn new() -> Self {
        let user_names = UserNames::new(LOOK_UP_TIMEOUT);
        Self { system: open_system(), cpu: HashMap::new(), user_names }
    }

    fn read(&mut self, pid: u32) -> Facts {
        let wanted = ProcessRefreshKind::nothing().with_cpu().with_memory();
        let wanted = wanted.with_cmd(UpdateKind::Always).with_user(UpdateKind::Always);
        let number = Pid::from_u32(pid);
        let system = match &mut self.system {
            Ok(system) => system,
            Err(why) => return Facts::unknown(why),
        };
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[number]), true, wanted);
        let Some(process) = system.process(number) else {
            return Facts::absent(ProcessState::Gone, &GONE);
        };
        let uid = process.user_id().map(|uid| **uid);
        // sysinfo gives zeros for what it was refused.
        let if_open = |value: u64| uid.and(Some(value)).ok_or(PRIVATE);
        let cpu = self.cpu.entry((pid, process.start_time())).or_default();
        let milliseconds_a_second = cpu.per_second(if_open(process.accumulated_cpu_time()));
        Facts {
            state: ProcessState::Running,
            identity: Ok(identify(process, uid, if_open(process.start_time()))),
            user: uid.map_or(Reading::Missing(PRIVATE), |uid| self.user_names.of(uid)),
            cpu_percent: milliseconds_a_second.map(|rate| tenths(rate / 10.0)),
            host_memory_bytes: if_open(process.memory()),
            waits: None,
        }
    }
}

fn identify(process: &Process, uid: Option<u32>, started: Attempt<u64>) -> Identity {
    let name = Text::new(&process.name().to_string_lossy());
    let command = command_line(&join(process.cmd().iter().map(|word| word.display()), "\0"));
    let moment = |seconds: u64| Timestamp::from_second(seconds.try_into().ok()?).ok().map(Moment);
    Identity {
        start_ticks: started.clone().ok(),
        started: started.and_then(|seconds| moment(seconds).ok_or(PRIVATE)),
        parent_pid: process.parent().map(Pid::as_u32).ok_or(PRIVATE),
        lineage: Lineage {
            session: process.session_id().map(Pid::as_u32),
            is_init: process.pid().as_u32() == 1,
            ..Lineage::default()
        },
        environment: Err(NO_ENVIRONMENT),
        command: if command.is_empty() { name.clone() } else { command },
        name,
        uid,
        workload: None,
    }
}

impl ProcessTable for Processes {
    fn inspect(&mut self, reported: &[ReportedPid]) -> HashMap<u32, Facts> {
        reported.iter().map(|reported| (reported.pid, self.read(reported.pid))).collect()
    }

    fn relative(&mut self, pid: u32) -> Facts {
        self.read(pid)
    }

    fn list_children(&mut self) {
        let wanted = ProcessRefreshKind::nothing().without_tasks();
        if let Ok(system) = &mut self.system {
            system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        }
    }

    fn children(&self, pid: u32) -> Vec<u32> {
        let is_child = |process: &&Process| process.parent() == Some(Pid::from_u32(pid));
        let all = self.system.iter().flat_map(|system| system.processes().values());
        all.filter(is_child).map(|it| it.pid().as_u32()).collect()
    }

    fn forget_all_but(&mut self, facts: &HashMap<u32, Facts>) {
        self.cpu.retain(|(pid, _), _| facts.contains_key(pid));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_is_described_while_it_lives() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let (mut table, pid) = (Processes::new(), child.id());
        table.list_children();
        assert!(table.children(std::process::id()).contains(&pid));
        let mut described = std::iter::repeat_with(|| table.relative(pid).process(pid).unwrap());
        let process = described.find(|it| it.command == Reading::Value("sleep 60".into())).unwrap();
        assert_eq!(process.parent_pid.get(), Some(std::process::id()));
        assert_eq!(process.uid, Some(rustix::process::getuid().as_raw()));
        assert_eq!(process.start_ticks, look_up(pid, Process::start_time));
        assert_eq!(table.relative(pid).cpu_percent.ok().map(f64::is_finite), Some(true));

        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(table.relative(pid).state, ProcessState::Gone);
    }
}
