//! The wording for inference servers.

use std::collections::HashSet;

use crate::presentation::columns::figure;
use crate::snapshot::inference::{Inference, LoadedModel, ServerKind};
use crate::snapshot::process::distinct_servers;
use crate::snapshot::reading::Explained;
use crate::snapshot::text::join;
use crate::snapshot::units::Units;
use crate::snapshot::{Process, Reading, Reason, Unit};

pub fn tokens(rate: f64) -> String {
    format!("{rate:.*}", usize::from(rate > 0.0 && rate < 9.95))
}

/// Tells the user that a server could be asked. `how` is the way to do so, such as "--servers".
pub fn server_hint(kind: ServerKind, how: &str) -> String {
    let what = match kind {
        ServerKind::Ollama => "its models, and how much of each is on the GPU",
        _ => "its tokens per second",
    };
    format!("{} is running; {how} asks it for {what}.", kind.title())
}

/// Shortens a path or a name on Hugging Face to its last part, without `.gguf`.
pub fn short_model_name(name: &str) -> &str {
    let last = name.rsplit('/').find(|part| !part.is_empty()).unwrap_or(name);
    last.strip_suffix(".gguf").unwrap_or(last)
}

impl LoadedModel {
    pub fn placement(&self, units: Units) -> String {
        let size = units.format(Unit::Bytes, self.size_bytes as f64);
        // The share is rounded down, so that only a model that is wholly on the GPU reads as 100%.
        let share = (self.gpu_bytes as f64 / self.size_bytes.max(1) as f64 * 100.0).floor();
        format!("{:.0}% of {size} on the GPU", share.min(100.0))
    }
}

impl Inference {
    /// Returns the rate and its ceiling, such as `142 of 209 tok/s (68%)`.
    pub fn speed(&self, units: Units) -> Option<String> {
        let with_bound = |reading: &Reading<f64>| {
            Some(format!(
                "{}{}",
                units.lower_bound_mark(reading.partial().is_some()),
                tokens(reading.get()?)
            ))
        };
        match (with_bound(&self.tokens_per_second), with_bound(&self.ceiling_tokens_per_second)) {
            (Some(rate), Some(ceiling)) => {
                let share = self.share(units).map(|share| format!(" ({share})"));
                Some(format!("{rate} of {ceiling} tok/s{}", share.unwrap_or_default()))
            }
            (Some(rate), None) => Some(format!("{rate} tok/s")),
            (None, ceiling) => Some(format!("ceiling {} tok/s", ceiling?)),
        }
    }

    pub fn share(&self, units: Units) -> Option<String> {
        let at_most = match (self.ceiling_percent.partial(), units.ascii) {
            (None, _) => "",
            (Some(_), false) => "≤",
            (Some(_), true) => "<=",
        };
        Some(format!("{at_most}{}", units.format(Unit::Percent, self.ceiling_percent.get()?)))
    }

    pub fn queue(&self) -> Option<String> {
        let counts = [(&self.requests_running, "running"), (&self.requests_waiting, "waiting")];
        let known =
            counts.into_iter().filter_map(|(it, word)| Some(format!("{} {word}", it.get()?)));
        Some(join(known, ", ")).filter(|text| !text.is_empty())
    }

    fn summary(&self, units: Units) -> String {
        if let Some(model) = self.models.iter().find(|it| self.model.value() == Some(&it.name)) {
            let parts = [model.placement(units)].into_iter().chain(self.speed(units));
            return format!("{}: {}", model.name, join(parts, ", "));
        }
        let name = self.model.value().map_or(self.engine.title(), |name| short_model_name(name));
        let failure = self.model.missing().filter(|_| self.engine == ServerKind::Ollama);
        let failure = failure.or(self.tokens_per_second.missing());
        let cache =
            self.cache_percent.get().map(|_| figure(&self.cache_percent, Unit::Percent, units));
        let no_ceiling = self.ceiling_tokens_per_second.missing();
        let no_ceiling =
            no_ceiling.filter(|why| failure.is_none() && why.reason != Reason::WarmingUp);
        let parts = match failure {
            Some(why) if self.queue().is_none() => vec![Some(why.to_string())],
            _ => vec![
                self.speed(units),
                self.queue(),
                cache.map(|fill| format!("cache {fill}")),
                failure.filter(|why| why.reason == Reason::Failed).map(ToString::to_string),
                no_ceiling.map(|why| format!("no ceiling: {why}")),
            ],
        };
        format!("{name}: {}", join(parts.into_iter().flatten(), ", "))
    }
}

/// Returns a line for each model that these processes' servers have loaded, each paired with a
/// process of its server.
pub fn summaries<'a>(
    processes: impl IntoIterator<Item = &'a Process>,
    units: Units,
) -> Vec<(&'a Process, String)> {
    let serving: Vec<_> = distinct_servers(processes).collect();
    let mut seen: HashSet<_> = serving.iter().map(|(_, inference)| inference.key()).collect();
    let mut lines = Vec::new();
    for (process, inference) in serving {
        if inference.model.value().is_some() || inference.models.is_empty() {
            lines.push((process, inference.summary(units)));
        }
        let is_new = |it: &&'a LoadedModel| seen.insert((inference.server_pid, Some(&it.name)));
        for model in inference.models.iter().filter(is_new) {
            lines.push((process, format!("{}: {}", model.name, model.placement(units))));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_without_a_ceiling_says_why() {
        let mut server =
            Inference::unread(ServerKind::Vllm, 7, &crate::snapshot::Why::NOT_REPORTED);
        server.tokens_per_second = Reading::Value(40.0);
        server.ceiling_tokens_per_second = Reading::Missing(Reason::Failed.because("no file"));
        assert!(server.summary(Units::default()).ends_with("no ceiling: no file"));
    }
}
