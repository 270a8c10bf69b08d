//! How a job or a command ended, and what the machine showed at that time.

use serde::{Deserialize, Serialize};

use super::moment::Moment;
use super::units::{Units, span};
use super::{Gpu, Host, Job, Reading, Snapshot, Text, Unit};

/// The share of its memory from which a GPU counts as nearly full. The allocation that fails is
/// never seen, and the last sample may be seconds older.
const NEARLY_FULL: f64 = 0.9;
/// How long before a job's last sample a sign still belongs to its end. A process that dies frees
/// its memory some time before it leaves the driver's list.
const LAST_SECONDS: f64 = 15.0;

/// A moment at which a GPU was nearly full.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fullness {
    pub time: Moment,
    pub gpu_index: u32,
    pub used_bytes: u64,
    pub total_bytes: u64,
}

impl Fullness {
    pub fn of(gpu: &Gpu, time: Moment) -> Option<Self> {
        gpu.memory.used_fraction().filter(|&fraction| fraction >= NEARLY_FULL)?;
        let (used_bytes, total_bytes) =
            (gpu.memory.used_bytes.get()?, gpu.memory.total_bytes.get()?);
        Some(Self { time, gpu_index: gpu.index, used_bytes, total_bytes })
    }

    fn free_bytes(self) -> u64 {
        self.total_bytes.saturating_sub(self.used_bytes)
    }

    /// Returns a clause such as "GPU 0 nearly full (77.2 GiB of 79.6 GiB)".
    pub fn clause(self, units: Units) -> String {
        let [used, total] =
            [self.used_bytes, self.total_bytes].map(|it| units.format(Unit::Bytes, it as f64));
        format!("GPU {} nearly full ({used} of {total})", self.gpu_index)
    }
}

/// Follows a host's count of the processes that the OOM killer has ended.
#[derive(Clone, Copy, Default)]
pub struct OomKills {
    count: Option<u64>,
    /// The time of the last sample in which the count had risen.
    latest: Option<Moment>,
}

impl OomKills {
    pub fn observe(&mut self, host: &Host, time: Moment) {
        if self.count.is_some() && host.oom_kills > self.count {
            self.latest = Some(time);
        }
        self.count = host.oom_kills;
    }

    /// Whether the OOM killer struck shortly before a job was last seen, or since then.
    pub fn struck_near(self, last_seen: Moment) -> bool {
        self.latest.is_some_and(|time| last_seen.seconds_since(time) <= LAST_SECONDS)
    }
}

/// What the machine showed when a job ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    pub nearly_full: Option<Fullness>,
    /// Whether the OOM killer ended some process of the host at that time. Only the kernel's log,
    /// which takes a privilege, tells which.
    pub oom_killed: bool,
    pub peak_host_memory_bytes: Option<u64>,
}

impl Ending {
    /// Whether there was a sign that the job ran out of memory.
    pub fn is_telling(self) -> bool {
        self.oom_killed || self.nearly_full.is_some()
    }

    /// Joins a job's endings on two GPUs, each with the time at which the job left that GPU. One
    /// that came long before the other was not the job's end.
    pub fn united(a: (Self, Moment), b: (Self, Moment)) -> (Self, Moment) {
        let [(earlier, before), (later, time)] = if a.1 <= b.1 { [a, b] } else { [b, a] };
        if time.seconds_since(before) > LAST_SECONDS {
            return (later, time);
        }
        let full = earlier.nearly_full.into_iter().chain(later.nearly_full);
        let ending = Self {
            nearly_full: full.min_by_key(|it| (it.free_bytes(), it.gpu_index, it.time)),
            oom_killed: earlier.oom_killed || later.oom_killed,
            peak_host_memory_bytes: earlier
                .peak_host_memory_bytes
                .max(later.peak_host_memory_bytes),
        };
        (ending, time)
    }

    /// Returns the words that follow "ended", if the ending is telling.
    pub fn clause(self, units: Units) -> Option<String> {
        let peak = self.peak_host_memory_bytes.map(|it| units.format(Unit::Bytes, it as f64));
        let peak = peak.map(|peak| format!(" (its peak of host memory was {peak})"));
        match self.nearly_full {
            _ if self.oom_killed => {
                Some(format!("likely by the kernel's OOM killer{}", peak.unwrap_or_default()))
            }
            full => Some(format!("with {}", full?.clause(units))),
        }
    }
}

