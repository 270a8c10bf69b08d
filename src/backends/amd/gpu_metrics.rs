//! Parses the `gpu_metrics` blob. The offsets come from the kernel's `kgd_pp_interface.h`.

use crate::snapshot::possible::{MAX_CELSIUS, MAX_MHZ, MAX_WATTS};
use crate::snapshot::{Attempt, Reason, Throttle};

/// The values in the blob, in degrees, watts, percent, megahertz and bytes per second.
#[derive(Debug, Default, PartialEq)]
pub struct Metrics {
    pub integrated: bool,
    pub edge: Option<f64>,
    pub hotspot: Option<f64>,
    pub memory_temperature: Option<f64>,
    pub busy: Option<f64>,
    pub memory_busy: Option<f64>,
    pub video_busy: Option<f64>,
    pub power: Option<f64>,
    pub clock: Option<f64>,
    pub memory_clock: Option<f64>,
    pub fan_rpm: Option<f64>,
    pub dram_read: Option<f64>,
    pub dram_write: Option<f64>,
    /// The link to the host: gigatransfers per second, and lanes.
    pub link: Option<(f64, u64)>,
    /// Whether each XGMI link is up. Disabled links are left out.
    pub xgmi_links_up: Vec<bool>,
    /// The bits of `indep_throttle_status`, which mean the same on every chip.
    pub throttle_bits: Option<u64>,
    /// Counters that grow while a cause is limiting the chip.
    pub residencies: Vec<(Throttle, u64)>,
}

/// The causes that the Instinct's residency counters stand for: PROCHOT, package power, and the
/// heat of the socket, the regulators and the HBM.
const INSTINCT_CAUSES: [Throttle; 5] =
    [Throttle::Thermal, Throttle::Power, Throttle::Thermal, Throttle::Thermal, Throttle::Thermal];

struct Blob<'a>(&'a [u8]);

/// An entry of revision 1.9. `id` is from `enum amdgpu_metrics_attr_id`.
struct Attribute {
    id: u64,
    offset: usize,
    size: usize,
    count: usize,
}

