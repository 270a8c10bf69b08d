//! Chooses CUPTI metrics that give the wanted counters in a single pass, since sampling has only
//! one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::snapshot::counters::Resolved;
use crate::snapshot::{Attempt, Reason, Text, Why};

const NEEDS_ANOTHER_PASS: Why = Why::new(
    Reason::Unsupported,
    "it does not fit one pass with the counters before it; ask for fewer at once",
);

/// One way to measure a counter. assets/cupti.toml explains the fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub metric: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share_of: Option<Text>,
    pub proxy: Option<Text>,
}

impl Recipe {
    pub fn metrics(&self) -> impl Iterator<Item = &Text> {
        [&self.metric].into_iter().chain(&self.weight).chain(&self.share_of)
    }
}

#[derive(Default, Deserialize)]
struct Table {
    instead: BTreeMap<Text, Text>,
    candidates: BTreeMap<Text, Vec<Recipe>>,
}

impl Table {
    fn built_in() -> Self {
        // The asset is built in and a test parses it, so the default is never used.
        toml_edit::de::from_str(include_str!("../../../../assets/cupti.toml")).unwrap_or_default()
    }
}

/// A counter, and the ways to measure it, best first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Want {
    pub name: Text,
    candidates: Vec<Recipe>,
    /// Another counter to suggest on a chip that has it and lacks this one.
    instead: Option<(Text, Vec<Recipe>)>,
}

/// Returns a [`Want`] for each of the counters that CUPTI can give.
pub fn wants<'a>(counters: impl IntoIterator<Item = &'a Resolved<'a>>) -> Vec<Want> {
    let table = Table::built_in();
    let want = |counter: &Resolved<'_>| {
        let candidates = match counter.cupti {
            Some(metric) => vec![Recipe { metric: metric.clone(), ..Recipe::default() }],
            None => table.candidates.get(counter.source)?.clone(),
        };
        let other = table.instead.get(counter.source);
        let instead =
            other.and_then(|name| Some((name.clone(), table.candidates.get(name)?.clone())));
        Some(Want { name: counter.name.clone(), candidates, instead })
    };
    counters.into_iter().filter_map(want).collect()
}

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    /// How many passes CUPTI needs for `metrics`, or 0 if there are no metrics.
    pub passes: usize,
    pub metrics: Vec<Text>,
    pub counters: BTreeMap<Text, Attempt<Recipe>>,
}

/// Returns how many passes some metrics take, or `None` if the chip cannot sample one of them.
pub type Scheduler<'a> = &'a dyn Fn(&[Text]) -> Attempt<Option<usize>>;

impl Plan {
    /// Fits as many of the counters as it can into one pass. Earlier counters take precedence.
    pub fn choose(wants: &[Want], passes: Scheduler<'_>) -> Attempt<Self> {
        let mut plan = Self::default();
        for want in wants {
            let choice = match plan.fit(want, passes)? {
                Some(recipe) => Ok(recipe),
                None => Err(why_left_out(want, passes)?),
            };
            plan.counters.insert(want.name.clone(), choice);
        }
        Ok(plan)
    }

    fn fit(&mut self, want: &Want, passes: Scheduler<'_>) -> Attempt<Option<Recipe>> {
        for recipe in &want.candidates {
            let further = recipe.metrics().filter(|metric| !self.metrics.contains(metric));
            let together: Vec<Text> = self.metrics.iter().chain(further).cloned().collect();
            if let Some(count @ 1) = passes(&together)? {
                self.metrics = together;
                self.passes = count;
                return Ok(Some(recipe.clone()));
            }
        }
        Ok(None)
    }
}

fn why_left_out(want: &Want, passes: Scheduler<'_>) -> Attempt<Why> {
    let fewest_alone = |recipes: &[Recipe]| -> Attempt<Option<usize>> {
        let alone = |recipe: &Recipe| passes(&recipe.metrics().cloned().collect::<Vec<_>>());
        Ok(recipes.iter().map(alone).collect::<Attempt<Vec<_>>>()?.into_iter().flatten().min())
    };
    let cause = match (fewest_alone(&want.candidates)?, want.candidates.as_slice()) {
        (Some(1), _) => return Ok(NEEDS_ANOTHER_PASS),
        (Some(count), _) => format!("it takes {count} passes on this chip, and sampling has one"),
        (None, [only]) => format!("this chip cannot sample {}", only.metric),
        (None, _) => "this chip can sample none of the metrics that would give it".into(),
    };
    Ok(Reason::Unsupported.because(match &want.instead {
        Some((other, recipes)) if fewest_alone(recipes)? == Some(1) => {
            format!("{cause}; try --metric {other}")
        }
        _ => cause,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::counters::{Catalogue, Origin};

    #[test]
    fn the_table_and_the_catalogue_agree() {
        let (table, catalogue) = (Table::built_in(), Catalogue::with(&Catalogue::default()));
        let sampled = catalogue.metrics.iter().filter(|(_, c)| c.from.contains(&Origin::Cupti));
        assert!(sampled.map(|(name, _)| name).eq(table.candidates.keys()));
        for name in table.instead.keys().chain(table.instead.values()) {
            assert!(table.candidates.contains_key(name), "{name}");
        }
    }

    #[test]
    fn the_first_candidate_that_fits_is_taken_and_the_rest_are_explained() {
        // On this fake chip a pass holds three letters, and a metric with a question mark is
        // unknown.
        let passes = |metrics: &[Text]| {
            let letters: String = metrics.iter().map(Text::to_string).collect();
            Ok((!letters.contains('?')).then(|| letters.len().div_ceil(3)))
        };
        let want = |name: &'static str, metrics: &[&'static str]| Want {
            name: name.into(),
            candidates: metrics
                .iter()
                .map(|&m| Recipe { metric: m.into(), ..Recipe::default() })
                .collect(),
            instead: Some((
                "other".into(),
                vec![Recipe { metric: "z".into(), ..Recipe::default() }],
            )),
        };
        let wants = [
            want("fallback", &["?", "abcd", "ab", "a"]),
            want("again", &["ab"]),
            want("crowded", &["cd"]),
            want("wide", &["?", "abcdefg"]),
            want("absent", &["?"]),
            want("small", &["c"]),
        ];
        let plan = Plan::choose(&wants, &passes).unwrap();
        assert_eq!(plan.metrics, ["ab", "c"]);
        assert!(plan.counters["again"].is_ok());
        let why = |name: &str| plan.counters[name].clone().unwrap_err().detail;
        assert!(why("crowded").contains("ask for fewer"));
        assert!(why("wide").contains("3 passes"));
        assert_eq!(why("absent"), "this chip cannot sample ?; try --metric other");
    }
}
