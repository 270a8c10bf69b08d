//! Tests that the charts show what happened.

use super::view_of;
use crate::snapshot::{Engine, EngineClass, GpuState, Reading, Reason, Snapshot, Throttle};
use crate::testing::{demo_run, frame, with_gpus};
use crate::ui::state::State;

/// A view that has watched one GPU for some seconds, with `change` applied to each snapshot.
fn watch(seconds: i64, change: impl Fn(usize, &mut Snapshot)) -> State {
    view_of(demo_run(0..seconds).into_iter().enumerate().map(|(second, snapshot)| {
        let mut snapshot = with_gpus(snapshot, 1);
        change(second, &mut snapshot);
        snapshot
    }))
}

fn line_with<'a>(text: &'a str, part: &str) -> &'a str {
    text.lines().find(|line| line.contains(part)).unwrap_or_else(|| panic!("no {part} in\n{text}"))
}

#[test]
fn a_gpu_that_works_half_the_time_is_not_a_solid_block() {
    let mut state = watch(900, |second, snapshot| {
        snapshot.gpus[0].busy_percent = Reading::Value(if second % 2 == 0 { 100.0 } else { 0.0 });
    });
    state.settings.charts = vec!["busy"];
    state.settings.window_seconds = 900;
    let text = frame(&mut state, 100, 30);
    assert!(["avg 50%", "max 100%", "min 0%"].iter().all(|it| text.contains(it)), "{text}");
    let top_row = line_with(&text, "100%┤");
    assert!(!top_row.contains('█'), "{text}");
}

#[test]
fn the_memory_scale_holds_while_a_card_rests() {
    let state = watch(20, |second, snapshot| {
        let gpu = &mut snapshot.gpus[0];
        gpu.memory.used_bytes = Reading::Value(1 << 30);
        if second == 19 {
            *gpu = gpu.unread(GpuState::Resting, &Reason::Asleep.because("it rests"));
        }
    });
    let gpu_ref = state.selected_gpu().unwrap();
    let memory = gpu_ref.series().unwrap().metric("memory_used").unwrap();
    assert_eq!(memory.ceiling, Some(81559.0 * f64::from(1 << 20)));
}

#[test]
fn a_strip_shows_when_heat_or_power_limited_it() {
    let mut state = watch(120, |second, snapshot| {
        let cause = match second {
            0..40 => vec![Throttle::Power],
            40..80 => vec![],
            _ => vec![Throttle::Thermal],
        };
        snapshot.gpus[0].throttle = Reading::Value(cause);
    });
    let text = frame(&mut state, 100, 30);
    let strip = line_with(&text, "━ heat ━");
    let [power, gap, heat] = ["═ power ═", "        ", " heat "].map(|part| strip.find(part));
    assert!(power.is_some() && power < gap && gap < heat, "{text}");
    frame(&mut state, 80, 20);
    assert_eq!(Vec::from_iter(state.drawn.charts), ["busy", "temperature"]);
    assert!(!frame(&mut watch(10, |_, _| {}), 100, 30).contains("Limit"));
}

#[test]
fn a_change_of_a_few_degrees_spans_its_chart() {
    let mut state = watch(60, |second, snapshot| {
        snapshot.gpus[0].temperature_celsius = Reading::Value(71.0 + second as f64 / 8.0);
    });
    state.settings.charts = vec!["temperature"];
    let text = frame(&mut state, 100, 24);
    let has_dots = |line: &&str| line.chars().any(|c| ('⠁'..='⣿').contains(&c));
    assert!(text.contains("80°C┤") && text.contains("65°C┤"), "{text}");
    assert!(text.lines().filter(has_dots).count() >= 5, "{text}");
}

#[test]
fn cards_side_by_side_line_up_whatever_each_of_them_lacks() {
    let mut state = view_of(demo_run(0..20).into_iter().map(|snapshot| {
        let mut snapshot = with_gpus(snapshot, 2);
        let [first, second] = &mut snapshot.gpus[..] else { unreachable!() };
        first.engines = Reading::Value(vec![Engine::new("encode", EngineClass::Video, Ok(50.0))]);
        first.throttle = Reading::Value(vec![Throttle::Power]);
        second.power_watts = Reading::default();
        snapshot
    }));
    let text = frame(&mut state, 200, 55);
    for label in ["│ Busy  ", "│ Memory  ", "│ Temp   ", "│ Clock   "] {
        let mut charts = text.lines().filter(|line| line.contains('┤') && line.contains(label));
        assert_eq!(charts.next().unwrap().matches(label).count(), 2, "{label} in\n{text}");
    }
    assert_eq!(text.matches("Host CPU").count(), 1, "{text}");
}
