//! The published figures of `assets/specs.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Spec;
use super::file::spaced;
use crate::snapshot::{Gpu, Text};

/// The parsed table. The empty fallback is never used, as the asset is built in and a test parses
/// it.
pub static TABLE: LazyLock<Table> = LazyLock::new(|| Table::parse().unwrap_or_default());

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub assumed: Figures,
    pub rates: Vec<Rates>,
    pub published: Vec<Figures>,
}

impl Table {
    pub fn parse() -> Result<Self, toml_edit::de::Error> {
        toml_edit::de::from_str(include_str!("../../assets/specs.toml"))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rates {
    pub applies: Applies,
    /// The FP32 lanes in one SM, CU or EU.
    pub lanes: f64,
    /// The operations that one SM, CU or EU does in one clock.
    pub per_clock: BTreeMap<Spec, f64>,
    pub source: Text,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Figures {
    #[serde(default)]
    pub applies: Applies,
    pub facts: BTreeMap<Spec, f64>,
    pub source: Text,
}

/// Which GPUs a row applies to. A GPU must match an entry of every list that is not empty.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Applies {
    arch: Vec<String>,
    /// PCI ids, or prefixes of them.
    pci_ids: Vec<String>,
    names: Vec<String>,
    fp32_lanes: Vec<u64>,
}

impl Applies {
    pub fn to(&self, gpu: &Gpu) -> bool {
        let met = |list: &[String], test: &dyn Fn(&str) -> bool| {
            list.is_empty() || list.iter().any(|entry| test(entry))
        };
        met(&self.arch, &|arch| gpu.arch.value().is_some_and(|own| *own == arch))
            && met(&self.pci_ids, &|start| {
                gpu.hardware.pci_id.as_ref().is_some_and(|id| id.starts_with(start))
            })
            && met(&self.names, &|words| spaced(&gpu.name).contains(&spaced(words)))
            && (self.fp32_lanes.is_empty()
                || gpu.hardware.fp32_lanes.is_some_and(|own| self.fp32_lanes.contains(&own)))
    }
}
