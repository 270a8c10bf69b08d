//! Reads one NVIDIA GPU, by calling the reader of each subject in turn.

use std::time::{Duration, Instant};

use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper_sys::bindings::field_id::NVML_FI_DEV_MEMORY_TEMP;

use super::board::Board;
use super::detail::{Detail, nvlink_peers};
use super::errors::{Explain, ranged, watts};
use super::gpm::Gpm;
use super::health::{self, HealthReader, XidHistory};
use super::link::LinkReader;
use super::load::{LoadReader, percent};
use super::memory::MemoryReader;
use super::mig::MigReader;
use super::pace::Pace;
use super::pool::Pool;
use super::processes::ProcessReader;
use super::raw::Handle;
use super::throttle::ThrottleReader;
use crate::backends::{Collector, SampleContext};
use crate::platform::logging::timed;
use crate::platform::{Device, Root};
use crate::snapshot::possible::{MAX_CELSIUS, MAX_MHZ, MAX_RPM};
use crate::snapshot::reading::within;
use crate::snapshot::units::MIB;
use crate::snapshot::{Attempt, Engine, EngineClass, Gpu, GpuKind, Process, Reading, Reason, Why};

const NO_FAN: Why = Why::new(Reason::Unsupported, "this card has no fan of its own");
const UNDER_MIG: Why = Why::new(Reason::Unsupported, "NVML measures no load while MIG is on");
const RECHECK_POLICY: Duration = Duration::from_secs(30);
/// A process that only draws and holds at most this much does not keep a card awake. A compositor
/// keeps a few MiB on a card that it does not use, and the card still sleeps.
const NEGLIGIBLE_MEMORY: u64 = 64 * MIB;

pub struct NvidiaCollector {
    handle: Handle,
    device: Option<Device>,
    root: Root,
    /// When it was last checked whether the kernel may suspend the card, and the answer.
    may_suspend: Option<(Instant, bool)>,
    info: Option<StaticInfo>,
    memory: MemoryReader,
    processes: ProcessReader,
    health: HealthReader,
    gpm: Gpm,
    mig: MigReader,
    detail: Detail,
    knows_peers: bool,
    link: LinkReader,
    throttle: ThrottleReader,
    interval: Duration,
    load: LoadReader,
    pace: Pace,
}

/// The values that never change, and so are read only once.
struct StaticInfo {
    fans: u32,
    max_clock_mhz: Attempt<u64>,
    /// The board's own sensors, which only a system on a chip has.
    board: Option<Board>,
}

fn timed_call<T>(name: &str, gpu: &str, call: impl FnOnce() -> T) -> T {
    timed(format_args!("NVML {name} of {gpu}"), call)
}

impl NvidiaCollector {
    pub fn new(handle: Handle, device: Option<Device>, root: &Root, xids: XidHistory) -> Self {
        Self {
            device,
            root: root.clone(),
            may_suspend: None,
            info: None,
            memory: MemoryReader::new(root),
            processes: ProcessReader::new(root),
            health: HealthReader::new(&handle, xids),
            gpm: Gpm::new(&handle, None),
            mig: MigReader::new(root),
            detail: Detail::default(),
            knows_peers: false,
            link: LinkReader::new(&handle),
            throttle: ThrottleReader::default(),
            interval: Duration::ZERO,
            load: LoadReader::default(),
            pace: Pace::default(),
            handle,
        }
    }

