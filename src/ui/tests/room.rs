//! Tests that the room on the screen goes to what matters.

use std::time::Duration;

use strum::IntoEnumIterator;

use super::view_of;
use crate::snapshot::{Engine, EngineClass, GpuState, Process, Reading, Reason, VerdictKind, Why};
use crate::testing::{demo_snapshot, demo_view, frame, gaming_run, with_gpus};
use crate::ui::glyphs::Glyphs;
use crate::ui::state::{Grouping, Menu, MenuKind, Pane, Screen, State};

#[test]
fn a_sidebar_and_a_strip_give_each_gpus_load_or_count_the_rest() {
    let sizes = (1..=6).map(|rows| (80, rows)).chain([(30, 40), (30, 12), (200, 1)]);
    for (columns, rows) in sizes {
        for gpus in [1, 2, 8, 16] {
            let mut state = demo_view(gpus, 2);
            let text = frame(&mut state, columns, rows);
            let (shown, _) = super::shown(&state);
            assert!(shown > 0 && text.matches('%').count() >= shown, "{text}");
            assert!(shown == gpus || super::counted_as_hidden(&text) == gpus - shown, "{text}");
        }
    }
}

#[test]
fn the_overflow_hint_names_hidden_gpus_that_need_attention() {
    let text = frame(&mut demo_view(16, 70), 80, 24);
    assert!(text.lines().any(|line| line.contains(" ↓") && line.contains("!12 hot")), "{text}");
}

#[test]
fn two_gpus_keep_a_chart_in_80_by_24_however_many_processes_they_have() {
    let mut snapshot = with_gpus(demo_snapshot(0), 2);
    snapshot.gpus[0].processes = Reading::Value((1..30).map(Process::new).collect());
    let text = frame(&mut view_of([snapshot]), 80, 24);
    assert!(text.contains(" -15s "), "{text}");
}

#[test]
fn a_sleeping_gpu_is_one_line() {
    let mut snapshot = with_gpus(demo_snapshot(0), 2);
    snapshot.gpus[1] = snapshot.gpus[1].unread(GpuState::Asleep, &Reason::Asleep.because("dozing"));
    let text = frame(&mut view_of([snapshot]), 120, 40);
    assert_eq!(text.matches('╭').count(), 1, "{text}");
    assert!(text.lines().any(|line| line == "  asleep   1  H100 80GB  dozing"), "{text}");
}

#[test]
fn engines_that_work_are_shown_however_many_idle_ones_come_first() {
    let mut snapshot = with_gpus(demo_snapshot(0), 1);
    let engine = |name: &'static str, busy| Engine::new(name, EngineClass::Compute, Ok(busy));
    let idle = ["idle1", "idle2", "idle3", "idle4", "idle5"].map(|name| engine(name, 0.0));
    let engines = idle.into_iter().chain([engine("encode", 61.0)]);
    snapshot.gpus[0].engines = Reading::Value(engines.collect());
    let text = frame(&mut view_of([snapshot]), 80, 24);
    assert!(text.contains("│ encode ■") && !text.contains("idle1"), "{text}");
}

#[test]
fn one_gpu_has_no_gpu_column_and_a_game_goes_by_its_name() {
    let text = frame(&mut view_of(gaming_run(0..2)), 100, 30);
    let header = text.lines().find(|line| line.contains("PID")).unwrap();
    assert_eq!(header.matches("GPU").count(), header.matches("GPU MEM").count(), "{header}");
    assert!(text.contains(" Cyberpunk2077.exe") && !text.contains("Z:\\"), "{text}");
}

#[test]
fn nearly_full_memory_has_a_mark_and_not_only_a_colour() {
    let mut snapshot = with_gpus(demo_snapshot(0), 1);
    let memory = &mut snapshot.gpus[0].memory;
    memory.set_pool(Ok(16 << 30), Reading::Value(16_282 << 20));
    for (columns, rows) in [(80, 24), (30, 40), (80, 1)] {
        let text = frame(&mut view_of([snapshot.clone()]), columns, rows);
        assert!(text.contains("!15.9"), "{text}");
    }
}

#[test]
fn ascii_writes_a_lower_bound_in_full() {
    for (gpus, columns, rows) in [(1, 80, 24), (1, 30, 40), (1, 80, 1), (8, 80, 24), (8, 30, 40)] {
        let mut snapshot = with_gpus(demo_snapshot(0), gpus);
        let gpu = &mut snapshot.gpus[0];
        gpu.busy_percent = Reading::Partial(100.0, Why::NOT_REPORTED.into());
        gpu.processes.items_mut()[0].memory_bytes =
            Reading::Partial(77 << 30, Why::NOT_REPORTED.into());
        let mut state = State { grouping: Grouping::None, ..view_of([snapshot]) };
        (state.look.glyphs, state.settings.units.ascii) = (Glyphs::Ascii, true);
        let text = frame(&mut state, columns, rows);
        assert!(text.contains(">=100%"), "{text}");
        assert!(rows == 1 || text.contains(">=77"), "{text}");
    }
}