impl Blob<'_> {
    /// Reads a little-endian field. A field with all bits set is one that the chip lacks.
    fn field(&self, offset: usize, size: usize) -> Option<u64> {
        let bytes = self
            .0
            .get(offset..offset + size)
            .filter(|bytes| bytes.iter().any(|&byte| byte != 0xff))?;
        Some(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn scaled(&self, offset: usize, per_unit: f64, highest: f64) -> Option<f64> {
        Some(self.field(offset, 2)? as f64 / per_unit).filter(|&value| value <= highest)
    }

    fn celsius(&self, offset: usize, per_degree: f64) -> Option<f64> {
        self.scaled(offset, per_degree, MAX_CELSIUS).filter(|&degrees| degrees > 0.0)
    }

    fn percent(&self, offset: usize, per_percent: f64) -> Option<f64> {
        self.scaled(offset, per_percent, 100.0)
    }

    fn whole(&self, offset: usize) -> Option<f64> {
        self.scaled(offset, 1.0, MAX_MHZ as f64)
    }

    /// Reads the link's speed and width. The blob stores the lanes, and then the speed in tenths of
    /// GT/s.
    fn link(&self, offset: usize, size: usize) -> Option<(f64, u64)> {
        Some((self.field(offset + size, size)? as f64 / 10.0, self.field(offset, size)?))
    }

    fn residencies(&self, first: usize, causes: &[Throttle]) -> Vec<(Throttle, u64)> {
        causes
            .iter()
            .enumerate()
            .filter_map(|(n, &cause)| Some((cause, self.field(first + 4 * n, 4)?)))
            .collect()
    }

    /// Parses revisions 1.0 to 1.3, which discrete cards use.
    fn discrete(&self, content: u8) -> Metrics {
        let first = if content == 0 { 16 } else { 4 };
        // In revision 1.3 the present clock can be stale, so the average clock is taken.
        let clock = if content == 3 { 40 } else { 54 };
        Metrics {
            edge: self.celsius(first, 1.0),
            hotspot: self.celsius(first + 2, 1.0),
            memory_temperature: self.celsius(first + 4, 1.0),
            busy: self.percent(first + 12, 1.0),
            memory_busy: self.percent(first + 14, 1.0),
            video_busy: self.percent(first + 16, 1.0),
            // The second die of an MI250 gives zero, as the first counts for both.
            power: self.scaled(first + 18, 1.0, MAX_WATTS).filter(|&watts| watts > 0.0),
            clock: self.whole(clock),
            memory_clock: self.whole(58),
            fan_rpm: self.whole(72),
            link: self.link(74, if content == 0 { 1 } else { 2 }),
            throttle_bits: self.field(112, 8).filter(|_| content == 3),
            ..Metrics::default()
        }
    }

    /// Parses revisions 1.4 to 1.8, which the Instinct MI300 uses.
    fn instinct(&self, content: u8) -> Metrics {
        // From 1.6 on, each of eight partitions has a block of its own, with its video engines.
        let (clock, link, residencies, video, block) = match content {
            4 => (240, 48, None, 16, 0),
            5 => (312, 112, None, 16, 0),
            6 => (264, 60, Some(36), 408, 168),
            7 => (296, 68, Some(44), 440, 232),
            _ => (296, 68, Some(44), 456, 440),
        };
        let link_states = 0..if content >= 7 { 8 } else { 0 };
        let video_engines = (0..8).flat_map(|n| [0, 2, 4, 6].map(|at| video + n * block + at));
        Metrics {
            hotspot: self.celsius(4, 1.0),
            memory_temperature: self.celsius(6, 1.0),
            power: self.scaled(10, 1.0, MAX_WATTS),
            busy: self.percent(12, 1.0),
            memory_busy: self.percent(14, 1.0),
            video_busy: video_engines.filter_map(|at| self.percent(at, 1.0)).reduce(f64::max),
            clock: self.whole(clock),
            memory_clock: self.whole(clock + 40),
            link: self.link(link, 2),
            xgmi_links_up: link_states
                .filter_map(|n| Some(self.field(264 + 2 * n, 2)? == 1))
                .collect(),
            residencies: residencies
                .map_or_else(Vec::new, |first| self.residencies(first, &INSTINCT_CAUSES)),
            ..Metrics::default()
        }
    }

    /// Lists the entries of revision 1.9. They follow their count without padding, and each is a
    /// 64-bit tag and then its values.
    fn attributes(&self) -> Vec<Attribute> {
        let mut next = 8;
        let attribute = |_| {
            let (tag, offset) = (self.field(next, 8)?, next + 8);
            // The types run from u8 and s8 to u64 and s64.
            let size = *[1, 2, 4, 8].get((tag >> 21 & 7) as usize)?;
            let count = (tag & 0x3ff) as usize;
            next = offset + size * count;
            Some(Attribute { id: tag >> 10 & 0x3ff, offset, size, count })
        };
        (0..self.field(4, 4).unwrap_or(0)).map_while(attribute).collect()
    }

    /// Parses revision 1.9, in which a tag names each value.
    fn tagged(&self) -> Metrics {
        let attributes = self.attributes();
        let values = |id: u64| {
            attributes.iter().filter(move |entry| entry.id == id).flat_map(|entry| {
                (0..entry.count)
                    .filter_map(|n| self.field(entry.offset + n * entry.size, entry.size))
            })
        };
        let up_to =
            |id, highest: u64| values(id).next().filter(|&n| n <= highest).map(|n| n as f64);
        let celsius = |id| up_to(id, 200).filter(|&degrees| degrees > 0.0);
        let residency = |(id, cause)| Some((cause, values(id).next()?));
        Metrics {
            hotspot: celsius(0),
            memory_temperature: celsius(1),
            power: up_to(3, 5000),
            busy: up_to(4, 100),
            memory_busy: up_to(5, 100),
            residencies: (10..).zip(INSTINCT_CAUSES).filter_map(residency).collect(),
            link: values(17).next().map(|tenths| tenths as f64 / 10.0).zip(values(16).next()),
            xgmi_links_up: values(31).map(|state| state == 1).collect(),
            clock: up_to(33, MAX_MHZ),
            memory_clock: up_to(37, MAX_MHZ),
            video_busy: values(42).filter(|&percent| percent <= 100).max().map(|n| n as f64),
            ..Metrics::default()
        }
    }

    /// Parses revisions 2.0 to 2.4, which APUs use. The load is left out, because firmware versions
    /// differ on its scale.
    fn apu(&self, content: u8) -> Metrics {
        let (temperature, power, clock, status) =
            if content == 0 { (16, 44, 68, 112) } else { (4, 40, 64, 108) };
        let throttle_bits = match content {
            0 | 1 => self.field(status, 4).map(independent_bits),
            _ => self.field(120, 8),
        };
        Metrics {
            integrated: true,
            edge: self.celsius(temperature, 100.0),
            // Some firmware gives watts for milliwatts, which would read as a fraction of a watt.
            power: self.scaled(power, 1000.0, 100.0).filter(|&watts| watts >= 0.2),
            clock: self.whole(clock),
            // Phoenix gives only the average memory clock.
            memory_clock: self.whole(clock + 16).or(self.whole(clock + 4)),
            throttle_bits,
            ..Metrics::default()
        }
    }

    /// Parses revision 3.0, which APUs use from Strix Point on.
    fn strix(&self) -> Metrics {
        use Throttle::{Power, Thermal};
        let megabytes = |offset| self.field(offset, 2).map(|rate| rate as f64 * 1e6);
        // The counters are PROCHOT and three power limits. Then comes the heat of the CPU cores,
        // which is skipped, and then the heat of the GPU and of the SoC.
        let mut residencies = self.residencies(228, &[Thermal, Power, Power, Power]);
        residencies.extend(self.residencies(248, &[Thermal, Thermal]));
        Metrics {
            integrated: true,
            edge: self.celsius(4, 100.0),
            power: self
                .field(112, 4)
                .map(|milliwatts| milliwatts as f64 / 1e3)
                .filter(|&watts| watts < 1000.0),
            clock: self.whole(174),
            memory_clock: self.whole(186),
            dram_read: megabytes(94),
            dram_write: megabytes(96),
            residencies,
            ..Metrics::default()
        }
    }
}

/// Translates an APU's throttle bits into those of `indep_throttle_status`. Before revision 2.2, an
/// APU gives only its firmware's own bits, which `smu13_driver_if_v13_0_4.h` defines.
fn independent_bits(own: u64) -> u64 {
    /// For each of the firmware's bits, the bit that means the same in `indep_throttle_status`.
    const SAME: [u32; 13] = [4, 5, 6, 7, 33, 32, 37, 19, 17, 46, 47, 21, 22];
    let set = SAME.iter().enumerate().filter(|&(bit, _)| own >> bit & 1 == 1);
    set.fold(0, |bits, (_, same)| bits | 1 << same)
}

impl Metrics {
    pub fn parse(bytes: &[u8]) -> Attempt<Self> {
        let cut_short = Reason::Failed.because("gpu_metrics is shorter than its header says");
        let &[low, high, format, content, ..] = bytes else {
            return Err(Reason::Unsupported.because("the driver leaves gpu_metrics blank"));
        };
        let blob = Blob(bytes.get(..u16::from_le_bytes([low, high]).into()).ok_or(cut_short)?);
        match (format, content) {
            (1, 0..=3) => Ok(blob.discrete(content)),
            (1, 4..=8) => Ok(blob.instinct(content)),
            (1, 9) => Ok(blob.tagged()),
            (2, 0..=4) => Ok(blob.apu(content)),
            (3, 0) => Ok(blob.strix()),
            _ => Err(Reason::Unsupported
                .because(format!("gputop cannot read gpu_metrics {format}.{content}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// Each revision's format, content and size, and the offsets of a temperature and of the clock.
    const REVISIONS: [(u8, u8, u16, usize, usize); 13] = [
        (1, 0, 80, 18, 54),
        (1, 1, 96, 6, 54),
        (1, 2, 104, 6, 54),
        (1, 3, 120, 6, 40),
        (1, 4, 288, 4, 240),
        (1, 5, 360, 4, 312),
        (1, 6, 1664, 4, 264),
        (1, 7, 2208, 4, 296),
        (1, 8, 3872, 4, 296),
        (2, 0, 120, 16, 68),
        (2, 1, 120, 4, 64),
        (2, 4, 168, 4, 64),
        (3, 0, 264, 4, 174),
    ];

    fn blank(format: u8, content: u8, size: u16, fields: &[(usize, u16)]) -> Metrics {
        let mut bytes = [&size.to_le_bytes()[..], &[format, content]].concat();
        bytes.resize(size.into(), 0xff);
        for (offset, value) in fields {
            bytes[*offset..offset + 2].copy_from_slice(&value.to_le_bytes());
        }
        Metrics::parse(&bytes).unwrap()
    }

    #[test]
    fn an_instincts_video_load_is_that_of_its_busiest_engine() {
        // The offsets are of the first partition's first engine and the last partition's last.
        for (content, size, first, last) in
            [(5, 360, 16, 22), (6, 1664, 408, 1590), (7, 2208, 440, 2070), (8, 3872, 456, 3542)]
        {
            assert_eq!(blank(1, content, size, &[(first, 5)]).video_busy, Some(5.0));
            assert_eq!(blank(1, content, size, &[(first, 5), (last, 70)]).video_busy, Some(70.0));
        }
    }

    #[test]
    fn an_apus_memory_clock_falls_back_to_the_average() {
        assert_eq!(blank(2, 1, 120, &[(68, 400)]).memory_clock, Some(400.0));
        assert_eq!(blank(2, 1, 120, &[(68, 400), (80, 800)]).memory_clock, Some(800.0));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_bytes_give_possible_values_or_none(
            format in 0..5u8,
            content in 0..11u8,
            claimed in 0..400u16,
            body in prop::collection::vec(any::<u8>(), 0..400),
        ) {
            let bytes = [&claimed.to_le_bytes()[..], &[format, content], &body].concat();
            if let Ok(metrics) = Metrics::parse(&bytes) {
                prop_assert!(usize::from(claimed) <= bytes.len());
                prop_assert!([metrics.busy, metrics.memory_busy, metrics.video_busy].iter().flatten().all(|&p| p <= 100.0));
                prop_assert!([metrics.edge, metrics.hotspot].iter().flatten().all(|&c| c > 0.0 && c <= 200.0));
            }
        }

        #[test]
        fn any_tagged_entries_give_possible_values_or_none(
            claimed in any::<u32>(),
            entries in prop::collection::vec((0..16u64, 0..50u64, 0..4u64, any::<[u8; 2]>()), 0..30),
        ) {
            let mut body = claimed.to_le_bytes().to_vec();
            for (kind, id, count, value) in entries {
                body.extend((kind << 20 | id << 10 | count).to_le_bytes());
                body.extend(value.iter().cycle().take((count << (kind / 2)) as usize));
            }
            let bytes = [&(body.len() as u16 + 4).to_le_bytes()[..], &[1, 9], &body].concat();
            let metrics = Metrics::parse(&bytes).unwrap();
            prop_assert!([metrics.busy, metrics.memory_busy, metrics.video_busy].iter().flatten().all(|&p| p <= 100.0));
        }

        #[test]
        fn only_the_fields_that_are_set_come_out(revision in 0..REVISIONS.len(), degrees in 1..120u16, mhz in 0..3500u16) {
            let (format, content, size, temperature, clock) = REVISIONS[revision];
            let mut bytes = vec![0xff; size.into()];
            let raw_temperature = if format == 1 { degrees } else { degrees * 100 };
            for (offset, value) in [(0, size), (2, u16::from_le_bytes([format, content])), (temperature, raw_temperature), (clock, mhz)] {
                bytes[offset..offset + 2].copy_from_slice(&value.to_le_bytes());
            }
            let heat = Some(degrees.into());
            let (edge, hotspot) = if format == 1 { (None, heat) } else { (heat, None) };
            let expected = Metrics { integrated: format > 1, edge, hotspot, clock: Some(mhz.into()), ..Metrics::default() };
            prop_assert_eq!(Metrics::parse(&bytes), Ok(expected));
        }
    }

    #[test]
    fn fuzz() {
        let seeds = [(1, 3), (1, 5), (1, 9), (2, 2), (3, 0)]
            .map(|(format, content)| [vec![0, 4, format, content], vec![1; 1020]].concat());
        crate::testing::fuzz(&seeds.each_ref().map(Vec::as_slice), |bytes| {
            drop(Metrics::parse(bytes))
        });
    }
}