    fn identify(&self, gpu: &mut Gpu, with_peers: bool) -> StaticInfo {
        let (handle, device) = (&self.handle, self.handle.device());
        gpu.name = handle.name().unwrap_or_else(|_| gpu.name.clone());
        gpu.uuid = handle.uuid().into();
        gpu.driver = Reading::Value("nvidia".into());
        let capability = device.cuda_compute_capability().explained();
        gpu.arch = capability.map(|sm| format!("sm_{}{}", sm.major, sm.minor).into()).into();
        gpu.hardware.pci_id = handle.pci_id().ok();
        #[cfg(target_os = "linux")]
        {
            gpu.hardware.minor_number = device.minor_number().ok();
        }
        gpu.hardware.fp32_lanes = ranged(device.num_cores(), 1, 1 << 20).ok();
        gpu.hardware.memory_bus_bits = ranged(device.memory_bus_width(), 1, 1 << 16).ok();
        // NVML's memory clock is half the data rate, for GDDR and HBM alike.
        let memory_clock = ranged(device.max_clock_info(Clock::Memory), 1, 50_000);
        gpu.hardware.memory_megatransfers_per_second = memory_clock.ok().map(|mhz| mhz * 2);
        gpu.hardware.stock_power_limit_watts =
            watts(device.power_management_limit_default()).ok().filter(|&watts| watts > 0.0);
        gpu.hardware.has_nvlink = device.link_wrapper_for(0).is_active().unwrap_or(false);
        if with_peers {
            gpu.hardware.nvlink_peers = nvlink_peers(handle);
        }
        if self.memory.is_unified(handle, gpu) {
            gpu.set_kind(GpuKind::Integrated);
        }
        StaticInfo {
            fans: device.num_fans().unwrap_or(1).min(16),
            max_clock_mhz: ranged(device.max_clock_info(Clock::Graphics), 1, MAX_MHZ),
            board: (gpu.kind == GpuKind::Integrated).then(|| Board::new(&self.root)),
        }
    }

    fn read_sensors(&self, info: &StaticInfo, gpu: &mut Gpu) {
        let device = self.handle.device();
        gpu.temperature_celsius =
            self.handle.celsius().and_then(|celsius| within(celsius, 0.0, MAX_CELSIUS)).into();
        // A card without the sensor may answer zero.
        let [memory_celsius] = self.handle.fields([NVML_FI_DEV_MEMORY_TEMP], false);
        gpu.memory_temperature_celsius = match memory_celsius {
            Ok(0) => Reading::Missing(Why::NOT_REPORTED),
            celsius => celsius.and_then(|celsius| within(celsius as f64, 1.0, MAX_CELSIUS)).into(),
        };
        gpu.power_watts = watts(device.power_usage()).into();
        gpu.power_limit_watts = watts(device.enforced_power_limit()).into();
        gpu.clock_mhz = ranged(device.clock_info(Clock::Graphics), 0, MAX_MHZ).into();
        gpu.memory_clock_mhz = ranged(device.clock_info(Clock::Memory), 0, 50_000).into();
        gpu.max_clock_mhz = info.max_clock_mhz.clone().into();
        info.board.iter().for_each(|board| board.fill_in(gpu));
        let fastest = |read: &dyn Fn(u32) -> Attempt<u64>| {
            let speeds = (0..info.fans).map(read);
            speeds.max_by_key(|speed| speed.as_ref().ok().copied()).unwrap_or(Err(NO_FAN))
        };
        // NVML's percentage is relative to the fan's highest quiet speed, so it may pass 100.
        gpu.fan_percent =
            fastest(&|fan| ranged(device.fan_speed(fan), 0, 200)).map(|p| p as f64).into();
        gpu.fan_rpm = fastest(&|fan| ranged(device.fan_speed_rpm(fan), 0, MAX_RPM)).into();
        let codecs =
            [("encode", device.encoder_utilization()), ("decode", device.decoder_utilization())];
        let engines = codecs.map(|(name, load)| {
            Engine::new(
                name,
                EngineClass::Video,
                load.explained().and_then(|load| percent(load.utilization)),
            )
        });
        gpu.engines = Reading::Value(engines.into());
    }

    /// Whether the card would stay awake even if NVML were closed.
    fn stays_awake(&mut self, gpu: &Gpu) -> bool {
        let uses_it = |process: &Process| {
            process.compute
                || process.memory_bytes.get().is_some_and(|bytes| bytes > NEGLIGIBLE_MEMORY)
        };
        if gpu.work_percent() != Some(0.0) || gpu.processes.items().iter().any(uses_it) {
            return true;
        }
        let known = self.may_suspend.filter(|(checked, _)| checked.elapsed() < RECHECK_POLICY);
        let check = || (Instant::now(), self.device.as_ref().is_some_and(Device::may_suspend));
        let (_, allowed) = *self.may_suspend.insert(known.unwrap_or_else(check));
        !allowed
    }
}

