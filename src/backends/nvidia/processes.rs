//! The processes on an NVIDIA GPU, with their memory and load.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::lists::ProcessLists;
use super::mig::Instance;
use super::raw::Handle;
use super::records::ListedProcess;
use crate::platform::Root;
use crate::snapshot::reading::tenths;
use crate::snapshot::units::{GIB, MIB};
use crate::snapshot::{Attempt, Engine, EngineClass, Fix, Gpu, Process, Reading, Reason, Why};

/// How long a process keeps its last load without a new sample. The driver samples only a few times
/// a second and omits idle processes, so a short silence means nothing. Provisional readings ask
/// for new samples no more often than this.
const HOLD: Duration = Duration::from_millis(1500);
const FIRST_WINDOW_MICROSECONDS: u64 = 2_000_000;
/// A program that both computes and draws counts as a compute job only from this much memory on.
const DRAWING_JOB_BYTES: u64 = GIB;
/// Less memory than this is too little for a CUDA context, and so hides no compute process.
const LEAST_CONTEXT_BYTES: u64 = 64 * MIB;

const NO_MEMORY: Why =
    Why::new(Reason::Unsupported, "the driver gives no memory per process here, as under WSL2");
const IMPOSSIBLE: Why = Why::new(Reason::Failed, "the driver gave a load of over 100%");
const COUNTED_UNDER_SERVER: Why =
    Why::new(Reason::Unsupported, "NVML counts an MPS client's work as the MPS server's");
const INSTANCES_ONLY: Why = Why::with_fix(
    Reason::Permission,
    "only the MIG instances in view; root sees the whole GPU",
    Fix::RunAsRoot,
);

/// A process's memory and kinds of use, merged over all MIG instances.
#[derive(Clone, Default)]
struct Holding {
    bytes: Option<u64>,
    compute: bool,
    graphics: bool,
    mps_client: bool,
}

impl Holding {
    /// Whether the process is a compute job. The compute list alone does not tell, because a
    /// desktop's programs are in it as well as in the graphics list.
    fn is_compute_job(&self) -> bool {
        self.compute
            && !(self.graphics && self.bytes.is_some_and(|bytes| bytes < DRAWING_JOB_BYTES))
    }
}

/// The holding of each process, by its PID.
type Holdings = BTreeMap<u32, Holding>;
/// A process's load on the SMs, the encoder and the decoder, in percent.
type Load = [f64; 3];

pub struct ProcessReader {
    lists: ProcessLists,
    holdings: Reading<Holdings>,
    was_idle: bool,
    /// When the driver was asked for `loads`.
    asked_at: Option<Instant>,
    /// The newest sample's time, in microseconds since the epoch.
    newest: u64,
    loads: HashMap<u32, (Instant, Attempt<Load>)>,
    /// Whether the last call for the processes' loads succeeded.
    measured: Attempt<()>,
    /// The PIDs that had a load at the last refresh, and were in no list.
    unlisted: HashSet<u32>,
}

impl ProcessReader {
    pub fn new(root: &Root) -> Self {
        let now = Timestamp::now().as_microsecond() as u64;
        Self {
            lists: ProcessLists::new(root),
            holdings: Reading::default(),
            was_idle: false,
            asked_at: None,
            newest: now.saturating_sub(FIRST_WINDOW_MICROSECONDS),
            loads: HashMap::new(),
            measured: Err(Why::NEEDS_TWO_SAMPLES),
            unlisted: HashSet::new(),
        }
    }

    /// Finds the processes that hold the GPU's `used` memory, and returns whether any has come or
    /// gone.
    pub fn list(
        &mut self,
        handle: &Handle,
        instances: &[Instance],
        used: Option<u64>,
        interval: Duration,
    ) -> bool {
        self.lists.refresh(handle, used, self.was_idle, interval);
        let holdings = match self.lists.listed() {
            Ok((listed, caveat)) => Reading::with_caveat(by_pid(listed), caveat),
            Err(why) if instances.is_empty() => Reading::Missing(why),
            Err(_) => {
                let listed = instances.iter().flat_map(|instance| &instance.listed).flatten();
                Reading::with_caveat(by_pid(listed.cloned()), Some(INSTANCES_ONLY))
            }
        };
        let before = std::mem::replace(&mut self.holdings, holdings);
        let [before, now] = [&before, &self.holdings]
            .map(|holdings| holdings.value().into_iter().flat_map(BTreeMap::keys));
        before.ne(now)
    }

    pub fn has_compute_job(&self) -> bool {
        self.holdings.value().is_some_and(|all| all.values().any(Holding::is_compute_job))
    }

    /// Returns the listed processes with their loads. `gpu` must already have its own loads.
    pub fn read(&mut self, handle: &Handle, used: Option<u64>, gpu: &Gpu) -> Reading<Vec<Process>> {
        self.was_idle = gpu.work_percent() == Some(0.0);
        let holdings = self.holdings.clone();
        holdings.and_then(|holdings| {
            let whole_load = whole_load(gpu).filter(|_| has_sole_user(holdings, used));
            if whole_load.is_some()
                || (self.was_idle && (holdings.is_empty() || self.measured.is_ok()))
            {
                // The GPU's load tells the load of every process.
                self.loads.clear();
                (self.newest, self.asked_at) = (Timestamp::now().as_microsecond() as u64, None);
            } else if !gpu.is_provisional || self.asked_at.is_none_or(|time| time.elapsed() >= HOLD)
            {
                self.measured = self.refresh_loads(handle);
                self.notice_unlisted(holdings);
            }
            Ok(holdings
                .iter()
                .map(|(&pid, holding)| self.process(pid, holding, whole_load))
                .collect())
        })
    }

