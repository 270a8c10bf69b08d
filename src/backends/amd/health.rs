//! Reads amdgpu's error counts, in the formats of the kernel's `amdgpu_ras.c` and `amdgpu_xgmi.c`.
//! `xgmi_error` is never read, because reading clears it.

use std::time::{Duration, Instant};

use super::gpu_metrics::Metrics;
use crate::platform::linux::sysfs::{Dir, field};
use crate::snapshot::health::{Count, Health};
use crate::snapshot::{Attempt, Reason, Text, Why};

/// How long the counts are cached, since each read of a RAS file queries the hardware.
const REREAD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct HealthReader {
    latest: Option<(Instant, Health)>,
}

impl HealthReader {
    pub fn read(&mut self, device: &Dir, metrics: &Metrics) -> Health {
        self.latest.take_if(|(time, _)| time.elapsed() >= REREAD);
        let mut health =
            self.latest.get_or_insert_with(|| (Instant::now(), errors(device))).1.clone();
        if !metrics.xgmi_links_up.is_empty() {
            let up = metrics.xgmi_links_up.iter().filter(|&&is_up| is_up).count();
            health.set(Count::LinksUp, Ok(up as u64));
            health.set(Count::Links, Ok(metrics.xgmi_links_up.len() as u64));
        }
        health
    }
}

fn errors(device: &Dir) -> Health {
    let (mut health, ras) = (Health::default(), device.join("ras"));
    let blocks = block_counts(&ras);
    for (count, key) in [(Count::EccUncorrected, "ue"), (Count::EccCorrected, "ce")] {
        let of_block = |text: &Attempt<String>| {
            let number =
                field(text.as_ref().map_err(Why::clone)?, key, ':').and_then(|it| it.parse().ok());
            number.ok_or(Reason::Failed.because("a RAS count cannot be read just now"))
        };
        let mut sum: Option<u64> = None;
        for block in &blocks {
            match of_block(block) {
                Ok(errors) => sum = Some(sum.unwrap_or(0).saturating_add(errors)),
                Err(why) => health.set(count, Err(why)),
            }
        }
        if let Some(sum) = sum {
            health.set(count, Ok(sum));
        }
    }
    let pages = ras.lines("gpu_vram_bad_pages");
    for (count, flag) in [
        (Count::PagesRetired, 'R'),
        (Count::RetirementPending, 'P'),
        (Count::RetirementFailed, 'F'),
    ] {
        let is_flagged = |line: &&String| line.trim().ends_with(flag);
        let flagged = pages.as_ref().map(|lines| lines.iter().filter(is_flagged).count() as u64);
        health.set(count, flagged.map_err(Why::clone));
    }
    health.set(Count::PcieReplays, device.number("pcie_replay_count"));
    health
}

/// Reads the counts of each RAS block once. A block may have both an `aca_` file and an
/// `_err_count` file, with the same counts.
fn block_counts(ras: &Dir) -> Vec<Attempt<String>> {
    let names = ras.names();
    let is_counts = |name: &&String| match name.strip_prefix("aca_") {
        Some(block) => !names.contains(&format!("{block}_err_count")),
        None => name.ends_with("_err_count"),
    };
    names.iter().filter(is_counts).map(|name| ras.text(name)).collect()
}

/// Returns the addresses of the other GPUs in the device's XGMI hive.
pub fn xgmi_peers(device: &Dir) -> Vec<Text> {
    let nodes = device.join("xgmi_hive_info").numbered("node");
    let members = nodes.into_iter().filter_map(|(_, node)| node.resolved());
    members.filter(|member| member.name() != device.name()).map(|it| Text::new(it.name())).collect()
}
