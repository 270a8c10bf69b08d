//! The catalogue of hardware counters: how each is named and shown, and the suites that group them.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use strum::{Display, IntoEnumIterator};

use super::gpu::Counters;
use super::reading::Explained;
use super::text::join;
use super::{Gpu, GpuState, Reading, Reason, Text, Unit, Vendor, Why};

const NEEDS_CUPTI: Why = Why::new(
    Reason::NotRequested,
    "only CUPTI gives it here; add --cupti, on the GPU's own machine",
);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Catalogue {
    pub metrics: BTreeMap<Text, Counter>,
    pub suites: BTreeMap<Text, Vec<Text>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Counter {
    pub header: Text,
    #[serde(deserialize_with = "typed_unit")]
    pub format: Unit,
    /// The factor by which the source's value is multiplied.
    #[serde(default = "one")]
    pub scale: f64,
    #[serde(default)]
    pub help: Text,
    /// Another counter to take the value from. By default, the GPU's counter of the same name is
    /// used.
    pub source: Option<Text>,
    /// The CUPTI metric behind a user's own counter.
    pub cupti: Option<Text>,
    /// The origins that can measure the counter. They are used to explain its absence.
    #[serde(default)]
    pub from: Vec<Origin>,
}

/// Where a counter comes from: a vendor's driver, which gives counters at no cost, or CUPTI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    Nvidia,
    Amd,
    Intel,
    Cupti,
}

impl Origin {
    fn vendor(self) -> Vendor {
        match self {
            Self::Nvidia | Self::Cupti => Vendor::Nvidia,
            Self::Amd => Vendor::Amd,
            Self::Intel => Vendor::Intel,
        }
    }
}

/// What CUPTI gave for one GPU since it was last asked.
#[derive(Debug, Default)]
pub struct Sampled {
    pub counters: Counters,
    /// For each counter that another metric stands in for, what was really measured.
    pub proxies: BTreeMap<Text, Text>,
    /// The time that the samples cover, if there were any.
    pub seconds: Option<f64>,
}

/// A counter together with what its `source` leads to.
#[derive(Clone)]
pub struct Resolved<'a> {
    pub name: &'a Text,
    pub counter: &'a Counter,
    /// The counter's name in a GPU's `counters`.
    pub source: &'a Text,
    pub cupti: Option<&'a Text>,
    pub from: Vec<Origin>,
}

impl Resolved<'_> {
    /// Returns the driver's reading of this counter, unless the driver does not support it.
    pub fn driver_reading<'g>(&self, gpu: &'g Gpu) -> Option<&'g Reading<f64>> {
        let reading = gpu.counters.value()?.get(self.source)?;
        reading.missing().is_none_or(|why| why.reason != Reason::Unsupported).then_some(reading)
    }

    /// The scaled value on this GPU, or why there is none.
    pub fn read(&self, gpu: &Gpu, sampled: &Sampled) -> Reading<f64> {
        let Some(reading) = sampled.counters.get(self.name).or_else(|| self.driver_reading(gpu))
        else {
            return Reading::Missing(self.absence(gpu));
        };
        reading.and_then(|value| {
            Some(value * self.counter.scale)
                .filter(|scaled| scaled.is_finite())
                .ok_or(Reason::Failed.because("its `scale` gives no number; correct the config"))
        })
    }

    fn absence(&self, gpu: &Gpu) -> Why {
        let ours: Vec<Origin> =
            self.from.iter().copied().filter(|origin| origin.vendor() == gpu.vendor).collect();
        let driver_reason = match &gpu.counters {
            Reading::Missing(why) => Some(why),
            given => given.value().and_then(|given| given.get(self.source)?.missing()),
        };
        let is_temporary = driver_reason.is_some_and(|why| why.reason != Reason::Unsupported);
        let unsupported = |detail: &'static str| Reason::Unsupported.because(detail);
        match (ours.as_slice(), driver_reason) {
            _ if self.from.is_empty() => {
                unsupported("nothing measures it; give it a `source` or a `cupti` in the config")
            }
            ([], _) => {
                let mut brands: Vec<_> = self.from.iter().map(|o| o.vendor().brand()).collect();
                brands.sort();
                brands.dedup();
                Reason::Unsupported.because(format!(
                    "only {} GPUs give it; `gputop counters` shows what this one gives",
                    join(brands, " and ")
                ))
            }
            (_, Some(why)) if gpu.state != GpuState::Active => why.clone(),
            ([Origin::Cupti], _) => NEEDS_CUPTI,
            ([_, Origin::Cupti], _) if !is_temporary => NEEDS_CUPTI,
            (_, Some(why)) => why.clone(),
            ([Origin::Intel], _) => {
                unsupported("only i915's PMU gives it, and that needs root or CAP_PERFMON")
            }
            _ => unsupported("this GPU does not report it; `gputop counters` shows what it does"),
        }
    }
}

/// Parses a unit from the config file, and refuses an unknown one as a typo. [`Unit`]'s own parser
/// accepts any word, as on the wire it may be a later version's unit.
fn typed_unit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Unit, D::Error> {
    let typed = String::deserialize(deserializer)?;
    Unit::iter().find(|unit| unit.to_string().eq_ignore_ascii_case(&typed)).ok_or_else(|| {
        D::Error::custom(format!("format: expected one of {}", join(Unit::iter(), ", ")))
    })
}

fn one() -> f64 {
    1.0
}

impl Catalogue {
    fn built_in() -> Result<Self, toml_edit::de::Error> {
        toml_edit::de::from_str(include_str!("../../assets/counters.toml"))
    }