    /// Drops the loads of processes that are in no list, and has the lists read if one is new.
    fn notice_unlisted(&mut self, holdings: &Holdings) {
        let unlisted = self.loads.extract_if(|pid, _| !holdings.contains_key(pid));
        let unlisted: HashSet<u32> = unlisted.map(|(pid, _)| pid).collect();
        if !unlisted.is_subset(&self.unlisted) {
            self.lists.request_full_read();
        }
        self.unlisted = unlisted;
    }

    fn process(&self, pid: u32, holding: &Holding, whole_load: Option<Load>) -> Process {
        let compute = holding.is_compute_job();
        let unsampled = if holding.mps_client { Err(COUNTED_UNDER_SERVER) } else { Ok([0.0; 3]) };
        let own_load = || {
            self.measured.clone()?;
            self.loads.get(&pid).map_or(unsampled, |(_, load)| load.clone())
        };
        let engines = whole_load.map_or_else(own_load, Ok).map(|load| engines(load, compute));
        Process {
            busy_percent: engines.as_deref().map_err(Why::clone).and_then(Engine::busiest).into(),
            engines: engines.into(),
            memory_bytes: holding.bytes.ok_or(NO_MEMORY).into(),
            compute,
            draws: holding.graphics,
            ..Process::new(pid)
        }
    }

    /// Averages each process's new samples, and drops the samples that are old or impossible.
    fn refresh_loads(&mut self, handle: &Handle) -> Attempt<()> {
        let (since, now) = (self.newest, Instant::now());
        self.asked_at = Some(now);
        let mut sums: HashMap<u32, (Load, f64)> = HashMap::new();
        for sample in handle.process_samples(since)? {
            let load = [sample.smUtil, sample.encUtil, sample.decUtil];
            if sample.pid == 0 || sample.timeStamp <= since {
                continue;
            }
            self.newest = self.newest.max(sample.timeStamp);
            let (sum, count) = sums.entry(sample.pid).or_default();
            if load.iter().all(|&percent| percent <= 100) {
                *sum = std::array::from_fn(|n| sum[n] + f64::from(load[n]));
                *count += 1.0;
            }
        }
        // A stamp from the future, or a clock set back, must not shut out all later samples.
        self.newest = self.newest.min(Timestamp::now().as_microsecond() as u64);
        self.loads.retain(|_, (seen, _)| now - *seen < HOLD);
        let mean = |(pid, (sum, count)): (u32, (Load, f64))| {
            let load = (count > 0.0).then(|| sum.map(|total| tenths(total / count)));
            (pid, (now, load.ok_or(IMPOSSIBLE)))
        };
        self.loads.extend(sums.into_iter().map(mean));
        Ok(())
    }
}

fn by_pid(listed: impl IntoIterator<Item = ListedProcess>) -> Holdings {
    let mut holdings = Holdings::new();
    for holder in listed {
        let holding = holdings.entry(holder.pid).or_default();
        if let Some(more) = holder.bytes {
            *holding.bytes.get_or_insert(0) += more;
        }
        holding.compute |= holder.compute;
        holding.graphics |= holder.graphics;
        holding.mps_client |= holder.mps_client;
    }
    holdings
}

/// The load of the whole GPU. A codec that the GPU lacks has no load.
fn whole_load(gpu: &Gpu) -> Option<Load> {
    let codec = |name: &str| {
        let engine = gpu.engines.items().iter().find(|engine| &*engine.name == name);
        engine.and_then(|engine| engine.busy_percent.get()).unwrap_or(0.0)
    };
    Some([gpu.busy_percent.get()?, codec("encode"), codec("decode")])
}

/// Whether one process holds all of the GPU's `used` memory, so that all of its load is that
/// process's too. The list alone does not tell, as it may leave out other containers' processes.
fn has_sole_user(by_pid: &Holdings, used: Option<u64>) -> bool {
    let held = by_pid.values().next().filter(|only| by_pid.len() == 1 && !only.mps_client);
    let rest = used.zip(held.and_then(|only| only.bytes)).map(|(used, own)| used.abs_diff(own));
    rest.is_some_and(|bytes| bytes < LEAST_CONTEXT_BYTES)
}

fn engines([cores, encoder, decoder]: Load, compute: bool) -> Vec<Engine> {
    let (name, class) =
        if compute { ("compute", EngineClass::Compute) } else { ("render", EngineClass::Render) };
    vec![
        Engine::new(name, class, Ok(cores)),
        Engine::new("encode", EngineClass::Video, Ok(encoder)),
        Engine::new("decode", EngineClass::Video, Ok(decoder)),
    ]
}
