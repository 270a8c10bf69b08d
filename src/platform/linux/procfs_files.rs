//! `meminfo`, `stat` and `status`, parsed by the procfs crate.
//!
//! It refuses a file that lacks any of the usual lines, and a capture keeps only those that gputop
//! needs. So each file is put after zeros for the others, which its own lines then replace.

use std::io;

use procfs_core::process::{Stat, Status};
use procfs_core::{CpuTime, ExplicitSystemInfo, FromRead, FromReadSI, KernelStats, Meminfo};

use super::sysfs::{Dir, read_small};

const MEMINFO_ZEROS: &str = "MemFree: 0\nBuffers: 0\nCached: 0\nSwapCached: 0\nActive: 0\n\
    Inactive: 0\nSwapTotal: 0\nSwapFree: 0\nDirty: 0\nWriteback: 0\nMapped: 0\nSlab: 0\n\
    Committed_AS: 0\nVmallocTotal: 0\nVmallocUsed: 0\nVmallocChunk: 0\n";
const STAT_ZEROS: &str = "ctxt 0\nbtime 0\nprocesses 0\n";
const STATUS_ZEROS: &str = "Name:\nState:\nTgid: 0\nPid: 0\nPPid: 0\nTracerPid: 0\nGid: 0 0 0 0\n\
    FDSize: 0\nGroups:\nThreads: 0\nSigQ: 0/0\nSigPnd: 0\nShdPnd: 0\nSigBlk: 0\nSigIgn: 0\n\
    SigCgt: 0\nCapInh: 0\nCapPrm: 0\nCapEff: 0\n";

pub fn meminfo(proc: &Dir) -> Option<Meminfo> {
    // procfs slices each line's key by bytes.
    let text = proc.text("meminfo").ok().filter(|text| text.is_ascii())?;
    // It also multiplies by the unit without a check.
    let is_possible = |line: &&str| {
        line.trim_end().ends_with(" kB") && line.bytes().filter(u8::is_ascii_digit).count() <= 15
    };
    let is_total = |line: &&str| line.starts_with("Mem");
    let totals: String = text.split_inclusive('\n').filter(is_total).filter(is_possible).collect();
    Meminfo::from_read(format!("{MEMINFO_ZEROS}{totals}").as_bytes()).ok()
}

/// The sum over all CPUs, which is the first line.
pub fn cpu_time(proc: &Dir) -> Option<CpuTime> {
    let text = proc.text("stat").ok()?;
    let text = format!("{STAT_ZEROS}{}", text.lines().next()?);
    let system = ExplicitSystemInfo {
        boot_time_secs: 0,
        ticks_per_second: rustix::param::clock_ticks_per_second(),
        page_size: rustix::param::page_size() as u64,
        is_little_endian: cfg!(target_endian = "little"),
    };
    let stats = KernelStats::from_read(text.as_bytes(), &system);
    stats.ok().map(|stats| stats.total)
}

pub fn status(process: &Dir) -> Option<Status> {
    let text = process.text("status").ok()?;
    Status::from_read(format!("{STATUS_ZEROS}{text}").as_bytes()).ok()
}

pub fn read_stat(proc: &Dir, pid: u32) -> io::Result<Stat> {
    let bytes = read_small(&proc.path().join(format!("{pid}/stat")))?;
    // procfs slices at the parentheses without checking where they are.
    let digits = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let closing = bytes.iter().rposition(|&byte| byte == b')');
    let shaped = digits > 0
        && bytes[digits..].starts_with(b" (")
        && closing.is_some_and(|at| matches!(bytes[at..], [_, b' ', b'A'..=b'z', ..]));
    shaped.then(|| Stat::from_read(&*bytes).ok()).flatten().ok_or(io::ErrorKind::InvalidData.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_that_overflows_is_no_size() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("meminfo"), format!("MemTotal: {} kB", u64::MAX))
            .unwrap();
        assert!(meminfo(&crate::platform::Root::at(folder.path()).dir("")).is_none());
    }

    #[test]
    fn fuzz() {
        let folder = tempfile::tempdir().unwrap();
        let proc = crate::platform::Root::at(folder.path()).dir("");
        std::fs::create_dir(proc.path().join("1")).unwrap();
        let stat = format!("1 (a b) S{}", " 1".repeat(49));
        let seeds = [
            "MemTotal: 64 kB\nMemAvailable: 3 kB",
            "cpu  1 0 1 8 0 0 0",
            "Uid:\t1\t1\t1\t1",
            &stat,
        ];
        crate::testing::fuzz_text(&seeds, |text| {
            for name in ["meminfo", "stat", "status", "1/stat"] {
                std::fs::write(proc.path().join(name), text).unwrap();
            }
            drop((meminfo(&proc), cpu_time(&proc), status(&proc)));
            drop(crate::platform::linux::procfs_files::read_stat(&proc, 1));
        });
    }
}
