//! The DRM keys of `/proc/PID/fdinfo/FD`, and loads from two reads of them.

use std::time::Duration;

use crate::snapshot::reading::computed_percent;
use crate::snapshot::units::{KIB, MIB};
use crate::snapshot::{Attempt, Why};

#[derive(Debug, Default, PartialEq)]
pub struct Fdinfo {
    pub pci_address: Option<String>,
    pub client_id: Option<u64>,
    pub is_drm: bool,
    pub engines: Vec<(String, Usage)>,
    regions: Vec<(String, Region)>,
}

/// One engine's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    nanoseconds: Option<u64>,
    cycles: Option<u64>,
    total_cycles: Option<u64>,
    max_hertz: Option<u64>,
    capacity: Option<u64>,
    /// The load itself, which amdgpu gives in place of a counter in kernels 5.14 to 5.18.
    percent: Option<f64>,
}

#[derive(Debug, Default, PartialEq)]
struct Region {
    resident: Option<u64>,
    /// The same as `resident`, under amdgpu's older name.
    memory: Option<u64>,
    total: Option<u64>,
}

impl Fdinfo {
    pub fn parse(text: &str) -> Self {
        let mut info = Self::default();
        for (key, value) in text.lines().filter_map(|line| line.split_once(':')) {
            match key.strip_prefix("drm-") {
                Some(key) => info.take_standard(key, value.trim()),
                None => info.take_old_amdgpu(key, value.trim()),
            }
        }
        info.engines.retain(|(_, usage)| {
            usage.nanoseconds.or(usage.cycles).is_some() || usage.percent.is_some()
        });
        info
    }

    fn take_standard(&mut self, key: &str, value: &str) {
        let (kind, name) = key.split_once('-').unwrap_or((key, ""));
        let (engines, regions) = (&mut self.engines, &mut self.regions);
        match kind {
            "driver" => self.is_drm = true,
            "pdev" => self.pci_address = Some(value.into()),
            "client" if name == "id" => self.client_id = value.parse().ok(),
            "engine" => match name.strip_prefix("capacity-") {
                Some(name) => entry(engines, name).capacity = quantity(value),
                None => entry(engines, name).nanoseconds = quantity(value),
            },
            "cycles" => entry(engines, name).cycles = quantity(value),
            "maxfreq" => entry(engines, name).max_hertz = quantity(value),
            "total" => match name.strip_prefix("cycles-") {
                Some(name) => entry(engines, name).total_cycles = quantity(value),
                None => entry(regions, name).total = quantity(value),
            },
            "resident" => entry(regions, name).resident = quantity(value),
            "memory" => entry(regions, name).memory = quantity(value),
            _ => {}
        }
    }

    fn take_old_amdgpu(&mut self, key: &str, value: &str) {
        if key == "pdev" {
            self.is_drm = true;
            self.pci_address = Some(value.into());
        } else if key == "pasid" {
            self.client_id = self.client_id.or(value.parse().ok());
        } else if let Some(region) = key.strip_suffix(" mem") {
            entry(&mut self.regions, region).memory = quantity(value);
        } else if let Some(percent) = old_percent(value) {
            let ring = key.trim_end_matches(|c: char| c.is_ascii_digit());
            *entry(&mut self.engines, ring).percent.get_or_insert(0.0) += percent;
        }
    }

    /// Returns the bytes held in each region. A region's three keys are alternatives, and must
    /// never be added up.
    pub fn held(&self) -> Vec<(String, u64)> {
        let held = |(name, region): &(String, Region)| {
            Some((name.clone(), region.resident.or(region.memory).or(region.total)?))
        };
        self.regions.iter().filter_map(held).collect()
    }
}

fn entry<'a, T: Default>(list: &'a mut Vec<(String, T)>, name: &str) -> &'a mut T {
    let position = list.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
        list.push((name.into(), T::default()));
        list.len() - 1
    });
    &mut list[position].1
}

/// Parses old amdgpu's percentage, whose hundredths are not zero-padded: 5.07 is written `5.7%`.
fn old_percent(value: &str) -> Option<f64> {
    let (whole, hundredths) = value.strip_suffix('%')?.split_once('.')?;
    Some(f64::from(whole.parse::<u16>().ok()?) + f64::from(hundredths.parse::<u8>().ok()?) / 100.0)
}

/// Parses a number and its unit into the base unit: bytes, nanoseconds or hertz.
fn quantity(value: &str) -> Option<u64> {
    let mut words = value.split_whitespace();
    let number: u64 = words.next()?.parse().ok()?;
    number.checked_mul(match words.next() {
        None | Some("ns" | "Hz") => 1,
        Some("KiB" | "kB") => KIB,
        Some("MiB") => MIB,
        Some("KHz") => 1_000,
        Some("MHz") => 1_000_000,
        Some(_) => return None,
    })
}

impl Usage {
    /// All the time that the client has had on the engine, in a unit that its other engines share.
    pub fn total(&self) -> f64 {
        self.nanoseconds.or(self.cycles).map(|count| count as f64).or(self.percent).unwrap_or(0.0)
    }

