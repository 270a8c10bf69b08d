//! Picks the samples of one metric from a page in Prometheus's text format.

use prometheus_parse::{Labels, Scrape, Value};

pub struct Sample {
    pub labels: Labels,
    pub value: f64,
}

/// Returns the samples of the counter or gauge called `name`. Malformed lines are skipped.
pub fn samples(page: &str, name: &str) -> Vec<Sample> {
    // Most of a page is histograms, which would take time and memory to parse for nothing.
    let lines = page.lines().filter(|line| line.trim_start().starts_with(name));
    let Ok(scrape) = Scrape::parse(lines.map(|line| Ok(line.into()))) else { return Vec::new() };
    let named = scrape.samples.into_iter().filter(|sample| sample.metric == name);
    named
        .filter_map(|sample| match sample.value {
            Value::Counter(value) | Value::Gauge(value) | Value::Untyped(value) => {
                Some(Sample { labels: sample.labels, value })
            }
            Value::Histogram(_) | Value::Summary(_) => None,
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_names_match_and_a_label_may_hold_anything() {
        let page =
            "# HELP a:b 7\na:b_by_reason 1\na:b{m=\"x} 9, \\\"y\\\\\",} 2.5e1 17\r\na:b\t3\na:b{ 4";
        let found = samples(page, "a:b");
        assert_eq!(Vec::from_iter(found.iter().map(|sample| sample.value)), [25.0, 3.0]);
        assert_eq!(found[0].labels.get("m"), Some("x} 9, \"y\\"));
    }

    #[test]
    fn values_that_are_not_finite_are_kept_for_the_caller_to_refuse() {
        let found = samples("a:b NaN\na:b +Inf\na:b -Inf", "a:b");
        let values = Vec::from_iter(found.iter().map(|sample| sample.value.to_string()));
        assert_eq!(values, ["NaN", "inf", "-inf"]);
    }
}
