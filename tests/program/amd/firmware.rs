//! What comes from `gpu_metrics`. Offsets are those of the kernel's `kgd_pp_interface.h`.

use serde_json::json;

use super::{CARD, HWMON, bare, discrete};
use crate::drm::kit::{detail, only, watch, while_counting};
use crate::support::{Machine, reason};

/// Writes a `gpu_metrics` table in which only these 16-bit fields are supported.
pub fn set_metrics(machine: &Machine, revision: [u8; 2], size: u16, fields: &[(usize, u16)]) {
    let mut bytes = [size.to_le_bytes(), revision].concat();
    bytes.resize(size.into(), 0xff);
    for &(offset, value) in fields {
        bytes[offset..offset + 2].copy_from_slice(&value.to_le_bytes());
    }
    machine.put_bytes(&format!("{CARD}/gpu_metrics"), &bytes);
}

/// Writes a `gpu_metrics` table of revision 1.9. Each entry is an id, the size of a value, and the
/// values.
fn set_tagged_metrics(machine: &Machine, entries: &[(u64, usize, &[u64])]) {
    let mut body = (entries.len() as u32).to_le_bytes().to_vec();
    for &(id, size, values) in entries {
        let (unit, kind) = (3, u64::from(size.ilog2()) * 2);
        body.extend((unit << 24 | kind << 20 | id << 10 | values.len() as u64).to_le_bytes());
        values.iter().for_each(|value| body.extend(&value.to_le_bytes()[..size]));
    }
    let header = [(body.len() as u16 + 4).to_le_bytes(), [1, 9]].concat();
    machine.put_bytes(&format!("{CARD}/gpu_metrics"), &[header, body].concat());
}

#[test]
fn with_no_hwmon_the_gauges_come_from_the_firmware() {
    let machine = bare();
    set_metrics(
        &machine,
        [1, 3],
        120,
        &[(4, 44), (6, 51), (16, 93), (22, 410), (58, 1600), (72, 0)],
    );
    let gpu = only(&machine.once());
    let gauges = [&gpu["temperature_celsius"], &gpu["busy_percent"], &gpu["power_watts"]];
    assert_eq!(gauges, [44.0, 93.0, 410.0]);
    assert_eq!(gpu["memory_clock_mhz"], 1600);
    assert_eq!(detail(&gpu, "Sensors", "junction"), 51.0);
    assert_eq!(reason(&gpu, "clock_mhz"), "unsupported");
    assert_eq!(reason(&gpu, "fan_rpm"), "unsupported");
}

#[test]
fn the_die_that_does_not_count_power_is_not_at_zero_watts() {
    let machine = bare();
    set_metrics(&machine, [1, 3], 120, &[(16, 93), (22, 0)]);
    assert_eq!(reason(&only(&machine.once()), "power_watts"), "unsupported");
}

#[test]
fn hwmon_wins_and_the_firmware_fills_its_gaps() {
    let machine = discrete();
    machine.put(&format!("{HWMON}/fan1_input"), "");
    for rpm in [1944, 0] {
        set_metrics(&machine, [1, 3], 120, &[(4, 44), (72, rpm)]);
        let gpu = only(&machine.once());
        assert_eq!(gpu["temperature_celsius"], 61.0);
        assert_eq!(gpu["fan_rpm"], rpm);
    }
}

#[test]
fn throttle_bits_count_only_where_they_can_be_limiting() {
    let machine = discrete();
    let (power, current, hotspot, cpu_heat) = (1u64, 1 << 16, 1 << 36, 1 << 33);
    for (bits, degrees, busy, expected) in [
        (hotspot | power, 41, 0, json!([])),
        (hotspot | power, 80, 99, json!(["power"])),
        (hotspot | current, 108, 99, json!(["thermal", "current"])),
        (cpu_heat, 80, 99, json!([])),
    ] {
        let mut fields = vec![(6, degrees)];
        fields.extend((0..4).map(|word| (112 + 2 * word, (bits >> (16 * word)) as u16)));
        set_metrics(&machine, [1, 3], 120, &fields);
        machine.put(&format!("{CARD}/gpu_busy_percent"), busy);
        assert_eq!(only(&machine.once())["throttle"], expected, "{bits:#x} at {degrees}");
    }
}

#[test]
fn a_residency_counter_is_a_cause_only_while_it_grows() {
    // Each case ends with the offsets of the counters for a power limit and for heat.
    for (revision, size, power, heat) in
        [([1, 6], 1664, 40, 44), ([1, 8], 3872, 48, 52), ([3, 0], 264, 232, 248)]
    {
        let machine = discrete();
        let advance = |ns: u64| {
            let fields =
                [(power, (ns / 1_000_000) as u16), (power + 2, 0), (heat, 9), (heat + 2, 0)];
            set_metrics(&machine, revision, size, &fields);
        };
        let limited = |gpu: &serde_json::Value| gpu["throttle"][0].is_string();
        let gpu = while_counting(advance, || watch(&mut machine.gputop(), "a cause", limited));
        assert_eq!(gpu["throttle"], json!(["power"]));
    }
}

#[test]
fn a_table_that_describes_itself_is_read_past_entries_of_any_size() {
    let machine = bare();
    let advance = |ns: u64| {
        set_tagged_metrics(
            &machine,
            &[
                (0, 2, &[67]),
                (900, 1, &[1, 2, 3]),
                (3, 2, &[712]),
                (4, 2, &[98]),
                (5, 2, &[0xffff]),
                (6, 8, &[5300]),
                (11, 4, &[7]),
                (14, 4, &[ns / 1_000_000]),
                (33, 2, &[2050, 2040, 0xffff]),
                (37, 2, &[1300]),
                (42, 2, &[3, 35, 0xffff]),
            ],
        );
    };
    let limited = |gpu: &serde_json::Value| gpu["throttle"][0].is_string();
    let gpu = while_counting(advance, || watch(&mut machine.gputop(), "a cause", limited));
    assert_eq!(gpu["throttle"], json!(["thermal"]));
    let gauges = [&gpu["temperature_celsius"], &gpu["power_watts"], &gpu["busy_percent"]];
    assert_eq!(gauges, [67.0, 712.0, 98.0]);
    assert_eq!([&gpu["clock_mhz"], &gpu["memory_clock_mhz"]], [2050, 1300]);
    assert_eq!(gpu["counters"], json!({"video_activity": 35.0}));
}

#[test]
fn a_table_from_the_future_costs_only_what_it_alone_gives() {
    let machine = discrete();
    set_metrics(&machine, [4, 0], 120, &[(4, 44)]);
    let gpu = only(&machine.once());
    assert_eq!(reason(&gpu, "throttle"), "unsupported");
    assert_eq!(gpu["temperature_celsius"], 61.0);
}