    /// Returns the load since `before`, which is `None` for a client seen for the first time.
    ///
    /// A counter that has stepped back is raised to its earlier value, to serve as the next
    /// baseline.
    pub fn percent_since(&mut self, before: Option<(Self, Duration)>) -> Attempt<f64> {
        if let Some(percent) = self.percent {
            return Ok(computed_percent(percent / 100.0));
        }
        let (before, elapsed) = before.ok_or(Why::NEEDS_TWO_SAMPLES)?;
        let advance = |now: &mut Option<u64>, before: Option<u64>| {
            let (now, before) = (now.as_mut()?, before.unwrap_or(0));
            *now = before.max(*now);
            Some((*now - before) as f64)
        };
        let nanoseconds = advance(&mut self.nanoseconds, before.nanoseconds);
        let cycles = advance(&mut self.cycles, before.cycles);
        let seconds = elapsed.as_secs_f64();
        let (busy, whole) = match (cycles, self.total_cycles, nanoseconds, self.max_hertz) {
            (Some(cycles), Some(total), ..) => (
                cycles,
                before.total_cycles.map_or(0, |earlier| total.saturating_sub(earlier)) as f64,
            ),
            (.., Some(nanoseconds), _) => (nanoseconds, seconds * 1e9),
            (Some(cycles), .., Some(hertz)) => (cycles, seconds * hertz as f64),
            _ => return Err(Why::NOT_REPORTED),
        };
        if whole == 0.0 {
            return Err(Why::NEEDS_TWO_SAMPLES);
        }
        Ok(computed_percent(busy / whole / self.capacity.unwrap_or(1).max(1) as f64))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn usage(text: &str) -> Usage {
        Fdinfo::parse(text).engines[0].1
    }

    fn load(before: &str, after: &str) -> Attempt<f64> {
        usage(after).percent_since(Some((usage(before), Duration::from_secs(1))))
    }

    #[test]
    fn each_kind_of_counter_has_its_formula() {
        let video = |ns| format!("drm-engine-video:\t{ns} ns\ndrm-engine-capacity-video:\t2");
        assert_eq!(load(&video(0), &video(500_000_000)), Ok(25.0));
        let xe = |busy, total| format!("drm-cycles-rcs: \t{busy}\ndrm-total-cycles-rcs:\t{total}");
        assert_eq!(load(&xe(10, 1000), &xe(40, 1100)), Ok(30.0));
        assert_eq!(load(&xe(10, 1000), &xe(10, 1000)), Err(Why::NEEDS_TWO_SAMPLES));
        let mali = |cycles| format!("drm-cycles-gpu:\t{cycles}\ndrm-maxfreq-gpu:\t800 MHz");
        assert_eq!(load(&mali(0), &mali(200_000_000)), Ok(25.0));
        assert_eq!(
            usage("pdev:\t0000:03:00.0\ngfx0:\t5.7%\ngfx1:\t10.30%").percent_since(None),
            Ok(15.4)
        );
    }

    #[test]
    fn a_counter_that_steps_back_keeps_its_peak_as_baseline() {
        let at = |ms: u64| usage(&format!("drm-engine-gfx:\t{} ns", ms * 1_000_000));
        let (mut dipped, second) = (at(300), Duration::from_secs(1));
        assert_eq!(dipped.percent_since(Some((at(500), second))), Ok(0.0));
        assert_eq!(at(600).percent_since(Some((dipped, second))), Ok(10.0));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_gives_loads_within_range(
            texts in prop::array::uniform2(
                "((drm-(engine|engine-capacity|cycles|total-cycles|maxfreq|total)-[ab]|gfx0|\\PC{0,6}):[ \t][0-9]{0,21}( ns| MiB| MHz|\\.9%|\\PC)?\n){0,9}"
            ),
            nanoseconds in 0..2_000_000_000u64,
        ) {
            let [before, after] = texts.map(|text| Fdinfo::parse(&text));
            for (_, mut usage) in after.engines {
                let earlier = before.engines.first().map(|(_, u)| (*u, Duration::from_nanos(nanoseconds)));
                if let Ok(percent) = usage.percent_since(earlier) {
                    prop_assert!((0.0..=100.0).contains(&percent));
                }
            }
        }

        #[test]
        fn memory_is_the_resident_key_in_any_order_and_unit(
            mib in 0..1u64 << 20,
            unit in 0..3usize,
            order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
        ) {
            let resident = [format!("{}", mib * MIB), format!("{} KiB", mib * KIB), format!("{mib} MiB")];
            let lines = [
                format!("drm-resident-vram: \t{}", resident[unit]),
                "drm-total-vram:\t7 MiB".into(),
                "drm-memory-vram:\t9 KiB".into(),
                "drm-total-cycles-rcs:\t5".into(),
            ];
            let text: Vec<_> = order.iter().map(|&line: &usize| lines[line].clone()).collect();
            prop_assert_eq!(Fdinfo::parse(&text.join("\n")).held(), [("vram".to_owned(), mib * MIB)]);
        }
    }

    #[test]
    fn fuzz() {
        let seed = "drm-client-id:\t7\ndrm-engine-gfx:\t120 ns\ndrm-engine-capacity-gfx:\t2\n\
    drm-cycles-rcs:\t5\ndrm-total-cycles-rcs:\t9\ndrm-resident-vram:\t4 MiB\ngfx0:\t1.5%";
        crate::testing::fuzz_text(&[seed], |text| {
            let mut info = Fdinfo::parse(text);
            drop(info.held());
            for (_, usage) in &mut info.engines {
                let load = usage.percent_since(Some((Usage::default(), Duration::from_secs(1))));
                assert!(load.into_iter().all(|percent| (0.0..=100.0).contains(&percent)));
            }
        });
    }
}
