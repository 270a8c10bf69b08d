//! A user's card file, and which GPUs it is about.

use std::collections::BTreeMap;

use super::Spec;
use crate::input::gpu_selector::GpuSelector;
use crate::snapshot::text::join;
use crate::snapshot::{Gpu, Text};

#[derive(Clone, Debug, Default)]
pub struct SpecFile {
    pub path: Text,
    pub subject: Subject,
    pub facts: BTreeMap<Spec, f64>,
}

/// What a card file is about.
#[derive(Clone, Debug, Default)]
pub enum Subject {
    Gpu(GpuSelector),
    /// A model of card, which need not be present in this machine.
    Named(Text),
    #[default]
    Every,
}

impl SpecFile {
    pub fn is_about(&self, gpu: &Gpu) -> bool {
        match &self.subject {
            Subject::Gpu(selector) => selector.matches(gpu),
            // The name may leave off the brand, but not the end: "RTX 4080" does not match an RTX
            // 4080 SUPER.
            Subject::Named(name) => {
                [&gpu.name, gpu.short_name()].iter().any(|own| spaced(own).ends_with(&spaced(name)))
            }
            Subject::Every => true,
        }
    }
}

/// Normalizes a name and pads it with spaces, so that only whole words match: "L4" does not match
/// an L40S.
pub fn spaced(name: &str) -> String {
    format!(" {} ", join(name.to_lowercase().replace('-', " ").split_whitespace(), " "))
}
