//! Parses the few fields that gputop needs from `meminfo`, `stat` and `status` in `/proc`.
//!
//! Other lines may be absent, as they are in a capture and under gVisor. The formats are described
//! in the manual page proc(5).

use std::collections::BTreeMap;
use std::io;
use std::str::FromStr;

use super::sysfs::{Dir, field, read_small};
use crate::snapshot::Text;
use crate::snapshot::units::KIB;

/// Returns the size in bytes that the text of `/proc/meminfo` gives under `key`.
pub fn meminfo_bytes(meminfo: &str, key: &str) -> Option<u64> {
    field(meminfo, key, ':')?.strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(KIB)
}

/// The clock ticks since boot, of one core or summed over all.
#[derive(Clone, Copy)]
pub struct CpuTicks {
    pub busy: u64,
    pub total: u64,
}

pub struct HostTicks {
    pub all: CpuTicks,
    /// The ticks of each core by its number. A core that is offline is not listed.
    pub cores: BTreeMap<u32, CpuTicks>,
}

pub fn cpu_ticks(proc: &Dir) -> Option<HostTicks> {
    let text = proc.text("stat").ok()?;
    let core = |line: &str| {
        let (number, columns) = line.strip_prefix("cpu")?.split_once(' ')?;
        Some((number.parse().ok()?, parse_ticks(columns)?))
    };
    let all = parse_ticks(field(&text, "cpu", ' ')?)?;
    Some(HostTicks { all, cores: text.lines().filter_map(core).collect() })
}

fn parse_ticks(columns: &str) -> Option<CpuTicks> {
    // The first eight columns are user, nice, system, idle, iowait, irq, softirq and steal. The
    // guest times after them are already counted in user and nice.
    let columns = columns.split_whitespace().take(8);
    let ticks: Vec<u64> = columns.map(|column| column.parse().ok()).collect::<Option<_>>()?;
    let [_, _, _, idle, ..] = ticks[..] else { return None };
    let iowait = ticks.get(4).unwrap_or(&0);
    let total = ticks.iter().copied().try_fold(0, u64::checked_add)?;
    Some(CpuTicks { busy: total - idle - iowait, total })
}

/// The fields that gputop needs from `/proc/PID/status`.
pub struct Status {
    pub real_uid: Option<u32>,
    /// The PID that the process has in its own PID namespace.
    pub inner_pid: Option<u32>,
    /// The cores that the process may run on, as a list such as `0-3,8`.
    pub allowed_cores: String,
}

pub fn read_status(process: &Dir) -> Status {
    let text = process.text("status").unwrap_or_default();
    let words = |key| field(&text, key, ':').unwrap_or_default().split_whitespace();
    Status {
        real_uid: words("Uid").next().and_then(|uid| uid.parse().ok()),
        inner_pid: words("NSpid").next_back().and_then(|pid| pid.parse().ok()),
        allowed_cores: words("Cpus_allowed_list").collect(),
    }
}

/// The fields that gputop needs from `/proc/PID/stat`.
pub struct Stat {
    pub name: Text,
    pub state: char,
    pub parent_pid: u32,
    pub process_group: i32,
    pub session: i32,
    /// The time spent in user mode and in the kernel together.
    pub cpu_ticks: u64,
    pub start_ticks: u64,
    pub resident_pages: u64,
    /// The address of the stack, which the kernel hides from strangers by giving 0.
    pub stack_address: Option<u64>,
    /// A mask in which bit 0 stands for signal 1.
    pub ignored_signals: u64,
}

/// Reads the `stat` file of a process or a thread. A malformed file gives `InvalidData`.
pub fn read_stat(proc: &Dir, pid: u32) -> io::Result<Stat> {
    let bytes = read_small(&proc.path().join(format!("{pid}/stat")))?;
    parse_stat(&String::from_utf8_lossy(&bytes)).ok_or(io::ErrorKind::InvalidData.into())
}

fn parse_stat(line: &str) -> Option<Stat> {
    // The name may itself contain spaces and parentheses, so it ends at the last `)`.
    let (pid, rest) = line.split_once(" (")?;
    let (name, rest) = rest.rsplit_once(") ")?;
    let columns: Vec<&str> = [pid, name].into_iter().chain(rest.split_whitespace()).collect();
    Some(Stat {
        name: Text::new(name),
        state: column(&columns, 3)?,
        parent_pid: column(&columns, 4)?,
        process_group: column(&columns, 5)?,
        session: column(&columns, 6)?,
        cpu_ticks: u64::saturating_add(column(&columns, 14)?, column(&columns, 15)?),
        start_ticks: column(&columns, 22)?,
        resident_pages: column(&columns, 24)?,
        stack_address: Some(column(&columns, 28)?).filter(|&address| address > 0),
        ignored_signals: column(&columns, 33)?,
    })
}

/// Parses the column with this number. Columns count from 1, as in proc(5).
fn column<T: FromStr>(columns: &[&str], number: usize) -> Option<T> {
    columns.get(number - 1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_that_overflows_is_no_size() {
        assert_eq!(meminfo_bytes(&format!("MemTotal: {} kB", u64::MAX), "MemTotal"), None);
    }

    #[test]
    fn files_with_only_the_needed_lines_are_read() {
        let folder = crate::testing::Folder::new();
        folder.put("stat", "cpu  1 2 4 8");
        folder.put("status", "Uid:\t7\t0\t0\t0");
        let (ticks, status) = (cpu_ticks(&folder.dir()).unwrap(), read_status(&folder.dir()));
        assert_eq!((ticks.all.busy, ticks.all.total), (7, 15));
        assert_eq!((status.real_uid, status.inner_pid), (Some(7), None));
        assert_eq!(meminfo_bytes("MemTotal:      64 kB", "MemTotal"), Some(64 * KIB));
    }

    #[test]
    fn each_field_of_stat_comes_from_its_column() {
        let numbers = crate::snapshot::text::join(4..=52, " ");
        let stat = parse_stat(&format!("1 (a) b) S {numbers}\n")).unwrap();
        assert_eq!((&*stat.name, stat.state), ("a) b", 'S'));
        assert_eq!((stat.parent_pid, stat.process_group, stat.session), (4, 5, 6));
        assert_eq!((stat.cpu_ticks, stat.start_ticks, stat.resident_pages), (14 + 15, 22, 24));
        assert_eq!((stat.stack_address, stat.ignored_signals), (Some(28), 33));
    }

    #[test]
    fn fuzz() {
        let folder = tempfile::tempdir().unwrap();
        let proc = crate::platform::Root::at(folder.path()).dir("");
        std::fs::create_dir(proc.path().join("1")).unwrap();
        let stat = format!("1 (a b) S{}", " 1".repeat(49));
        let seeds = [
            "MemTotal: 64 kB\nMemAvailable: 3 kB",
            "cpu  1 0 1 8 0 0 0\ncpu0 1 0 1 8",
            "Uid:\t1\t1\t1\t1",
            &stat,
        ];
        crate::testing::fuzz_text(&seeds, |text| {
            for name in ["stat", "status", "1/stat"] {
                std::fs::write(proc.path().join(name), text).unwrap();
            }
            _ = (meminfo_bytes(text, "MemTotal"), cpu_ticks(&proc), read_status(&proc));
            drop(read_stat(&proc, 1));
        });
    }
}
