//! Reads KFD, the kernel's side of ROCm, for a GPU's `gfx` target and for the ROCm processes, which
//! fdinfo shows as idle.

use std::sync::Arc;
use std::time::Instant;

use super::kfd_processes::KfdProcesses;
use crate::platform::Device;
use crate::platform::linux::sysfs::{Dir, field};
use crate::snapshot::possible::{self, MAX_MHZ};
use crate::snapshot::reading::Explained;
use crate::snapshot::units::MIB;
use crate::snapshot::{Attempt, Engine, EngineClass, Process, Reading, Reason, Text, Why};

pub const NO_LOAD: Why =
    Why::new(Reason::Unsupported, "the driver counts no engine time for ROCm work");
const NO_NODE: Why =
    Why::new(Reason::Unsupported, "KFD does not list this GPU, so ROCm cannot use it here");

pub struct Kfd {
    pub kfd_processes: Arc<KfdProcesses>,
    /// The generation of KFD's topology at the time when `nodes` were read.
    generation: u64,
    /// One node for each partition of the GPU.
    pub nodes: Vec<Node>,
    /// How ROCm names each of `nodes`.
    pub rocm_ids: Vec<RocmId>,
}

/// The names by which ROCm knows a node.
pub struct RocmId {
    /// The node's position among the GPU nodes that ROCm may read.
    pub index: u32,
    /// The node's UUID, unless other nodes share it, as the partitions of an MI300 may. ROCm
    /// drops a shared UUID.
    pub uuid: Option<Text>,
}

impl RocmId {
    fn of(nodes: &[Node], index: u32) -> Self {
        let unique_ids = || nodes.iter().map(|node| node.get("unique_id").filter(|&id| id != 0));
        let is_unique = |own: &u64| unique_ids().filter(|id| *id == Some(*own)).count() == 1;
        let own = unique_ids().nth(index as usize).flatten().filter(is_unique);
        Self { index, uuid: own.map(uuid_text) }
    }

    /// The value that selects the node in `ROCR_VISIBLE_DEVICES`.
    pub fn selector(&self) -> Text {
        self.uuid.clone().unwrap_or_else(|| self.index.to_string().into())
    }
}

pub struct Node {
    pub gpu_id: u64,
    pub dir: Dir,
    properties: String,
}

impl Node {
    fn get(&self, key: &str) -> Option<u64> {
        field(&self.properties, key, ' ')?.parse().ok()
    }

    fn belongs_to(&self, device: &Device) -> bool {
        // The low three bits of the location hold the partition's number.
        let slot = self.get("location_id").map(|at| {
            format!(
                "{:04x}:{:02x}:{:02x}.",
                self.get("domain").unwrap_or(0),
                at >> 8,
                at >> 3 & 0x1f
            )
        });
        let by_node = device
            .render_minor
            .is_some_and(|minor| self.get("drm_render_minor") == Some(minor.into()));
        by_node || slot.is_some_and(|slot| device.id.starts_with(&slot))
    }
}

impl Kfd {
    pub fn new(kfd_processes: Arc<KfdProcesses>, device: &Device) -> Self {
        let generation = kfd_processes.generation();
        let node = |(_, dir): (u32, Dir)| {
            Some(Node {
                gpu_id: dir.number("gpu_id").ok()?,
                properties: dir.text("properties").ok()?,
                dir,
            })
        };
        let readable =
            kfd_processes.kfd.join("topology/nodes").numbered("").into_iter().filter_map(node);
        let mut nodes: Vec<Node> =
            readable.filter(|node| node.get("simd_count") != Some(0)).collect();
        let own = (0..).zip(&nodes).filter(|(_, node)| node.belongs_to(device));
        let rocm_ids = own.map(|(index, _)| RocmId::of(&nodes, index)).collect();
        nodes.retain(|node| node.belongs_to(device));
        Self { kfd_processes, generation, nodes, rocm_ids }
    }

    pub fn is_outdated(&self) -> bool {
        self.generation != self.kfd_processes.generation()
    }

