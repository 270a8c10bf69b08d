//! The GPUs that a caller may choose among: those of one vendor that `--gpu` and the inherited
//! variables allow.

use std::slice;

use anyhow::{Result, anyhow, bail, ensure};

use super::suitability::{Objection, check_permanent};
use super::visible::VisibleDevices;
use super::{Among, partitions};
use crate::command::{Context, UsageError};
use crate::input::filter::Filter;
use crate::sharing::reservations::Reservations;
use crate::snapshot::text::join;
use crate::snapshot::{Gpu, GpuKind, Snapshot, Vendor};

pub type Objections<'a> = Vec<(&'a Gpu, Objection)>;

pub struct Choice<'a> {
    context: &'a Context,
    pub vendor: Vendor,
    pub among: Among,
    visible: Option<VisibleDevices>,
}

pub fn vendor_of(context: &Context) -> Result<Vendor> {
    match *context.filter.vendors {
        [] | [Vendor::Nvidia] => Ok(Vendor::Nvidia),
        [Vendor::Amd] => Ok(Vendor::Amd),
        _ => bail!(UsageError(
            "only NVIDIA GPUs can be picked or reserved, or with --amd alone, AMD's".into()
        )),
    }
}

impl<'a> Choice<'a> {
    pub fn new(context: &'a Context, vendor: Vendor, among: Among) -> Self {
        let visible =
            VisibleDevices::inherited(vendor).filter(|_| context.flags.machine.demo.is_none());
        Self { context, vendor, among, visible }
    }

    pub fn reservations(&self) -> Reservations {
        match self.context.flags.machine.demo {
            Some(_) => Reservations::simulated(),
            None => Reservations::of(&self.context.options.root),
        }
    }

    /// Returns what messages call the candidates, such as "GPUs in CUDA_VISIBLE_DEVICES".
    pub fn noun(&self) -> String {
        let noun = if self.among == Among::Gpus { "GPUs" } else { "partitions" };
        match &self.visible {
            Some(visible) => format!("{noun} in {}", visible.variables()),
            None => noun.into(),
        }
    }

    /// Returns the GPUs or partitions that the caller may take. `snapshot` must have all of the
    /// vendor's GPUs, as CUDA's numbers depend on all of them.
    pub fn candidates(&self, mut snapshot: Snapshot) -> Result<Vec<Gpu>> {
        let visible = self.visible.as_ref().filter(|_| !snapshot.gpus.is_empty());
        let names_partitions =
            self.among == Among::Partitions && visible.is_some_and(|it| it.has_partitions());
        let allowed = match visible {
            Some(visible) if names_partitions => {
                Some(visible.among(&partitions::of(&snapshot.gpus))?)
            }
            Some(visible) => Some(visible.among_whole(&snapshot.gpus)?),
            None => None,
        };
        let is_allowed = |gpu: &Gpu| allowed.as_ref().is_none_or(|ids| ids.contains(&gpu.id));
        let may_want_amd = snapshot.gpus.is_empty() && self.vendor != Vendor::Amd;
        Filter { gpus: self.context.filter.gpus.clone(), ..Filter::default() }.apply(&mut snapshot);
        snapshot.gpus.retain(|gpu| gpu.kind != GpuKind::Npu);
        self.context.require_gpus(slice::from_ref(&snapshot)).map_err(
            |problem| match may_want_amd {
                true => anyhow!("{problem}\n`gputop pick --amd` looks for AMD's GPUs"),
                false => problem,
            },
        )?;
        snapshot.gpus.retain(|gpu| names_partitions || is_allowed(gpu));
        if self.among == Among::Gpus {
            return Ok(snapshot.gpus);
        }
        let mut found = partitions::of(&snapshot.gpus);
        found.retain(|partition| !names_partitions || is_allowed(partition));
        ensure!(!found.is_empty(), "no GPU here is partitioned; leave out --partition");
        Ok(found)
    }

    /// Fails if the candidates are too few for the request, so that waiting cannot help.
    pub fn ensure_possible(
        &self,
        candidates: &[Gpu],
        wanted: usize,
        free: Option<u64>,
    ) -> Result<()> {
        let unfit = objections(candidates, |gpu| check_permanent(gpu, self.among, free));
        let (total, fit) = (candidates.len(), candidates.len() - unfit.len());
        let summary =
            || format!("at most {fit} of {total} {} can be free, and {wanted} wanted", self.noun());
        ensure!(fit >= wanted, self.refusal(summary(), unfit));
        Ok(())
    }

    pub fn refusal(&self, summary: String, mut objections: Objections<'_>) -> String {
        objections.sort_by_key(|&(gpu, _)| (gpu.index, &gpu.name));
        let lines = objections.into_iter().map(|(gpu, why)| match self.among {
            Among::Gpus => format!("GPU {}: {why}", gpu.index),
            Among::Partitions => format!("GPU {}: {why}", gpu.name),
        });
        join([summary].into_iter().chain(lines), "\n")
    }
}

pub fn objections(gpus: &[Gpu], check: impl Fn(&Gpu) -> Result<(), Objection>) -> Objections<'_> {
    gpus.iter().filter_map(|gpu| Some((gpu, check(gpu).err()?))).collect()
}
