//! Tests that the screen points at what needs attention, and says each thing once.

use std::time::Duration;

use super::view_of;
use crate::snapshot::{Reading, Snapshot, Verdict, VerdictKind};
use crate::testing::frame;
use crate::testing::h200::Cluster;
use crate::ui::state::{Notice, State};

/// A host with eight GPUs that compute, of which some get another verdict.
fn host(verdicts: &[(usize, Verdict)]) -> Snapshot {
    let mut snapshot =
        Cluster::default().run(0..1, &[&["training"; 8]], |_, _| ()).remove(0).remove(0);
    for (place, gpu) in snapshot.gpus.iter_mut().enumerate() {
        let own = verdicts.iter().find(|(of, _)| *of == place).map(|(_, verdict)| verdict.clone());
        let usual = Verdict::new(VerdictKind::ComputeBound, "it works").advising("it is well used");
        gpu.verdict = Reading::Value(own.unwrap_or(usual));
    }
    snapshot
}

fn verdict(kind: VerdictKind) -> Verdict {
    Verdict::new(kind, "evidence").advising("look into it")
}

fn selected_after(state: &mut State, snapshot: Snapshot) -> u32 {
    state.take_in(snapshot);
    frame(state, 80, 24);
    state.selected_gpu().unwrap().gpu.index
}

#[test]
fn the_selection_moves_only_to_worse_trouble_and_never_under_a_page() {
    use VerdictKind::{Stalled, Starved};
    let mut state = State::default();
    assert_eq!(selected_after(&mut state, host(&[])), 0);
    assert_eq!(selected_after(&mut state, host(&[(5, verdict(Starved))])), 5);
    assert_eq!(
        selected_after(&mut state, host(&[(1, verdict(Starved)), (5, verdict(Starved))])),
        5
    );
    let worse = host(&[(5, verdict(Starved)), (6, verdict(Stalled))]);
    state.screen = super::Screen::Gpu(super::Pane::Details);
    assert_eq!(selected_after(&mut state, worse.clone()), 5);
    state.screen = super::Screen::Overview;
    assert_eq!(selected_after(&mut state, worse), 6);
}

#[test]
fn the_word_that_a_gpu_lags_is_never_cut() {
    let lagging = Verdict { lagging: true, ..verdict(VerdictKind::CommunicationBound) };
    let mut state = view_of([host(&[(3, lagging)])]);
    for columns in 36..200 {
        let text = frame(&mut state, columns, 24);
        assert!(text.contains("comm-bound (lags)"), "{text}");
    }
}

#[test]
fn advice_that_cards_share_stands_once() {
    let starved = [4, 5, 6].map(|place| (place, verdict(VerdictKind::Starved)));
    let text = frame(&mut view_of([host(&starved)]), 200, 55);
    let counts =
        ["it is well used", "look into it", "as for GPU 4"].map(|it| text.matches(it).count());
    assert_eq!(counts, [1, 1, 2], "{text}");
}

#[test]
fn free_gpus_share_a_line_unless_they_have_just_worked() {
    let free_from = |first: usize| {
        let mut snapshot = host(&[]);
        for gpu in &mut snapshot.gpus[first..] {
            gpu.verdict = Reading::Value(Verdict::new(VerdictKind::Idle, "0% busy"));
            (gpu.busy_percent, gpu.processes) = (Reading::Value(0.0), Reading::Value(Vec::new()));
            gpu.busy_steps.clear();
            gpu.memory.set_pool(Ok(80 << 30), Reading::Value(0));
        }
        snapshot
    };
    let cards = |text: &str| text.matches("│ Power  ■").count();
    let text = frame(&mut view_of([free_from(5)]), 200, 55);
    assert!(cards(&text) == 5 && text.contains(" free   5 6 7 "), "{text}");
    let text = frame(&mut view_of([free_from(0)]), 200, 55);
    assert!(cards(&text) == 1 && text.contains(" free   1 2 3 4 5 6 7 "), "{text}");
    let later = Snapshot { time: free_from(5).time + Duration::from_secs(1), ..free_from(5) };
    assert_eq!(cards(&frame(&mut view_of([free_from(6), later]), 200, 55)), 6);
}

#[test]
fn only_a_notice_of_a_loss_waits_for_a_key() {
    let ends =
        |mut notice: Notice| [4, 2, 3600].map(|it| notice.ends_after(Duration::from_secs(it)));
    assert_eq!(ends(Notice::news("")), [false, true, true]);
    assert_eq!(ends(Notice::problem("")), [false, false, true]);
    assert_eq!(ends(Notice::loss("")), [false; 3]);
}
