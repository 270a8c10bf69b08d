//! A GPU's MIG instances, with their memory, processes and load.

use std::collections::HashMap;
use std::time::Duration;

use super::gpm::Gpm;
use super::lists::ProcessLists;
use super::pool::Pool;
use super::raw::Handle;
use super::records::ListedProcess;
use crate::platform::Root;
use crate::snapshot::gpu::partition::PartitionMemory;
use crate::snapshot::text::join;
use crate::snapshot::units::plain;
use crate::snapshot::{Attempt, Gpu, Partition, Reading, Section, Text, Unit, Why};

/// A MIG instance, as one sample read it.
pub struct Instance {
    slot: u32,
    name: Attempt<Text>,
    uuid: Attempt<Text>,
    /// The id of the GPU instance. Compute slices with the same id share memory and counters.
    pub gpu_instance: Attempt<u32>,
    pub pool: Attempt<Pool>,
    pub listed: Attempt<Vec<ListedProcess>>,
}

pub struct MigReader {
    root: Root,
    /// The counters of each GPU instance.
    gpm: HashMap<u32, Gpm>,
    /// The process lists of each MIG instance, by its slot and UUID.
    lists: HashMap<(u32, Option<Text>), ProcessLists>,
}

impl Instance {
    fn bytes(&self, part: fn(&Pool) -> u64) -> Attempt<u64> {
        self.pool.as_ref().map_err(Why::clone)?.checked(part)
    }

    /// Returns the profile, such as `MIG 1g.10gb`, without the GPU's name that NVML puts before it.
    fn profile(&self) -> Text {
        let name = self.name.as_deref().unwrap_or("MIG");
        Text::new(name.find("MIG ").map_or(name, |start| &name[start..]))
    }

    pub fn section(&self) -> Section {
        let mut section = Section::new(format!("MIG instance {}", self.slot));
        section.text("name", self.name.clone());
        section.identifier("UUID", self.uuid.clone());
        section.number("memory used", Unit::Bytes, self.bytes(|pool| pool.used));
        section.number("memory total", Unit::Bytes, self.bytes(|pool| pool.total));
        let entry = |holder: &ListedProcess| match holder.bytes {
            Some(bytes) => format!("{} ({})", holder.pid, plain(Unit::Bytes, bytes as f64)),
            None => holder.pid.to_string(),
        };
        let listed = self.listed.as_ref().map_err(Why::clone).map(|listed| match listed[..] {
            [] => "none".into(),
            _ => join(listed.iter().map(entry), ", "),
        });
        section.text("processes", listed);
        section
    }
}

impl MigReader {
    pub fn new(root: &Root) -> Self {
        Self { root: root.clone(), gpm: HashMap::new(), lists: HashMap::new() }
    }

    /// Reads the instances. Their handles are not kept, since NVML reuses them when MIG is set up
    /// anew.
    pub fn instances(&mut self, handle: &Handle, interval: Duration) -> Vec<Instance> {
        let mut former = std::mem::take(&mut self.lists);
        let read = |(slot, instance): (u32, Handle)| {
            let (uuid, pool) = (instance.uuid(), Pool::read(&instance));
            let key = (slot, uuid.clone().ok());
            let mut lists = former.remove(&key).unwrap_or_else(|| ProcessLists::new(&self.root));
            lists.refresh(&instance, pool.as_ref().ok().map(|pool| pool.used), false, interval);
            let listed = lists.listed().map(|(listed, _)| listed);
            self.lists.insert(key, lists);
            let (name, gpu_instance) = (instance.name(), instance.gpu_instance_id());
            Instance { slot, name, uuid, gpu_instance, pool, listed }
        };
        handle.instances().into_iter().map(read).collect()
    }

    /// Sets the GPU's partitions. `gpu` must already have its processes.
    pub fn read(&mut self, handle: &Handle, instances: &[Instance], gpu: &mut Gpu) {
        self.gpm.retain(|id, _| instances.iter().any(|it| it.gpu_instance.as_ref() == Ok(id)));
        let partition = |instance: &Instance| Partition {
            id: (instance.uuid.clone())
                .unwrap_or_else(|_| format!("{}/{}", gpu.id, instance.slot).into()),
            name: instance.profile(),
            memory: PartitionMemory {
                total_bytes: instance.bytes(|pool| pool.total).into(),
                used_bytes: instance.bytes(|pool| pool.used).into(),
                free_bytes: instance.bytes(|pool| pool.free).into(),
            },
            busy_percent: self.load(handle, instance),
            process_count: (instance.listed.as_ref())
                .map_or_else(|why| Err(why.clone()), |listed| Ok(listed.len() as u64))
                .into(),
            rocm_index: None,
        };
        gpu.partitions = instances.iter().map(partition).collect();
        for process in gpu.processes.items_mut() {
            let held = instances.iter().zip(&gpu.partitions).filter_map(|(instance, partition)| {
                let holder = instance.listed.iter().flatten().find(|it| it.pid == process.pid)?;
                Some((holder.bytes, &partition.id))
            });
            process.partition = held.max().map(|(_, id)| id.clone());
        }
    }

    fn load(&mut self, handle: &Handle, instance: &Instance) -> Reading<f64> {
        let counters = instance.gpu_instance.clone().and_then(|id| {
            self.gpm.entry(id).or_insert_with(|| Gpm::new(handle, Some(id))).read(handle)
        });
        match counters {
            Ok(mut counters) => counters.remove("graphics_activity").unwrap_or_default(),
            Err(why) => Reading::Missing(why),
        }
    }
}
