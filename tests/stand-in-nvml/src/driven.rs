//! A GPU whose readings a real process sets, through `tests/python/gpu.py`.
//!
//! The process appends a line to a file at each change: the time in microseconds, its PID, the
//! percentages of load, SMs, tensor cores and DRAM, and the milliwatts.

use std::ops::Range;
use std::path::Path;

use crate::library::microseconds;
use crate::{Gpu, Process, Sample};

/// The time that the readings other than the load samples cover.
const WINDOW_MICROSECONDS: u64 = 1_000_000;
const BYTES: u64 = 20 << 30;

const PID: usize = 1;
pub const BUSY: usize = 2;
const SM: usize = 3;
const TENSOR: usize = 4;
pub const DRAM: usize = 5;
const MILLIWATTS: usize = 6;

pub struct Changes(Vec<[u64; 7]>);

impl Changes {
    pub fn read(file: &Path) -> Self {
        let text = std::fs::read_to_string(file).unwrap_or_default();
        let numbers = |line: &str| Vec::from_iter(line.split(' ').flat_map(str::parse));
        Self(text.lines().filter_map(|line| numbers(line).try_into().ok()).collect())
    }

    /// The mean of a column over a time. Before the first change, every column is 0.
    pub fn mean(&self, column: usize, time: &Range<u64>) -> u64 {
        let ends = self.0.iter().skip(1).map(|next| next[0]).chain([u64::MAX]);
        let overlap =
            |start: u64, end: u64| end.min(time.end).saturating_sub(start.max(time.start));
        let parts = self.0.iter().zip(ends).map(|(it, end)| it[column] * overlap(it[0], end));
        parts.sum::<u64>() / (time.end - time.start)
    }
}

impl Gpu {
    /// Takes the readings from the GPU's file, for as long as the process lives.
    pub(crate) fn following_its_process(mut self) -> Self {
        let Some(changes) = self.driven_by.as_deref().map(Changes::read) else { return self };
        let lives = |pid: &u32| Path::new(&format!("/proc/{pid}")).exists();
        let Some(pid) = changes.0.last().map(|it| it[PID] as u32).filter(lives) else {
            return self;
        };
        let now = microseconds();
        let mean = |column| changes.mean(column, &(now - WINDOW_MICROSECONDS..now));
        (self.busy, self.memory_busy) = (mean(BUSY) as u32, mean(DRAM) as u32);
        self.milliwatts += mean(MILLIWATTS) as u32;
        let metrics = [(1, BUSY), (2, SM), (5, TENSOR), (10, DRAM)];
        self.gpm.extend(metrics.map(|(id, column)| (id, mean(column) as f64)));
        self.memory.used += BYTES;
        self.compute.push(Process::new(pid, BYTES));
        self.samples.push(Sample { pid, sm: self.busy, ..Sample::default() });
        self
    }
}