    /// gputop's own counters and suites, with the user's added over them.
    pub fn with(user: &Self) -> Self {
        // The empty fallback is never used, as the asset is built in and a test parses it.
        let mut all = Self::built_in().unwrap_or_default();
        for (name, counter) in &user.metrics {
            // Keep the built-in origins: a user who redefines a counter does not change what
            // measures it.
            let from = all.metrics.remove(name).map(|ours| ours.from).unwrap_or_default();
            all.metrics.insert(name.clone(), Counter { from, ..counter.clone() });
        }
        all.suites.extend(user.suites.clone());
        all
    }

    pub fn metric(&self, name: &str) -> Result<&Counter, String> {
        self.entry(name).map(|(_, counter)| counter)
    }

    fn entry(&self, name: &str) -> Result<(&Text, &Counter), String> {
        let unknown = || {
            format!(
                "no counter is named '{}'; there are: {}",
                Text::new(name),
                join(self.metrics.keys(), ", ")
            )
        };
        self.metrics.get_key_value(name).ok_or_else(unknown)
    }

    pub fn suite(&self, name: &str) -> Result<&[Text], String> {
        let unknown = || {
            format!(
                "no suite is named '{}'; there are: {}",
                Text::new(name),
                join(self.suites.keys(), ", ")
            )
        };
        self.suites.get(name).map(Vec::as_slice).ok_or_else(unknown)
    }

    pub fn resolve(&self, name: &str) -> Result<Resolved<'_>, String> {
        let (name, counter) = self.entry(name)?;
        let source = counter.source.as_ref().unwrap_or(name);
        let measured =
            self.metric(source).map_err(|why| format!("the source of '{name}': {why}"))?;
        if let Some(further) = measured.source.as_ref().filter(|&further| further != source) {
            return Err(format!("the source of '{name}' has a source itself; name '{further}'"));
        }
        let cupti = counter.cupti.as_ref().or(measured.cupti.as_ref());
        let mut from = measured.from.clone();
        if cupti.is_some() && !from.contains(&Origin::Cupti) {
            from.push(Origin::Cupti);
        }
        Ok(Resolved { name, counter, source, cupti, from })
    }

    /// Resolves the counters of `suites` and then those of `names`, without duplicates.
    pub fn select(&self, suites: &[String], names: &[String]) -> Result<Vec<Resolved<'_>>, String> {
        let mut all = Vec::new();
        for suite in suites {
            for name in self.suite(suite)? {
                all.push(self.resolve(name).map_err(|why| format!("in suite '{suite}': {why}"))?);
            }
        }
        for name in names {
            all.push(self.resolve(name)?);
        }
        let mut seen = BTreeSet::new();
        all.retain(|resolved| seen.insert(resolved.name));
        Ok(all)
    }

    /// Returns the counters that this GPU gives, each as its name, its definition, and its name in
    /// the GPU's `counters`.
    pub fn offered_by<'a>(
        &'a self,
        gpu: &'a Gpu,
    ) -> impl Iterator<Item = (&'a Text, &'a Counter, &'a Text)> {
        let sourced = self
            .metrics
            .iter()
            .map(|(name, counter)| (name, counter, counter.source.as_ref().unwrap_or(name)));
        sourced.filter(|(.., source)| {
            gpu.counters.value().is_some_and(|given| given.contains_key(*source))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_suite_names_known_counters() {
        let catalogue = Catalogue::built_in().unwrap();
        assert_eq!(catalogue.suites.len(), 6);
        for name in catalogue.suites.values().flatten() {
            catalogue.metric(name).unwrap();
        }
    }

    #[test]
    fn a_format_is_known_in_any_letter_case_or_else_refused() {
        let format = |word| {
            let text = format!("header = 'X'\nformat = '{word}'");
            toml_edit::de::from_str::<Counter>(&text).map(|counter| counter.format)
        };
        assert_eq!(format("Percent"), Ok(Unit::Percent));
        assert!(format("percnt").unwrap_err().message().contains("one of percent, bytes"));
    }

    #[test]
    fn an_absence_is_explained_in_the_terms_of_the_vendor() {
        let catalogue = Catalogue::built_in().unwrap();
        let why = |name, vendor, state, reason: Reason| {
            let counters = Reading::Missing(reason.because("from the driver"));
            let gpu = Gpu { vendor, state, counters, ..Gpu::default() };
            let reading = catalogue.resolve(name).unwrap().read(&gpu, &Sampled::default());
            reading.missing().unwrap().clone()
        };
        let active = |name, vendor, reason| why(name, vendor, GpuState::Active, reason);
        assert_eq!(active("dram_utilization", Vendor::Nvidia, Reason::Unsupported), NEEDS_CUPTI);
        assert_eq!(active("l2_hit_rate", Vendor::Nvidia, Reason::WarmingUp), NEEDS_CUPTI);
        for from_the_driver in [
            active("dram_utilization", Vendor::Nvidia, Reason::WarmingUp),
            active("sm_activity", Vendor::Nvidia, Reason::Unsupported),
            active("dram_read_throughput", Vendor::Amd, Reason::Unsupported),
            why("l2_hit_rate", Vendor::Nvidia, GpuState::Asleep, Reason::Asleep),
        ] {
            assert_eq!(from_the_driver.detail, "from the driver");
        }
        let foreign = active("dram_read_throughput", Vendor::Intel, Reason::Unsupported);
        assert!(foreign.detail.starts_with("only AMD and NVIDIA GPUs"), "{foreign}");
    }
}
