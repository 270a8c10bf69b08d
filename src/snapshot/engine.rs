//! Engines: the parts of a GPU that each take one kind of work, such as an encoder.

use serde::{Deserialize, Serialize};
use strum::Display;

use super::reading::Explained;
use super::{Attempt, Reading, Text, Why};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Engine {
    pub name: Text,
    pub class: EngineClass,
    #[serde(default)]
    pub busy_percent: Reading<f64>,
}

impl Engine {
    pub fn new(name: impl Into<Text>, class: EngineClass, busy: impl Into<Reading<f64>>) -> Self {
        Self { name: name.into(), class, busy_percent: busy.into() }
    }

    /// The load of the busiest engine, or the first reason if none has a load.
    pub fn busiest(engines: &[Self]) -> Attempt<f64> {
        let loads = engines.iter().filter_map(|engine| engine.busy_percent.get());
        loads.reduce(f64::max).ok_or_else(|| {
            let first = engines.iter().find_map(|engine| engine.busy_percent.missing());
            first.cloned().unwrap_or(Why::NOT_REPORTED)
        })
    }

    /// Marks a list of engines whose loads are sums as partial, and each load in it as a lower
    /// bound.
    pub fn set_all_partial(engines: &mut Reading<Vec<Self>>, why: &Why) {
        engines.set_partial(why.clone());
        for engine in engines.items_mut() {
            engine.busy_percent.set_partial(why.clone());
        }
    }

    pub(super) fn visit_readings(
        engines: &mut Reading<Vec<Self>>,
        visit: &mut dyn FnMut(&str, &mut dyn Explained),
    ) {
        visit("engines", engines);
        for engine in engines.items_mut() {
            visit(&format!("engines.{}.busy_percent", engine.name), &mut engine.busy_percent);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EngineClass {
    Render,
    Compute,
    Copy,
    Video,
    #[serde(other)]
    Other,
}

impl EngineClass {
    /// Whether engines of this class run their work on the shader cores.
    pub fn uses_cores(self) -> bool {
        matches!(self, Self::Render | Self::Compute)
    }
}
