//! An Instinct's compute partitions, each of which is a KFD node.

use std::collections::BTreeMap;
use std::time::Instant;

use super::kfd::{Kfd, Node};
use crate::platform::Device;
use crate::platform::linux::sysfs::field;
use crate::snapshot::gpu::partition::PartitionMemory;
use crate::snapshot::{Attempt, Gpu, Partition, Reading, Reason, Why, possible};

const NO_LOAD: Why = Why::new(Reason::Unsupported, "the load is read only for the whole GPU");

/// Describes the partitions with the values that stay the same until the GPU is partitioned anew. A
/// GPU that is not partitioned has none.
pub fn describe(kfd: &Kfd, device: &Device) -> Vec<Partition> {
    if kfd.nodes.len() < 2 {
        return Vec::new();
    }
    let mode = device.dir.text("current_compute_partition").map(|mode| mode + " ");
    let mode = mode.unwrap_or_default();
    let nodes = kfd.nodes.iter().zip(&kfd.rocm_ids).enumerate();
    let partitions = nodes.map(|(number, (node, rocm_id))| Partition {
        id: rocm_id.uuid.clone().unwrap_or_else(|| format!("{}/{number}", device.id).into()),
        name: format!("{mode}partition {number}").into(),
        memory: PartitionMemory { total_bytes: total_bytes(node).into(), ..Default::default() },
        busy_percent: Reading::Missing(NO_LOAD),
        rocm_index: Some(rocm_id.index),
        ..Partition::default()
    });
    partitions.collect()
}

fn total_bytes(node: &Node) -> Attempt<u64> {
    let bank = node.dir.text("mem_banks/0/properties")?;
    let bytes = field(&bank, "size_in_bytes", ' ').and_then(|bytes| bytes.parse().ok());
    possible::capacity(bytes.ok_or(Why::NOT_REPORTED)?)
}

/// Adds the memory and the processes of each partition. KFD lists the processes of every user.
pub fn read_use(kfd: &Kfd, sample: Instant, gpu: &mut Gpu) {
    let users_of = |node: &Node| kfd.kfd_processes.users_of([node.gpu_id].into_iter(), sample);
    let nodes = kfd.nodes.iter().take(gpu.partitions.len());
    let users: Vec<BTreeMap<u32, Attempt<u64>>> = nodes.map(users_of).collect();
    for (partition, users) in gpu.partitions.iter_mut().zip(&users) {
        let add = |sum: u64, bytes: &Attempt<u64>| Ok(sum.saturating_add(bytes.clone()?));
        let used = users.values().try_fold(0, add).and_then(possible::bytes);
        let memory = &mut partition.memory;
        memory.free_bytes =
            memory.total_bytes.and_then(|total| Ok(total.saturating_sub(used.clone()?)));
        memory.used_bytes = used.into();
        partition.process_count = Reading::Value(users.len() as u64);
    }
    for process in gpu.processes.items_mut() {
        let partitions = users.iter().zip(&gpu.partitions);
        let held = partitions
            .filter_map(|(users, it)| Some((users.get(&process.pid)?.clone().ok(), &it.id)));
        process.partition = held.max().map(|(_, id)| id.clone());
    }
}
