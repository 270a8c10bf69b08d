//! Chooses the range of values that a chart covers.

use super::series::Bucket;
use crate::snapshot::Unit;
use crate::snapshot::units::{GIB, MIB};

/// A peak up to this multiple of the ceiling is drawn at the ceiling, to keep the scale still.
const OVERSHOOT: f64 = 1.25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub bottom: f64,
    pub top: f64,
}

impl Scale {
    /// A scale from zero up to the `ceiling` if there is one, and otherwise to above the `peak`.
    pub fn from_zero(unit: Unit, ceiling: Option<f64>, peak: f64) -> Self {
        let top = match (unit, ceiling) {
            (Unit::Percent, _) => 100.0,
            (Unit::Celsius, _) if peak <= 100.0 => 100.0,
            (Unit::Celsius, _) => 120.0,
            (_, Some(ceiling)) if ceiling > 0.0 && peak <= ceiling * OVERSHOOT => ceiling,
            (Unit::Bytes, _) => round_up(peak / byte_unit(peak), &TOPS) * byte_unit(peak),
            _ => round_up(peak, &TOPS),
        };
        Self { bottom: 0.0, top }
    }

    /// A scale between round numbers just around the values, for the units whose changes would
    /// vanish on a scale from zero. Each has a least step, so that jitter does not look like a
    /// swing.
    pub fn around(unit: Unit, ceiling: Option<f64>, values: Bucket) -> Option<Self> {
        let [min, max] = [values.min, values.max].map(f64::from);
        let least_step = match unit {
            Unit::Celsius => 5.0,
            Unit::Mhz => 100.0,
            Unit::Bytes if max > GIB as f64 => (max / 50.0).max(GIB as f64 / 10.0),
            Unit::Bytes => (max / 50.0).max(MIB as f64),
            _ => return None,
        };
        let grain = if unit == Unit::Bytes { byte_unit(max) / 10.0 } else { 1.0 };
        let step = round_up(least_step.max((max - min) / 4.0) / grain, &STEPS) * grain;
        // The margin keeps a steady value off both edges.
        let bottom = ((min / step - 0.25).floor() * step).max(min.min(0.0));
        let top = ((max / step + 0.25).ceil() * step).max(bottom + 2.0 * step);
        let ceiling = ceiling.filter(|&ceiling| ceiling >= max && ceiling > bottom);
        Some(Self { bottom, top: ceiling.map_or(top, |ceiling| top.min(ceiling)) })
    }
}

/// The leading digits of the top of a scale, and of the steps that a scale's ends are multiples of.
const TOPS: [f64; 7] = [1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0];
const STEPS: [f64; 3] = [1.0, 2.0, 5.0];

fn byte_unit(bytes: f64) -> f64 {
    (if bytes > GIB as f64 { GIB } else { MIB }) as f64
}

/// Rounds up to one of `digits` times a power of ten, so that a scale seldom changes.
fn round_up(value: f64, digits: &[f64]) -> f64 {
    let mut powers = std::iter::successors(Some(1.0), |power| Some(power * 10.0)).take(30);
    let power = powers.find(|power| power * 10.0 >= value).unwrap_or(value);
    digits.iter().map(|digit| digit * power).find(|&round| round >= value).unwrap_or(power * 10.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn around(unit: Unit, ceiling: Option<f64>, min: f64, max: f64) -> (f64, f64) {
        let scale = Scale::around(unit, ceiling, Bucket::of(min).widened(&[max])).unwrap();
        (scale.bottom, scale.top)
    }

    #[test]
    fn a_small_change_fills_much_of_a_round_scale() {
        assert_eq!(around(Unit::Celsius, None, 71.0, 78.0), (65.0, 80.0));
        assert_eq!(around(Unit::Mhz, Some(1980.0), 1980.0, 1980.0), (1900.0, 1980.0));
        assert_eq!(around(Unit::Mhz, Some(1980.0), 900.0, 1755.0), (500.0, 1980.0));
        let gib = GIB as f64;
        let (bottom, top) = around(Unit::Bytes, Some(80.0 * gib), 61.2 * gib, 63.0 * gib);
        assert_eq!([bottom, top].map(|bytes| (bytes / gib).round()), [60.0, 64.0]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_scale_holds_its_values(
            unit in prop::sample::select(vec![Unit::Celsius, Unit::Mhz, Unit::Bytes]),
            (min, more, shift) in (0..3000u32, 0..3000u32, 0..30),
            ceiling in prop::option::of(0.0..4000.0),
        ) {
            let [min, max] = [min, min + more % 7 * more].map(|it| f64::from(it) * 2f64.powi(shift));
            let (bottom, top) = around(unit, ceiling, min, max);
            prop_assert!(0.0 <= bottom && bottom <= min && max <= top && bottom < top);
        }
    }
}
