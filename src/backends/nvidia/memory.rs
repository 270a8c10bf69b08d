//! Sets a GPU's memory, as nvidia-smi gives it, or from the system's RAM for a chip that shares it.

use std::collections::HashSet;

use super::mig::Instance;
use super::pool::Pool;
use super::raw::Handle;
use crate::platform::Root;
use crate::snapshot::gpu::SystemMemory;
use crate::snapshot::reading::Explained;
use crate::snapshot::units::MIB;
use crate::snapshot::{Attempt, Fix, Gpu, GpuKind, Process, Reading, Reason, Why};

/// The architectures that share the system's memory: Orin, Thor under its two numbers, and GB10.
const SYSTEMS_ON_CHIP: [&str; 4] = ["sm_87", "sm_101", "sm_110", "sm_121"];
const INSTANCES_ONLY: Why = Why::with_fix(
    Reason::Permission,
    "the sum of the MIG instances in view; root sees the whole GPU",
    Fix::RunAsRoot,
);

pub struct MemoryReader {
    root: Root,
}

impl MemoryReader {
    pub fn new(root: &Root) -> Self {
        Self { root: root.clone() }
    }

    pub fn is_unified(&self, handle: &Handle, gpu: &Gpu) -> bool {
        let known_chip = gpu.arch.value().is_some_and(|arch| SYSTEMS_ON_CHIP.contains(&&**arch))
            || gpu.name.split(' ').any(|word| matches!(word, "GB10" | "Thor"));
        match Pool::read(handle) {
            Ok(pool) => {
                known_chip
                    || SystemMemory::read(&self.root)
                        .total
                        .is_ok_and(|ram| ram.abs_diff(pool.total) < MIB)
            }
            Err(why) => known_chip && why.reason == Reason::Unsupported,
        }
    }

    /// Sets the GPU's memory from its `whole` pool, or else from its MIG instances, and returns the
    /// driver's reserve. `gpu` must already have its processes.
    pub fn read(
        &self,
        whole: Attempt<Pool>,
        instances: &[Instance],
        gpu: &mut Gpu,
    ) -> Attempt<u64> {
        if gpu.kind == GpuKind::Integrated {
            let system = SystemMemory::read(&self.root);
            gpu.memory.total_bytes = system.total.into();
            gpu.memory.free_bytes = system.available.into();
            gpu.memory.used_bytes = held_by(&gpu.processes);
            return Err(Why::NOT_REPORTED);
        }
        let parts = || {
            // The compute slices of one GPU instance all report its memory.
            let mut counted = HashSet::new();
            let pools = instances.iter().filter_map(|instance| {
                let pool = instance.pool.clone().ok()?;
                let id = instance.gpu_instance.clone().ok();
                id.is_none_or(|id| counted.insert(id)).then_some(pool)
            });
            pools.reduce(|a, b| Pool {
                total: a.total.saturating_add(b.total),
                used: a.used.saturating_add(b.used),
                free: a.free.saturating_add(b.free),
                reserve: a.reserve,
            })
        };
        let caveat = whole.is_err().then_some(INSTANCES_ONLY);
        let pool = whole.or_else(|why| parts().ok_or(why));
        let part = |pick: fn(&Pool) -> u64| {
            let checked = |pool: &Pool| pool.checked(pick);
            let mut reading = Reading::from(pool.as_ref().map_err(Why::clone).and_then(checked));
            caveat.iter().for_each(|why| reading.set_partial(why.clone()));
            reading
        };
        gpu.memory.total_bytes = part(|pool| pool.total);
        gpu.memory.used_bytes = part(|pool| pool.used);
        gpu.memory.free_bytes = part(|pool| pool.free);
        pool?.reserve
    }
}

/// Sums the processes' memory. The sum is partial if the size of some process is unknown.
fn held_by(processes: &Reading<Vec<Process>>) -> Reading<u64> {
    let sizes = || processes.items().iter().map(|process| &process.memory_bytes);
    let sum = sizes().filter_map(Reading::get).reduce(u64::saturating_add);
    match (sum, sizes().find_map(|size| size.missing())) {
        (Some(sum), Some(why)) => Reading::Partial(sum, why.clone().into()),
        (None, Some(why)) => Reading::Missing(why.clone()),
        (sum, None) => processes.and_then(|_| Ok(sum.unwrap_or(0))),
    }
}
