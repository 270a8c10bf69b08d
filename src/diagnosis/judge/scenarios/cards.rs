//! Tests the rules on the figures of desktop, laptop and workstation cards in `docs/verdicts.md`.

use super::*;

/// A card's busy share, memory load, watts, power limit, stock limit and clock, of 3100 MHz.
fn card(gpu: &mut Gpu, [busy, memory, watts, limit, stock, mhz]: [f64; 6]) {
    gpu.busy_percent = Value(busy.min(100.0));
    gpu.memory_busy_percent = Value(memory.min(100.0));
    (gpu.power_watts, gpu.power_limit_watts) = (Value(watts), Value(limit));
    gpu.hardware.stock_power_limit_watts = Some(stock);
    (gpu.clock_mhz, gpu.max_clock_mhz) = (Value(mhz as u64), Value(3100));
    gpu.throttle = Value(Vec::from_iter((watts >= limit * 0.97).then_some(Throttle::Power)));
}

#[test]
fn each_card_is_judged_by_its_own_scale_even_if_one_figure_is_a_twentieth_off() {
    let workloads = [
        ([94.0, 81.0, 130.0, 180.0, 180.0, 2572.0], MemoryBound),
        ([82.0, 70.0, 204.0, 300.0, 300.0, 2452.0], MemoryBound),
        ([91.0, 62.0, 295.0, 575.0, 575.0, 2407.0], MemoryBound),
        ([87.0, 54.0, 265.0, 575.0, 575.0, 2407.0], MemoryBound),
        ([98.0, 30.0, 386.0, 575.0, 575.0, 2407.0], ComputeBound),
        ([100.0, 28.0, 70.0, 70.0, 70.0, 1865.0], ComputeBound),
        ([100.0, 100.0, 50.0, 70.0, 70.0, 2520.0], MemoryBound),
        ([100.0, 21.0, 126.0, 130.0, 130.0, 1683.0], ComputeBound),
        ([100.0, 60.0, 70.0, 70.0, 130.0, 758.0], PowerCapped),
        ([39.0, 33.0, 57.0, 70.0, 70.0, 3100.0], Underused),
    ];
    for (means, expected) in workloads {
        for (figure, scale) in (0..3).flat_map(|figure| [(figure, 0.95), (figure, 1.05)]) {
            let mut figures = means;
            figures[figure] *= scale;
            assert_eq!(kind(|gpu, _| card(gpu, figures)), expected, "{figures:?}");
        }
    }
}

#[test]
fn a_geforce_with_counters_decodes_below_the_line_for_dram_and_is_still_memory_bound() {
    let verdict = after(20, |gpu, _| {
        card(gpu, [91.0, 62.0, 295.0, 575.0, 575.0, 2407.0]);
        counters(gpu, 62.0 * 0.77, 10.0);
    });
    assert_eq!((verdict.kind, verdict.likely), (MemoryBound, true));
}

#[test]
fn figures_that_show_no_one_limit_say_that_the_gpu_is_the_limit_and_what_tells_more() {
    let verdict = after(20, |gpu, _| card(gpu, [99.0, 45.0, 350.0, 575.0, 575.0, 2407.0]));
    assert_eq!(verdict.kind, Busy);
    assert!(verdict.advice.unwrap().starts_with("the GPU is the limit; a profile"));
}

#[test]
fn a_lowered_limit_is_named_with_the_stock_one_and_with_a_remedy_for_the_card() {
    let advice = |watts: f64, change: fn(&mut Gpu)| {
        let verdict = after(20, |gpu, _| {
            card(gpu, [100.0, 30.0, watts, 120.0, 130.0, 1600.0]);
            change(gpu);
        });
        verdict.advice.filter(|_| verdict.kind == PowerCapped).map(|advice| advice.to_string())
    };
    let both = "its limit is 120 W, and 130 W at stock: ";
    // The driver raises no flag at 114 W.
    let of_nvidia = advice(114.0, |gpu| gpu.nvml_index = Some(3));
    assert_eq!(of_nvidia, Some(format!("{both}`nvidia-smi -i 3 -pl 130`")));
    let of_laptop = advice(120.0, |gpu| gpu.name = "RTX 4060 Laptop GPU".into());
    assert_eq!(of_laptop, Some(format!("{both}plug in, or pick a faster profile")));
    assert_eq!(advice(80.0, |_| ()), None);
}

