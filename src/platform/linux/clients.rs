//! Adds a GPU's DRM clients up into its processes and engines.

use std::collections::BTreeMap;

use crate::snapshot::reading::{Explained, computed_percent};
use crate::snapshot::units::MIB;
use crate::snapshot::{Attempt, Engine, EngineClass, Process, Reading, Reason, Text, Why};

/// The programs that keep a copy of the compositor's descriptor, and never draw with it.
pub const SESSION_MANAGERS: [&str; 4] = ["systemd", "systemd-logind", "elogind", "seatd"];

/// The most memory that an unused client holds. Merely opening an AMD GPU takes a little over 2
/// MiB.
const OPENING_BYTES: u64 = 4 * MIB;
/// A compute job has at least this many times more compute time than render time. Games use the
/// compute engine too, but a compute job hardly touches the render engine.
const COMPUTE_OVER_RENDER: f64 = 100.0;

const NO_LOADS: Why =
    Why::new(Reason::Unsupported, "this driver or kernel reports no load per process");
const NO_MEMORY: Why =
    Why::new(Reason::Unsupported, "this driver or kernel reports no memory per process");
const OUTSIDE: Why = Why::new(
    Reason::Permission,
    "the sum of this container's processes; give it the host's PID namespace for the rest",
);

pub struct Clients {
    pub list: Vec<Client>,
    /// Whether there was an earlier read to take rates from.
    pub warm: bool,
    /// Why some processes could not be inspected, if there were any.
    pub hidden: Option<Why>,
    /// Whether `/proc` is a container's, which leaves out the GPU's other users.
    pub contained: bool,
}

pub struct Client {
    pub pid: u32,
    /// Whether the client's driver writes any DRM keys to fdinfo.
    pub reports: bool,
    pub engines: Vec<(String, Attempt<f64>)>,
    /// The total time that the client has had on each engine.
    pub totals: Vec<(String, f64)>,
    pub regions: Vec<(String, u64)>,
}

impl Client {
    /// Whether the driver's figures show that the client has done no more than open the GPU.
    pub fn is_unused(&self) -> bool {
        let held = self.regions.iter().map(|&(_, bytes)| bytes).reduce(u64::saturating_add);
        self.totals.iter().all(|&(_, time)| time == 0.0)
            && held.is_some_and(|bytes| bytes <= OPENING_BYTES)
    }
}

/// How one driver's fdinfo is to be read.
pub struct FdinfoFormat<'a> {
    /// Maps an engine's key in fdinfo to the name and class that people know the engine by.
    pub engine: &'a dyn Fn(&str) -> (Text, EngineClass),
    /// Whether a region counts as the GPU's memory.
    pub counts: &'a dyn Fn(&str) -> bool,
    /// The engines that every GPU of this driver has. They are shown as idle when it has no
    /// clients.
    pub standard_engines: &'a [&'a str],
    /// Whether a client lists an engine only once it has used it.
    pub omits_unused: bool,
}

/// A GPU's processes, engines and memory, as added up from fdinfo.
pub struct Tally {
    pub processes: Reading<Vec<Process>>,
    pub engines: Reading<Vec<Engine>>,
    pub memory_bytes: Reading<u64>,
}

