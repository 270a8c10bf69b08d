//! Tests the verdicts on a game.

use super::*;
use crate::snapshot::process::Waits;
use crate::snapshot::verdict::Cause;

fn drawing(name: &'static str, load: f64, thread: Option<f64>) -> Process {
    Process {
        name: Value(name.into()),
        busy_percent: Value(load),
        engines: Value(vec![Engine::new("render", EngineClass::Render, Ok(load))]),
        waits: thread.map(|core_percent| Waits { core_percent, ..Waits::default() }),
        ..Process::new(7)
    }
}

fn play(gpu: &mut Gpu, game: Process) {
    gpu.busy_percent = game.busy_percent.clone();
    gpu.power_watts = Value(400.0);
    gpu.processes = Value(vec![game]);
}

#[test]
fn a_game_is_told_whether_the_gpu_the_cpu_or_a_cap_sets_its_frame_rate() {
    let verdict = |load, thread| after(20, |gpu, _| play(gpu, drawing("game", load, thread)));
    let told = |verdict: Verdict| (verdict.word(), verdict.kind, verdict.cause);
    assert_eq!(told(verdict(98.0, Some(99.0))), ("GPU-bound", Busy, None));
    assert_eq!(told(verdict(55.0, Some(99.0))), ("CPU-bound", Underused, Some(Cause::Cpu)));
    assert_eq!(told(verdict(55.0, Some(30.0))), ("fps-capped", FrameCapped, None));
    assert_eq!(told(verdict(55.0, None)), ("busy", Busy, None));
    assert!(verdict(55.0, Some(30.0)).likely);
    assert!(verdict(98.0, None).advice.unwrap().contains("resolution"));
}

#[test]
fn a_capped_game_that_uses_much_memory_is_not_memory_bound_and_an_uncapped_one_is_gpu_bound() {
    let verdict = |load: f64| {
        after(20, |gpu, _| {
            play(gpu, drawing("game", load, Some(30.0)));
            gpu.memory_busy_percent = Value(load * 0.8);
        })
    };
    assert_eq!(verdict(75.0).kind, FrameCapped);
    assert_eq!((verdict(99.0).kind, verdict(99.0).word()), (MemoryBound, "GPU-bound"));
}

#[test]
fn a_game_beside_an_idle_model_is_judged_as_a_game() {
    let verdict = after(20, |gpu, _| {
        let model = Process { busy_percent: Value(0.0), ..gpu.processes.items()[0].clone() };
        play(gpu, drawing("game", 55.0, Some(30.0)));
        gpu.processes.value_mut().unwrap().push(model);
    });
    assert_eq!(verdict.kind, FrameCapped);
}

#[test]
fn a_game_whose_load_swings_is_not_told_to_profile_kernels() {
    let load = |t: i64| if t % 5 == 0 { 30.0 } else { 99.0 };
    let verdict = after(21, |gpu, t| play(gpu, drawing("game", load(t), Some(30.0))));
    assert_eq!(
        verdict.advice.unwrap(),
        "its load varies, so the GPU sets the frame rate only at times"
    );
}

#[test]
fn a_gpu_bound_game_is_told_of_a_clock_setting() {
    let verdict = after(20, |gpu, _| {
        play(gpu, drawing("game", 99.0, None));
        (gpu.clock_mhz, gpu.throttle) = (Value(1200), Value(vec![Throttle::Setting]));
    });
    assert_eq!(verdict.word(), "GPU-bound");
    assert!(verdict.evidence.contains("a clock setting, 1200 of 1980 MHz"), "{verdict:?}");
}

#[test]
fn a_desktop_a_player_and_a_light_load_are_no_games() {
    for (name, load) in [("kwin_wayland", 40.0), ("mpv", 40.0), ("kitty", 12.0)] {
        assert_eq!(kind(|gpu, _| play(gpu, drawing(name, load, Some(10.0)))), Busy, "{name}");
    }
}

#[test]
fn a_game_near_full_load_does_not_flicker() {
    let load = |t: i64| 90.0 + 2.0 * (t as f64 / 5.0).sin();
    let verdicts = run(1, 200, |gpu, _, t| play(gpu, drawing("game", load(t), Some(30.0))));
    assert!(verdicts.iter().all(|gpus| gpus[0].word() == "GPU-bound"));
}

#[test]
fn a_game_is_gpu_bound_again_after_its_menu_and_at_its_power_limit() {
    let word = |load: f64, watts: f64| {
        let verdict = after(40, |gpu, t| {
            play(gpu, drawing("game", if t < 20 { 40.0 } else { load }, Some(30.0)));
            gpu.power_watts = Value(watts);
        });
        verdict.word()
    };
    assert_eq!([word(93.0, 400.0), word(86.0, 690.0)], ["GPU-bound"; 2]);
    assert_eq!(word(86.0, 400.0), "fps-capped");
}