/// Keeps what a job's [`Ending`] will need, while the job runs.
#[derive(Clone, Copy, Default)]
pub struct EndWatch {
    pub last_seen: Option<Moment>,
    nearly_full: Option<Fullness>,
    peak_host_memory_bytes: Option<u64>,
}

impl EndWatch {
    /// Takes in a sample of jobs that end together.
    pub fn observe(&mut self, jobs: &[Job], snapshot: &Snapshot) {
        let telling = jobs.iter().filter(|job| !job.fills_memory_by_design());
        let (time, gpus) = (Moment(snapshot.time), telling.flat_map(|job| snapshot.gpus_of(job)));
        let fullest =
            gpus.filter_map(|gpu| Fullness::of(gpu, time)).min_by_key(|it| it.free_bytes());
        let host_memory = jobs.iter().filter_map(|job| host_memory_of(job, snapshot));
        if !jobs.is_empty() {
            self.note(time, fullest, host_memory.reduce(u64::saturating_add));
        }
    }

    /// Takes in a stretch of the job's life that ends at `time`.
    pub fn note(&mut self, time: Moment, full: Option<Fullness>, host_memory: Option<u64>) {
        self.last_seen = Some(time);
        self.nearly_full = full.or(self.nearly_full);
        self.peak_host_memory_bytes = self.peak_host_memory_bytes.max(host_memory);
    }

    pub fn ending(self, kills: OomKills) -> Ending {
        let Some(last_seen) = self.last_seen else { return Ending::default() };
        let is_recent = |full: &Fullness| last_seen.seconds_since(full.time) <= LAST_SECONDS;
        Ending {
            nearly_full: self.nearly_full.filter(is_recent),
            oom_killed: kills.struck_near(last_seen),
            peak_host_memory_bytes: self.peak_host_memory_bytes,
        }
    }
}

/// Returns a job's memory on its host. A recording that lacks the figure has that of the job's GPU
/// processes.
pub fn host_memory_of(job: &Job, snapshot: &Snapshot) -> Option<u64> {
    job.host_memory_bytes.or_else(|| {
        let mut own = Vec::from_iter(snapshot.processes_of(job));
        own.sort_by_key(|process| process.pid);
        own.dedup_by_key(|process| process.pid);
        Reading::total(own.iter().map(|it| &it.host_memory_bytes), u64::saturating_add).get()
    })
}

/// How the command of `gputop run` ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub command: Text,
    /// The id of the command's largest job, if it was seen on a GPU.
    #[serde(default)]
    pub job: Option<Text>,
    /// The status as a shell gives it, which after a signal is 128 and the signal's number.
    pub exit_status: i32,
    /// The name of the signal that ended the command, such as `SIGKILL`.
    #[serde(default)]
    pub signal: Option<Text>,
    pub seconds: f64,
    #[serde(default)]
    pub ending: Ending,
    /// The one thing to know about the run, as a sentence.
    #[serde(default)]
    pub note: Option<Text>,
}

impl Outcome {
    /// Cuts the command to its first word, for output that is to have no command lines.
    pub fn drop_arguments(&mut self) {
        self.command = Text::new(self.command.split(' ').next().unwrap_or_default());
    }

    /// Whether the command ended in another way than by success, or by a request to stop.
    pub fn has_failed(&self) -> bool {
        self.exit_status != 0 && !self.was_stopped()
    }

    /// Whether Ctrl-C or a plain `kill` ended the command, or the program that a shell ran for it.
    pub fn was_stopped(&self) -> bool {
        const AFTER_SIGINT_OR_SIGTERM: [i32; 2] = [130, 143];
        AFTER_SIGINT_OR_SIGTERM.contains(&self.exit_status)
    }

    /// Returns what the command did, such as "failed with exit status 1 after 19s".
    pub fn predicate(&self) -> String {
        let verb = match (&self.signal, self.was_stopped()) {
            (_, true) => "was stopped",
            (Some(_), false) => "was killed",
            (None, false) if self.has_failed() => "failed",
            (None, false) => "finished",
        };
        let how = match &self.signal {
            Some(signal) => format!("by {signal}"),
            None => format!("with exit status {}", self.exit_status),
        };
        format!("{verb} {how} after {}", span(self.seconds))
    }
}
