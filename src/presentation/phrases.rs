//! Short phrases about a snapshot's parts, which read the same in the live view and in `--once`.

use std::borrow::Cow;

use super::columns::{DASH, figure};
use crate::snapshot::counters::Counter;
use crate::snapshot::moment::Moment;
use crate::snapshot::network::Traffic;
use crate::snapshot::reading::Explained;
use crate::snapshot::text::join;
use crate::snapshot::units::{GIB, MIB, Units, rough_span, with_prefix};
use crate::snapshot::{
    Engine, EngineClass, Gpu, GpuState, Host, Job, Process, ProcessState, Snapshot, Unit, Verdict,
    VerdictKind,
};

const LEFTOVER: &str = "(leftover)";
pub const LAGS: &str = "(lags)";
pub const GPU_BOUND: &str = "GPU-bound";
pub const CPU_BOUND: &str = "CPU-bound";

/// The one word for what a GPU does: its verdict, or the state that keeps it from having one. An
/// idle GPU that a job could take is free, reserved, or kept for a waiter.
pub fn state_word(gpu: &Gpu) -> &'static str {
    match (gpu.state, gpu.verdict.value()) {
        (GpuState::Active, _) if gpu.is_free() => match (&gpu.reservation, &gpu.kept_for) {
            (Some(_), _) => "reserved",
            (None, Some(_)) => "kept",
            (None, None) => "free",
        },
        (GpuState::Active, Some(verdict)) => verdict.word(),
        (GpuState::Active, None) => DASH,
        (GpuState::Unavailable, _) => "unreadable",
        (state, _) => state.into(),
    }
}

/// The [`state_word`], with a mark if the GPU holds its job back.
pub fn state_text(gpu: &Gpu) -> Cow<'static, str> {
    match gpu.lags() {
        true => format!("{} {LAGS}", state_word(gpu)).into(),
        false => state_word(gpu).into(),
    }
}

pub fn memory_text(gpu: &Gpu, units: Units) -> String {
    let used = &gpu.memory.used_bytes;
    match gpu.memory.total_bytes.get() {
        Some(total) => {
            let bound = units.lower_bound_mark(used.partial().is_some());
            format!("{bound}{}", units.memory_share(used.get(), total))
        }
        None => figure(used, Unit::Bytes, units),
    }
}

pub fn power_text(gpu: &Gpu, units: Units) -> String {
    match (gpu.power_watts.get(), gpu.power_limit_watts.get()) {
        (Some(watts), Some(limit)) => format!("{watts:.0}/{limit:.0} W"),
        _ => figure(&gpu.power_watts, Unit::Watts, units),
    }
}

pub fn fan_text(gpu: &Gpu, units: Units) -> Option<String> {
    let rpm = gpu.fan_rpm.get().map(|rpm| units.format(Unit::Rpm, rpm as f64));
    rpm.or_else(|| Some(units.format(Unit::Percent, gpu.fan_percent.get()?)))
}

impl Host {
    pub fn load(&self, units: Units) -> impl Iterator<Item = String> + use<> {
        let core = self.busiest_core_percent.get().map(|it| format!(", busiest core {it:2.0}%"));
        let core = core.unwrap_or_default();
        let cpu = self.cpu_percent.get().map(|percent| format!("CPU {percent:2.0}%{core}"));
        let units = Units { mebibytes: false, ..units };
        let ram = self
            .memory_total_bytes
            .get()
            .map(|total| units.memory_share(self.memory_used_bytes.get(), total));
        let network = self.traffic().and_then(|traffic| traffic.phrase(units));
        cpu.into_iter().chain(ram.map(|share| format!("RAM {share}"))).chain(network)
    }
}

impl Traffic {
    /// Returns `None` while neither rate is known.
    pub fn phrase(&self, units: Units) -> Option<String> {
        let rates = [&self.rx_bytes_per_second, &self.tx_bytes_per_second];
        let [rx, tx] = rates.map(|rate| figure(rate, Unit::BytesPerSecond, units));
        rates.iter().any(|rate| rate.get().is_some()).then(|| format!("RDMA {rx} in, {tx} out"))
    }
}

impl Snapshot {
    pub fn versions(&self) -> impl Iterator<Item = String> {
        self.backends.iter().flat_map(|backend| {
            let driver = backend.driver_version.as_ref().map(|version| format!("driver {version}"));
            driver
                .into_iter()
                .chain(backend.cuda_version.as_ref().map(|version| format!("CUDA {version}")))
        })
    }

    /// Says who waits for GPUs, in their order, if anyone does.
    pub fn queue_line(&self) -> Option<String> {
        const MAX_NAMED: usize = 4;
        let named = self.queue.iter().take(MAX_NAMED).map(|waiter| {
            let user = waiter.user.as_deref().unwrap_or("someone");
            let gpus = if waiter.gpus_wanted == 1 { "GPU" } else { "GPUs" };
            let waited = rough_span(Moment(self.time).seconds_since(waiter.since).max(1.0));
            format!("{user} for {} {gpus} (PID {}, {waited})", waiter.gpus_wanted, waiter.pid)
        });
        let more = self.queue.len().checked_sub(MAX_NAMED).filter(|&more| more > 0);
        let all = join(named.chain(more.map(|more| format!("{more} more"))), ", then ");
        (!self.queue.is_empty()).then(|| format!("Waiting: {all}"))
    }

    /// For each vendor with no GPU to show, a line that says why.
    pub fn backend_problems(&self) -> impl Iterator<Item = String> {
        self.backends.iter().filter_map(|backend| {
            Some(format!("{}: {}", backend.vendor.brand(), backend.reason.as_ref()?))
        })
    }
}