impl FdinfoFormat<'_> {
    pub fn tally(&self, clients: &Attempt<Clients>) -> Tally {
        let (clients, list) = match clients {
            Ok(clients) => (clients, &clients.list),
            Err(why) => {
                return Tally {
                    processes: Reading::Missing(why.clone()),
                    engines: Reading::Missing(why.clone()),
                    memory_bytes: Reading::Missing(why.clone()),
                };
            }
        };
        let mut by_pid: BTreeMap<u32, Vec<&Client>> = BTreeMap::new();
        list.iter().for_each(|client| by_pid.entry(client.pid).or_default().push(client));
        let processes = by_pid.iter().map(|(&pid, own)| self.process(pid, own)).collect();
        let all: Vec<&Client> = list.iter().collect();
        let mut engines = as_seen(self.device_engines(&all, clients.warm), clients);
        if let Some(why) = engines.partial().cloned() {
            Engine::set_all_partial(&mut engines, &why);
        }
        Tally {
            processes: Reading::with_caveat(processes, clients.hidden.clone()),
            engines,
            memory_bytes: as_seen(memory(&all, self.counts), clients),
        }
    }

    fn process(&self, pid: u32, clients: &[&Client]) -> Process {
        let engines = self.engines(clients, Vec::new());
        let busy = match &engines {
            Ok(engines) if engines.is_empty() => Ok(0.0),
            Ok(engines) => Engine::busiest(engines),
            Err(why) => Err(why.clone()),
        };
        let time_on = |class| -> f64 {
            let totals = clients.iter().flat_map(|client| &client.totals);
            totals.filter(|(key, _)| (self.engine)(key).1 == class).map(|(_, time)| time).sum()
        };
        Process {
            busy_percent: busy.into(),
            engines: engines.into(),
            memory_bytes: memory(clients, self.counts).into(),
            system_memory_bytes: system_memory(clients).into(),
            compute: time_on(EngineClass::Compute)
                > time_on(EngineClass::Render) * COMPUTE_OVER_RENDER,
            ..Process::new(pid)
        }
    }

    fn device_engines(&self, clients: &[&Client], warm: bool) -> Attempt<Vec<Engine>> {
        let idle = |key: &&str| {
            let (name, class) = (self.engine)(key);
            Engine::new(name, class, if warm { Ok(0.0) } else { Err(Why::NEEDS_TWO_SAMPLES) })
        };
        let engines = self.engines(clients, self.standard_engines.iter().map(idle).collect())?;
        if engines.is_empty() {
            return Err(Reason::Unsupported
                .because("its load is known only from its processes, and none is visible"));
        }
        Ok(engines)
    }

    /// Adds the clients' loads to `engines`. A client that has no load yet adds nothing.
    fn engines(&self, clients: &[&Client], mut engines: Vec<Engine>) -> Attempt<Vec<Engine>> {
        let silent =
            |client: &&Client| client.engines.is_empty() && !(self.omits_unused && client.reports);
        if !clients.is_empty() && clients.iter().all(silent) {
            return Err(NO_LOADS);
        }
        for (key, load) in clients.iter().flat_map(|client| &client.engines) {
            let (name, class) = (self.engine)(key);
            match (engines.iter_mut().find(|engine| engine.name == name), load) {
                (None, _) => engines.push(Engine::new(name, class, load.clone())),
                (Some(engine), Ok(load)) => {
                    let sum = engine.busy_percent.get().unwrap_or(0.0) + load;
                    engine.busy_percent = Reading::Value(computed_percent(sum / 100.0));
                }
                (Some(_), Err(_)) => {}
            }
        }
        // In each class, the main engine comes first.
        let main: Vec<Text> =
            self.standard_engines.iter().map(|key| (self.engine)(key).0).collect();
        let rank = |engine: &Engine| {
            (engine.class, main.iter().take_while(|name| **name != engine.name).count())
        };
        engines.sort_by(|a, b| (rank(a), &a.name).cmp(&(rank(b), &b.name)));
        Ok(engines)
    }
}

/// Sums the clients' memory in the regions that `counts` accepts.
fn memory(clients: &[&Client], counts: &dyn Fn(&str) -> bool) -> Attempt<u64> {
    if !clients.is_empty() && clients.iter().all(|client| client.regions.is_empty()) {
        return Err(NO_MEMORY);
    }
    let regions = clients.iter().flat_map(|client| &client.regions);
    Ok(regions
        .filter(|(name, _)| counts(name))
        .fold(0, |sum, (_, bytes)| bytes.saturating_add(sum)))
}

fn system_memory(clients: &[&Client]) -> Attempt<u64> {
    let mut regions = clients.iter().flat_map(|client| &client.regions);
    if !regions.any(|(name, _)| is_system_region(name)) {
        return Err(Why::NOT_REPORTED);
    }
    memory(clients, &is_system_region)
}

pub fn is_system_region(region: &str) -> bool {
    region == "gtt" || region.starts_with("system")
}

/// Marks a sum over the clients as partial if some clients are hidden or outside the container.
fn as_seen<T>(sum: Attempt<T>, clients: &Clients) -> Reading<T> {
    let caveat = clients.hidden.clone().or(clients.contained.then_some(OUTSIDE));
    sum.map_or_else(Reading::Missing, |sum| Reading::with_caveat(sum, caveat))
}
