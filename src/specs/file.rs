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
    /// A model of card, which need not be present.
    Named(Text),
    #[default]
    Every,
}

impl SpecFile {
    pub fn is_about(&self, gpu: &Gpu) -> bool {
        match &self.subject {
            Subject::Gpu(selector) => selector.matches(gpu),
            // The brand may be left off, but not the end: an RTX 4080 is no RTX 4080 SUPER.
            Subject::Named(name) => {
                [&gpu.name, gpu.short_name()].iter().any(|own| spaced(own).ends_with(&spaced(name)))
            }
            Subject::Every => true,
        }
    }
}

/// A name in a form where only whole words match: an L4 is no L40S.
pub fn spaced(name: &str) -> String {
    format!(" {} ", join(name.to_lowercase().replace('-', " ").split_whitespace(), " "))
}
