//! The sheet that describes a model, from what its file says.

use serde::Serialize;

use super::pricing::size;
use crate::llm::fit::Model;
use crate::llm::weights::Experts;
use crate::presentation::table::Align::{Left, Right};
use crate::presentation::table::Table;
use crate::snapshot::Text;
use crate::snapshot::units::Units;

#[derive(Serialize)]
pub struct ModelSheet {
    name: Text,
    architecture: Text,
    weight_bytes: u64,
    parameters: u64,
    /// The bytes of the weights that one token reads.
    active_bytes: u64,
    /// The parameters that one token is multiplied by.
    active_parameters: u64,
    experts: Option<Experts>,
    context: u32,
    trained_context: Option<u32>,
    /// The size of the cache for the whole batch.
    cache_bytes: u64,
    #[serde(skip)]
    batch: u32,
}

impl ModelSheet {
    pub fn new(
        name: Text,
        architecture: Text,
        trained_context: Option<u32>,
        model: &Model,
    ) -> Self {
        let weights = &model.weights;
        Self {
            name,
            architecture,
            weight_bytes: weights.bytes(),
            parameters: weights.parameters(),
            active_bytes: weights.read_bytes(1).round() as u64,
            active_parameters: weights.active_parameters().round() as u64,
            experts: weights.experts,
            context: model.context,
            trained_context,
            cache_bytes: model.cache_bytes(),
            batch: model.batch,
        }
    }

    pub fn text(&self, units: Units) -> String {
        let mut table = Table::new([Left, Right, Left].map(|align| ("", align)));
        let mut row = |label: &str, bytes, remark: String| {
            table.row([format!("  {label}"), size(bytes, units), remark]);
        };
        row("weights", self.weight_bytes, parameters(self.parameters));
        let experts = self.experts.map(|it| format!(", with {} of {} experts", it.used, it.count));
        let active = parameters(self.active_parameters) + &experts.unwrap_or_default();
        row("one token reads", self.active_bytes, active);
        let sequences = if self.batch > 1 { format!("{} x ", self.batch) } else { String::new() };
        let context = format!("{sequences}{} tokens of context, in 16 bits", self.context);
        row("cache", self.cache_bytes, context);
        format!("Model: {} ({})\n{table}", self.name, self.architecture)
    }
}

/// Writes a count in billions or millions, as the names of models do.
fn parameters(count: u64) -> String {
    match count as f64 {
        count if count >= 1e9 => format!("{:.2}B parameters", count / 1e9),
        count => format!("{:.1}M parameters", count / 1e6),
    }
}