    pub fn arch(&self) -> Attempt<Text> {
        let version = self
            .nodes
            .iter()
            .find_map(|node| node.get("gfx_target_version"))
            .filter(|&v| v > 0)
            .ok_or(NO_NODE)?;
        Ok(format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100).into())
    }

    pub fn uuid(&self, device: &Device) -> Attempt<Text> {
        let of_node = self.nodes.iter().find_map(|node| node.get("unique_id"));
        let of_device = || u64::from_str_radix(&device.dir.text("unique_id").ok()?, 16).ok();
        let id = of_node.filter(|&id| id != 0).or_else(of_device).filter(|&id| id != 0);
        id.map(uuid_text).ok_or(Reason::Unsupported.because("this card has no unique id"))
    }

    pub fn compute_units(&self) -> Option<u64> {
        let units = |node: &Node| node.get("simd_count")?.checked_div(node.get("simd_per_cu")?);
        self.nodes.iter().map(units).try_fold(0u64, |sum, units| sum.checked_add(units?))
    }

    pub fn max_clock_mhz(&self) -> Option<u64> {
        self.nodes.first()?.get("max_engine_clk_fcompute").filter(|mhz| (1..=MAX_MHZ).contains(mhz))
    }

    /// Adds ROCm's processes to those from fdinfo. `contained` says that fdinfo's PIDs are a
    /// container's, while KFD's are always the host's. Returns whether ROCm has any on this GPU.
    pub fn merge_into(
        &self,
        processes: &mut Reading<Vec<Process>>,
        contained: bool,
        sample: Instant,
    ) -> bool {
        if self.nodes.is_empty() {
            return false;
        }
        let mut of_rocm = Vec::new();
        for (pid, bytes) in
            self.kfd_processes.users_of(self.nodes.iter().map(|node| node.gpu_id), sample)
        {
            // The driver prints a signed count as unsigned, so one below zero reads as exabytes.
            let bytes = bytes.and_then(possible::bytes);
            if let Reading::Missing(why) = processes {
                *processes = Reading::Partial(Vec::new(), why.clone().into());
            }
            let Some(list) = processes.value_mut() else { continue };
            let local = match bytes {
                Ok(bytes) if contained => matching_process(list, &of_rocm, bytes),
                _ => None,
            };
            let found =
                local.map_or_else(|| list.binary_search_by_key(&pid, |known| known.pid), Ok);
            let position = found.unwrap_or_else(|free| {
                list.insert(free, Process::new(pid));
                free
            });
            let process = &mut list[position];
            // fdinfo counts the same memory, so the two figures must not be added.
            process.memory_bytes = match process.memory_bytes.get() {
                Some(known) => Reading::Value(known.max(bytes.unwrap_or(0))),
                None => bytes.into(),
            };
            process.compute = true;
            of_rocm.push(process.pid);
        }
        // In a container, any of the processes may be one of ROCm's under another number.
        let any = contained && !of_rocm.is_empty();
        processes
            .items_mut()
            .iter_mut()
            .filter(|process| any || of_rocm.contains(&process.pid))
            .for_each(mark_load_unknown);
        !of_rocm.is_empty()
    }
}

fn uuid_text(unique_id: u64) -> Text {
    format!("GPU-{unique_id:016x}").into()
}

/// Finds the container's process that KFD lists under the host's PID. Nothing links the two PIDs,
/// so the match is the process whose fdinfo shows the same memory, give or take its page tables.
fn matching_process(list: &[Process], claimed: &[u32], bytes: u64) -> Option<usize> {
    let unclaimed = list.iter().enumerate().filter(|(_, process)| !claimed.contains(&process.pid));
    let gap = |(place, process): (usize, &Process)| {
        Some((process.memory_bytes.get()?.abs_diff(bytes), place))
    };
    let (gap, place) = unclaimed.filter_map(gap).min()?;
    (gap <= bytes / 32 + 16 * MIB).then_some(place)
}

/// Marks a ROCm process's load as partial or missing, because fdinfo leaves out its ROCm work.
fn mark_load_unknown(process: &mut Process) {
    if process.busy_percent.get().is_some_and(|busy| busy > 0.0) {
        process.busy_percent.set_partial(NO_LOAD);
    } else {
        process.busy_percent = Reading::Missing(NO_LOAD);
        process.engines =
            Reading::Value(vec![Engine::new("compute", EngineClass::Compute, Err(NO_LOAD))]);
    }
}