#[test]
fn a_low_clock_is_named_under_full_load_unless_the_stock_limit_explains_it() {
    let is_named = |figures| {
        let verdict = after(20, |gpu, _| card(gpu, figures));
        verdict.evidence.contains("its clock is low") && verdict.evidence.contains("799 of 3100")
    };
    assert!(is_named([96.0, 20.0, 20.0, 100.0, 100.0, 799.0]));
    assert!(is_named([96.0, 90.0, 30.0, 100.0, 100.0, 799.0]));
    assert!(is_named([96.0, 3.0, 20.0, 100.0, 100.0, 799.0]));
    assert!(is_named([80.0, 20.0, 20.0, 100.0, 100.0, 799.0]));
    assert!(!is_named([96.0, 20.0, 100.0, 100.0, 100.0, 799.0]));
    assert!(!is_named([50.0, 20.0, 20.0, 100.0, 100.0, 799.0]));
}

#[test]
fn a_dip_between_steps_does_not_hide_a_lowered_limit_or_a_steady_load() {
    let dipping = |figures| {
        after(70, |gpu, t| {
            card(gpu, figures);
            gpu.busy_steps = vec![if t % 3 == 0 { 25.0 } else { figures[0] }; 1];
            gpu.busy_steps.extend([figures[0]; 4]);
        })
    };
    assert_eq!(dipping([99.0, 30.0, 299.0, 300.0, 450.0, 2000.0]).kind, PowerCapped);
    assert_eq!(dipping([99.0, 10.0, 150.0, 450.0, 450.0, 2000.0]).kind, Underused);
}

#[test]
fn a_spike_of_power_or_of_memory_load_does_not_hide_a_steady_load() {
    // A T4 that decodes at 57 of 70 W reads 84 W now and then.
    let t4 = after(40, |gpu, t| match t {
        ..15 => card(gpu, [0.0, 0.0, 10.0, 70.0, 70.0, 3100.0]),
        _ => card(gpu, [39.0, 33.0, if t % 10 == 0 { 84.0 } else { 57.0 }, 70.0, 70.0, 3100.0]),
    });
    assert_eq!(t4.kind, Underused);
    // An RX 9060 XT that trains at a memory load of 59% reads 91% now and then.
    let radeon = after(20, |gpu, t| {
        card(gpu, [99.0, if t == 15 { 91.0 } else { 59.0 }, 113.0, 160.0, 160.0, 3100.0]);
    });
    assert_eq!(radeon.evidence, "memory bus 62% busy, 113 of 160 W");
}

#[test]
fn slow_arithmetic_that_hardly_uses_memory_is_no_stall() {
    let with =
        |memory, watts| kind(|gpu, _| card(gpu, [100.0, memory, watts, 100.0, 100.0, 2700.0]));
    assert_eq!(
        [with(2.0, 60.0), with(2.0, 39.0), with(0.0, 60.0)],
        [ComputeBound, Stalled, Stalled]
    );
}

#[test]
fn a_radeon_that_reads_100_at_its_lowest_memory_clock_rests_unless_it_is_a_rank() {
    let radeon = |seconds, memory_mhz, rank| {
        let verdict = after(seconds, |gpu, _| {
            card(gpu, [100.0, 0.0, 44.0, 160.0, 160.0, 3100.0]);
            gpu.hardware.lowest_memory_clock_mhz = Some(96);
            gpu.memory_clock_mhz = Value(memory_mhz);
            gpu.processes.items_mut()[0].rank = rank;
        });
        (verdict.kind, verdict.likely)
    };
    assert_eq!([radeon(20, 96, None), radeon(70, 96, None)], [(Idle, true), (Holding, true)]);
    assert_eq!([radeon(20, 1258, None).0, radeon(20, 96, Some(1)).0], [Stalled; 2]);
}