impl VerdictKind {
    /// The verdict's word on screen, which has at most ten characters.
    pub fn word(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Holding => "holding",
            Self::Starved => "starved",
            Self::Thermal => "hot",
            Self::PowerCapped => "power-cap",
            Self::MemoryBound => "mem-bound",
            Self::ComputeBound => "compute",
            Self::LinkBound => "link-bound",
            Self::Fault => "fault",
            Self::Stalled => "stalled",
            Self::CommunicationBound => "comm-bound",
            Self::Underused => "underused",
            Self::Spilling => "spilling",
            Self::FrameCapped => "fps-capped",
            Self::Busy => "busy",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Idle => "it has no work, but is not free",
            Self::Holding => "a job keeps memory, and does no work",
            Self::Starved => "it works in bursts, and waits for input",
            Self::Thermal => "heat holds its clock down",
            Self::PowerCapped => "its power limit holds its clock down",
            Self::MemoryBound => "its memory's bandwidth is the limit",
            Self::ComputeBound => "its arithmetic is the limit",
            Self::LinkBound => "it waits for copies over PCIe",
            Self::Fault => "it reports an error, or is lost",
            Self::Stalled => "it reads as busy, and does no work",
            Self::CommunicationBound => "it waits for other GPUs",
            Self::Underused => "its job is far from every limit",
            Self::Spilling => "VRAM is full; it works from system RAM",
            Self::FrameCapped => "a frame cap or vsync holds a game back",
            Self::Busy => "it works, and no one limit shows",
        }
    }
}

impl Verdict {
    /// The verdict's word on screen. A game is told which part limits its frame rate.
    pub fn word(&self) -> &'static str {
        use VerdictKind::*;
        match self.kind {
            ComputeBound | MemoryBound | Busy if self.game => GPU_BOUND,
            Underused if self.game => CPU_BOUND,
            kind => kind.word(),
        }
    }

    /// The evidence as it is shown beside the verdict's word, with a mark if that is inferred.
    pub fn explanation(&self, units: Units) -> String {
        let evidence = self.evidence_in(units);
        if self.likely { format!("(likely) {evidence}") } else { evidence }
    }
}

impl Process {
    /// The command line, or else the process's name, or else a note on why neither is known.
    pub fn label(&self) -> Cow<'_, str> {
        let known = self.command.value().or(self.name.value());
        self.with_state(known.map(|known| Cow::Borrowed(&**known)))
    }

    /// The process's program, or a note in its place, and the arguments after the program.
    pub fn program_and_arguments(&self) -> (Cow<'_, str>, &str) {
        let parts = self.invocation().map(|call| (call.program.into(), call.arguments));
        let (program, arguments) = parts.unzip();
        (self.with_state(program), arguments.unwrap_or(""))
    }

    /// The same as [`Self::label`], without the paths that lead up to the program.
    pub fn short_label(&self) -> String {
        let (program, arguments) = self.program_and_arguments();
        format!("{program} {arguments}").trim_end().into()
    }

    /// Says that the process uses the GPU's video engines, if it does. Intel's and newer AMD GPUs
    /// have one engine for both decoding and encoding.
    pub fn video_text(&self) -> Option<&'static str> {
        let is_working = |engine: &&Engine| {
            engine.class == EngineClass::Video && engine.busy_percent.get() > Some(0.0)
        };
        let working = || self.engines.items().iter().filter(is_working);
        let uses = |name: &str| working().any(|engine| &*engine.name == name);
        match (uses("decode"), uses("encode")) {
            (true, false) => Some("hardware decoding"),
            (false, true) => Some("hardware encoding"),
            _ => working().next().map(|_| "hardware video"),
        }
    }

    fn with_state<'a>(&self, known: Option<Cow<'a, str>>) -> Cow<'a, str> {
        match (known, self.state) {
            (Some(known), ProcessState::Zombie) => format!("(zombie) {known}").into(),
            (Some(known), _) if self.leftover => format!("{LEFTOVER} {known}").into(),
            (Some(known), _) => known,
            (None, ProcessState::Gone) => "(ended)".into(),
            (None, ProcessState::Foreign) => "(in another PID namespace)".into(),
            (None, _) => "(unknown)".into(),
        }
    }
}

impl Job {
    /// The job's program, with a mark if its workers have outlived their launcher.
    pub fn label(&self) -> String {
        let program = self.program.value().map_or(DASH, |program| program);
        if self.leftover { format!("{LEFTOVER} {program}") } else { program.into() }
    }
}

impl Units {
    /// Formats used and total memory in one unit, as in `4.7/12.0 GiB`.
    pub fn memory_share(self, used: Option<u64>, total: u64) -> String {
        let (step, name, decimals) = match total {
            _ if self.mebibytes || total < GIB => (MIB, "MiB", 0),
            _ => (GIB, "GiB", usize::from(total < 100 * GIB)),
        };
        let scaled = |bytes: u64| format!("{:.decimals$}", bytes as f64 / step as f64);
        format!("{}/{} {name}", used.map_or("-".into(), scaled), scaled(total))
    }
}

impl Counter {
    pub fn show(&self, value: f64, units: Units) -> String {
        match self.format {
            Unit::Percent => format!("{value:.1}%"),
            Unit::Count if value.abs() < 1000.0 && value.fract() != 0.0 => format!("{value:.2}"),
            Unit::Count => with_prefix(value, "").trim_end().into(),
            unit => units.format(unit, value),
        }
    }
}
