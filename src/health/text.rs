//! Lays out the findings of `gputop health` as text, one to a line.

use std::collections::BTreeMap;

use super::findings::{Finding, Level};
use crate::presentation::DEMO_LABEL;
use crate::presentation::text::ranges;
use crate::snapshot::Gpu;
use crate::snapshot::text::join;

/// Lays out sorted findings. The gravest comes first, as a scheduler may keep only the first line.
pub fn text(findings: &[Finding], gpus: &[&Gpu], demo: bool) -> String {
    let (unchecked, found): (Vec<&Finding>, Vec<&Finding>) =
        findings.iter().partition(|finding| finding.level == Level::Unchecked);
    let mut lines: Vec<String> = found.iter().copied().map(line).collect();
    if found.iter().all(|finding| finding.level != Level::Fail) {
        let outcome = if found.is_empty() {
            "ok: nothing found"
        } else {
            "passed with warnings: nothing found"
        };
        lines.push(format!("{outcome} that should keep a job off {}", inventory(gpus)));
    }
    lines.extend(not_checked(&unchecked));
    lines.extend(demo.then(|| DEMO_LABEL.into()));
    lines.join("\n") + "\n"
}

/// Lists the GPUs by model, such as `8 x NVIDIA H200`. The names reveal when an integrated GPU has
/// been checked because the card beside it is gone.
fn inventory(gpus: &[&Gpu]) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for gpu in gpus {
        *counts.entry(&gpu.name).or_default() += 1;
    }
    join(counts.into_iter().map(|(name, count)| format!("{count} x {name}")), ", ")
}

fn line(finding: &Finding) -> String {
    let place = match (finding.index, &finding.gpu) {
        (Some(index), Some(id)) => format!("GPU {index} ({id}): "),
        (None, Some(id)) => format!("{id}: "),
        _ => String::new(),
    };
    format!("{}: {place}{}", finding.level, finding.with_action())
}

/// Lists the checks that could not be made. GPUs that lack the same checks for the same reason
/// share a line.
fn not_checked(findings: &[&Finding]) -> Vec<String> {
    let mut gpus_by_check = BTreeMap::<_, Vec<u32>>::new();
    for finding in findings {
        gpus_by_check
            .entry((finding.check, finding.with_action()))
            .or_default()
            .extend(finding.index);
    }
    let mut checks_by_gpus = BTreeMap::<_, Vec<_>>::new();
    for ((check, why), gpus) in gpus_by_check {
        checks_by_gpus.entry((gpus, why)).or_default().push(check);
    }
    let line = |((gpus, why), checks): ((Vec<u32>, String), Vec<_>)| {
        let place =
            if gpus.is_empty() { String::new() } else { format!("GPU {}: ", ranges(&gpus)) };
        format!("not checked: {place}{}: {why}", join(checks, ", "))
    };
    checks_by_gpus.into_iter().map(line).collect()
}