#[test]
fn help_opens_with_what_each_verdict_means() {
    let mut state = demo_view(1, 1);
    state.menu = Some(Menu { kind: MenuKind::Help, cursor: 0 });
    for text in [frame(&mut state, 80, 24), frame(&mut state, 200, 55)] {
        assert!(VerdictKind::iter().all(|kind| text.contains(kind.meaning())), "{text}");
    }
}

#[test]
fn setup_says_why_something_ticked_is_not_on_screen() {
    let mut state = demo_view(1, 2);
    state.settings.charts = vec!["busy", "hotspot"];
    state.menu = Some(Menu { kind: MenuKind::Setup, cursor: 0 });
    let text = frame(&mut state, 120, 60);
    let note = |label: &str| {
        let (_, rest) = text.split_once(label).unwrap();
        rest.split('│').next().unwrap().trim().to_owned()
    };
    assert_eq!(
        ["[x] Busy", "[x] Hotspot", "[x] GPU "].map(note),
        ["", "no data", "nothing to say"]
    );
}

#[test]
fn commands_that_do_not_fit_show_the_arguments_in_which_they_differ() {
    let run = |(pid, rate)| Process {
        command: Reading::Value(
            format!("python t.py --notes {} --lr {rate}", "n".repeat(60)).into(),
        ),
        ..Process::new(pid)
    };
    let mut snapshot = with_gpus(demo_snapshot(0), 1);
    snapshot.gpus[0].processes = Reading::Value([(1, "1e-3"), (2, "3e-4")].map(run).into());
    let mut state = view_of([snapshot]);
    let [narrow, wide] = [80, 200].map(|columns| frame(&mut state, columns, 24));
    assert!(narrow.contains("t.py … --lr 1e-3") && narrow.contains("t.py … --lr 3e-4"), "{narrow}");
    assert!(wide.contains("nnn --lr 3e-4"), "{wide}");
}

#[test]
fn arguments_that_all_differ_get_no_mark_of_an_omission() {
    let run = |pid: u32| Process {
        command: Reading::Value(format!("python t.py --notes {pid}{}", "n".repeat(80)).into()),
        ..Process::new(pid)
    };
    let mut snapshot = with_gpus(demo_snapshot(0), 1);
    snapshot.gpus[0].processes = Reading::Value((1..=20).map(run).collect());
    let text = frame(&mut view_of([snapshot]), 80, 24);
    assert!(text.contains("t.py --notes 1n") && !text.contains("t.py …"), "{text}");
}

#[test]
fn no_page_leaves_more_than_a_few_rows_blank() {
    let pages =
        Pane::iter().map(Screen::Gpu).chain([Screen::Overview, Screen::Process, Screen::Job]);
    let mut state = State { counters: super::built_in_counters(), ..demo_view(8, 20) };
    super::select_first_process(&mut state);
    state.job = state.selected_job();
    for screen in pages {
        state.screen = screen;
        for (columns, rows) in [(80, 24), (120, 40), (200, 55)] {
            let text = frame(&mut state, columns, rows);
            assert!(!text.contains(&"\n".repeat(6)), "{text}");
        }
    }
}

#[test]
fn spare_rows_go_to_the_arguments_that_are_cut() {
    let text = frame(&mut demo_view(3, 2), 80, 40);
    assert!(text.lines().any(|line| line.trim() == "--config llm-8b.yaml"), "{text}");
}

#[test]
fn the_sources_of_specs_are_one_key_away() {
    let mut state = State { screen: Screen::Gpu(Pane::Specs), ..demo_view(1, 2) };
    let notes = |text: String| text.lines().filter(|line| line.starts_with("   ")).count();
    assert_eq!(notes(frame(&mut state, 200, 55)), 0);
    state.unfolded = true;
    assert!(notes(frame(&mut state, 200, 55)) > 5);
}

#[test]
fn what_the_list_leaves_out_never_covers_a_title() {
    let mut state = State { only_selected_gpu: true, filter: "train".into(), ..demo_view(8, 2) };
    for columns in 40..130 {
        let text = frame(&mut state, columns, 24);
        assert!(text.contains("PROGRAM") && text.contains("only GPU 0  /train"), "{text}");
    }
}

#[test]
fn a_process_that_decodes_video_says_so_through_a_short_pause() {
    let mut snapshot = with_gpus(demo_snapshot(0), 1);
    let decoder = Engine::new("decode", EngineClass::Video, Ok(9.0));
    let engines =
        Reading::Value(vec![Engine::new("render", EngineClass::Render, Ok(20.0)), decoder]);
    let command = Reading::Value("firefox -contentproc".into());
    snapshot.gpus[0].processes =
        Reading::Value(vec![Process { command, engines, ..Process::new(7) }]);
    let mut state = view_of([snapshot.clone()]);
    snapshot.gpus[0].processes.items_mut()[0].engines = Reading::Value(Vec::new());
    let is_marked = [9, 2].map(|pause| {
        snapshot.time += Duration::from_secs(pause);
        state.take_in(snapshot.clone());
        frame(&mut state, 80, 24).contains("firefox [hardware decoding]")
    });
    assert_eq!(is_marked, [true, false]);
}
