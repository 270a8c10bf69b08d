//! Many short samples, summed up into one value for each counter.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Plan, Recipe};
use crate::snapshot::reading::{tenths, within};
use crate::snapshot::{Attempt, Reason, Text, Why};

const NO_SAMPLE: Why = Why::new(Reason::WarmingUp, "CUPTI gave no sample in this interval");
const NO_WORK: Why =
    Why::new(Reason::WarmingUp, "the GPU did no such work in this interval, so there is no ratio");
const OVERFLOWED: Why =
    Why::new(Reason::Failed, "CUPTI's buffer overflowed, and samples were lost");

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub seconds: f64,
    pub counters: BTreeMap<Text, Attempt<f64>>,
    pub proxies: BTreeMap<Text, Text>,
}

pub struct Tally<'a> {
    plan: &'a Plan,
    nanoseconds: u64,
    /// A sum for each of the plan's counters.
    sums: Vec<Sum>,
    pub overflowed: bool,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    weighted: f64,
    weight: f64,
}

impl Recipe {
    fn is_count(&self) -> bool {
        self.share_of.is_some() || self.metric.ends_with(".sum")
    }
}

impl<'a> Tally<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let sums = vec![Sum::default(); plan.counters.len()];
        Self { plan, nanoseconds: 0, sums, overflowed: false }
    }

    pub fn seconds(&self) -> f64 {
        self.nanoseconds as f64 / 1e9
    }

    /// Adds one sample. `values` are in the order of the plan's metrics.
    pub fn add(&mut self, nanoseconds: u64, values: &[f64]) {
        let value = |metric: &Text| {
            let mut all = self.plan.metrics.iter().zip(values);
            all.find(|(name, _)| *name == metric).map_or(f64::NAN, |(_, value)| *value)
        };
        for (recipe, sum) in self.plan.counters.values().zip(&mut self.sums) {
            let Ok(recipe) = recipe else { continue };
            let own = value(&recipe.metric);
            let weight = match (&recipe.share_of, &recipe.weight) {
                (Some(whole), _) => value(whole) / 100.0,
                (_, Some(count)) => value(count),
                _ if recipe.is_count() => 1.0,
                // A ratio may be NaN when no work was done. Such a sample gets no weight.
                _ if own.is_nan() => 0.0,
                _ => nanoseconds as f64,
            };
            if weight != 0.0 {
                sum.weighted += own * weight;
                sum.weight += weight;
            }
        }
        self.nanoseconds = self.nanoseconds.saturating_add(nanoseconds);
    }

    /// Sums up what was added, and starts afresh.
    pub fn take(&mut self) -> Report {
        let mut report =
            Report { seconds: self.seconds(), counters: BTreeMap::new(), proxies: BTreeMap::new() };
        for ((name, recipe), sum) in self.plan.counters.iter().zip(&self.sums) {
            let value =
                recipe.as_ref().map_err(Why::clone).and_then(|recipe| self.value(recipe, *sum));
            report.counters.insert(name.clone(), value);
            if let Ok(Recipe { proxy: Some(proxy), .. }) = recipe {
                report.proxies.insert(name.clone(), proxy.clone());
            }
        }
        *self = Self::new(self.plan);
        report
    }

    fn value(&self, recipe: &Recipe, sum: Sum) -> Attempt<f64> {
        let mean = sum.weighted / sum.weight;
        if self.overflowed {
            Err(OVERFLOWED)
        } else if self.nanoseconds == 0 {
            Err(NO_SAMPLE)
        } else if recipe.is_count() {
            within(sum.weighted.round(), 0.0, f64::MAX)
        } else if sum.weight == 0.0 {
            Err(NO_WORK)
        } else if recipe.metric.contains(".pct") {
            within(tenths(mean), 0.0, 100.0)
        } else {
            within(mean, 0.0, f64::MAX)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the counter's value after samples of (nanoseconds, the metric, the count beside it).
    fn after(recipe: &str, samples: &[(u64, f64, f64)]) -> Attempt<f64> {
        let recipe: Recipe = toml_edit::de::from_str(&recipe.replace(", ", "\n")).unwrap();
        let metrics = recipe.metrics().cloned().collect();
        let plan = Plan { passes: 1, metrics, counters: [("it".into(), Ok(recipe))].into() };
        let mut tally = Tally::new(&plan);
        samples.iter().for_each(|&(time, value, count)| tally.add(time, &[value, count]));
        let value = tally.take().counters["it"].clone();
        assert_eq!(tally.take().counters["it"], Err(NO_SAMPLE));
        value
    }

    #[test]
    fn counts_add_up_and_the_rest_are_weighted() {
        let samples = [(1, 80.0, 900.0), (3, 40.0, 100.0)];
        assert_eq!(after("metric = 'a.sum'", &samples), Ok(120.0));
        assert_eq!(after("metric = 'a.sum.per_second'", &samples), Ok(50.0));
        assert_eq!(after("metric = 'a.pct', weight = 'b.sum'", &samples), Ok(76.0));
        assert_eq!(after("metric = 'a.pct', share_of = 'b.sum'", &samples), Ok(760.0));
    }

    #[test]
    fn an_idle_gpu_has_counts_of_zero_and_no_ratios() {
        let (idle, ratio) = ((1, f64::NAN, 0.0), "metric = 'a.pct', weight = 'b.sum'");
        assert_eq!(after(ratio, &[idle]), Err(NO_WORK));
        assert_eq!(after(ratio, &[idle, (1, 90.0, 5.0)]), Ok(90.0));
        assert_eq!(after("metric = 'a.pct', share_of = 'b.sum'", &[idle]), Ok(0.0));
    }

    #[test]
    fn an_impossible_value_is_missing() {
        for (metric, value) in [("a.pct", 140.0), ("a.sum", -5.0), ("a.sum", f64::NAN)] {
            let why = after(&format!("metric = '{metric}'"), &[(1, value, 0.0)]).unwrap_err();
            assert!(why.detail.contains("impossible"), "{why}");
        }
    }
}