impl Collector for NvidiaCollector {
    fn sample(&mut self, context: &SampleContext, gpu: &mut Gpu) -> Attempt<()> {
        self.handle.session.ensure_current()?;
        self.interval = context.demand.interval;
        let id = gpu.id.clone();
        gpu.faults =
            timed_call("faults", &id, || self.health.faults(&self.handle, context.demand.detail));
        gpu.health = context.demand.wants_health().then(|| self.health.counted());
        let load = timed_call("load", &id, || self.handle.device().utilization_rates().explained());
        let load = match load {
            Err(why) if why.reason == Reason::Lost => {
                self.health.note_loss();
                return Err(why);
            }
            load => load,
        };
        let info = self.info.take().unwrap_or_else(|| self.identify(gpu, context.demand.peers));
        // Asking for the MIG mode takes 0.5 ms, and a GPU that gives a load is not under MIG.
        let partitioned =
            load.is_err() && self.handle.device().mig_mode().is_ok_and(|mode| mode.current == 1);
        let instances =
            if partitioned { self.mig.instances(&self.handle, self.interval) } else { Vec::new() };
        let load = load.map_err(|why| if partitioned { UNDER_MIG } else { why });
        let pool = match gpu.kind {
            GpuKind::Integrated => Err(Why::NOT_REPORTED),
            _ => timed_call("memory", &id, || Pool::read(&self.handle)),
        };
        let used = pool.as_ref().ok().map(|pool| pool.used);
        let has_changed = timed_call("process lists", &id, || {
            self.processes.list(&self.handle, &instances, used, self.interval)
        });
        let is_first = !self.load.has_read();
        let has_gauge = load.as_ref().is_ok_and(|load| percent(load.gpu).is_ok());
        gpu.is_provisional = self.pace.allows_provisional(context, has_changed)
            && has_gauge
            && self.load.can_settle();
        gpu.counters = match gpu.is_provisional {
            true => self.gpm.latest().into(),
            false => timed_call("counters", &id, || self.gpm.read(&self.handle)).into(),
        };
        let computes = self.processes.has_compute_job();
        timed_call("load samples", &id, || {
            self.load.read(&self.handle, load, context, computes, gpu)
        });
        timed_call("sensors", &id, || self.read_sensors(&info, gpu));
        let is_stored = context.demand.wants_health() || context.demand.link_rates;
        gpu.throttle =
            timed_call("throttling", &id, || self.throttle.causes(&self.handle, is_stored, gpu))
                .into();
        gpu.processes =
            timed_call("processes", &id, || self.processes.read(&self.handle, used, gpu));
        timed_call("MIG instances", &id, || self.mig.read(&self.handle, &instances, gpu));
        let reserve = self.memory.read(pool, &instances, gpu);
        if let Some(health) = &mut gpu.health {
            timed_call("links and energy", &id, || {
                self.health.count_links_and_energy(&self.handle, partitioned, health)
            });
        }
        if context.demand.detail {
            if !std::mem::replace(&mut self.knows_peers, true) {
                gpu.hardware.nvlink_peers = nvlink_peers(&self.handle);
            }
            gpu.detail = self.detail.sections(&self.handle, &instances, reserve, gpu);
            gpu.detail.push(self.health.section());
        } else {
            // The meters start afresh, so that no rate spans the time in which it was not shown.
            self.detail = Detail::default();
        }
        let is_shown = context.demand.link_rates;
        gpu.pcie =
            timed_call("link", &id, || self.link.read(&self.handle, gpu, is_shown, is_first));
        self.info = Some(info);
        health::add_reset_request(gpu);
        if self.stays_awake(gpu) {
            self.handle.session.note_need();
        }
        Ok(())
    }

    /// While any card stays awake, the NVML session stays open and keeps this card awake too. So a
    /// card may rest only once none has needed the session for two intervals.
    fn may_rest(&self) -> bool {
        self.handle.session.quiet_for(self.interval * 2)
    }
}
