//! The GPUs that have nothing to chart, as they are free or asleep. Those that are alike share a
//! line.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::snapshot::gpu::AwakeCause;
use crate::snapshot::text::join;
use crate::snapshot::{GpuKind, Unit};
use crate::ui::state::{GpuRef, State, Target};
use crate::ui::status::{Status, evidence};
use crate::ui::text::width_of;
use crate::ui::view::View;

/// A GPU keeps its card for this long after its last use, so that its charts can still be read, and
/// brief jobs do not rearrange the screen.
const LINGER_MILLISECONDS: i64 = 60_000;

/// Divides the GPUs into those that get a card and the quiet ones. If all that are awake are free,
/// one of them still gets a card.
pub fn divide(state: &State) -> (Vec<GpuRef<'_>>, Vec<GpuRef<'_>>) {
    let mut awake = state.selected_gpu().into_iter().chain(state.gpu_refs());
    let spared = match state.gpu_refs().all(is_quiet) {
        true => awake.find(|it| !it.gpu.state.is_dormant()),
        false => None,
    };
    state.gpu_refs().partition(|&it| !is_quiet(it) || spared.is_some_and(|one| one.is_same(it)))
}

/// A GPU that draws the desktop is never quiet, as it is free only between two movements.
fn is_quiet(gpu_ref: GpuRef<'_>) -> bool {
    let gpu = gpu_ref.gpu;
    let draws_desktop =
        gpu.kind == GpuKind::Integrated || matches!(gpu.awake_cause, Some(AwakeCause::Display(_)));
    let now = gpu_ref.host.snapshot.time.as_millisecond();
    let last_used = gpu_ref.series().and_then(|all| all.last_used);
    let lingers = last_used.is_some_and(|time| now - time < LINGER_MILLISECONDS);
    gpu.state.is_dormant() || (gpu.is_free() && !draws_desktop && !lingers)
}

/// Some GPUs that read alike.
pub struct QuietLine<'a> {
    gpu_refs: Vec<GpuRef<'a>>,
    status: Status,
    name: &'a str,
    about: String,
}

pub fn lines<'a>(state: &State, quiet: &[GpuRef<'a>]) -> Vec<QuietLine<'a>> {
    let mut lines: Vec<QuietLine<'a>> = Vec::new();
    for &gpu_ref in quiet {
        let (status, name) = (Status::of(gpu_ref), gpu_ref.gpu.short_name());
        let about = about(state, gpu_ref);
        let is_alike = |it: &&mut QuietLine<'_>| {
            (&it.status.word, it.name, &it.about) == (&status.word, name, &about)
        };
        match lines.iter_mut().find(is_alike) {
            Some(line) => line.gpu_refs.push(gpu_ref),
            None => lines.push(QuietLine { gpu_refs: vec![gpu_ref], status, name, about }),
        }
    }
    lines
}

fn about(state: &State, GpuRef { gpu, .. }: GpuRef<'_>) -> String {
    let units = state.settings.units;
    if gpu.state.is_dormant() {
        return evidence(gpu, units);
    }
    let claimant =
        gpu.reservation.as_ref().map(|it| &it.user).or(gpu.kept_for.as_ref().map(|it| &it.user));
    let claimant = claimant.and_then(|user| Some(format!("for {}", user.as_ref()?)));
    let size = gpu.memory.total_bytes.get().map(|bytes| units.format(Unit::Bytes, bytes as f64));
    join([claimant, gpu.awake_text(), size].into_iter().flatten(), ", ")
}

pub fn draw(view: &mut View<'_>, area: Rect, lines: &[QuietLine<'_>]) {
    lines.iter().zip(area.rows()).for_each(|(line, row)| line.draw(view, row));
}

impl QuietLine<'_> {
    fn draw(&self, view: &mut View<'_>, area: Rect) {
        let (state, theme) = (view.state, view.theme);
        let mut line = Line::from_iter([" ".into(), self.status.badge(&theme), " ".into()]);
        for &gpu_ref in &self.gpu_refs {
            let mark = if state.is_marked(gpu_ref) { "▶" } else { " " };
            let x = area.x.saturating_add(width_of(&line)).min(area.right());
            view.on_click(Rect { x, width: area.right() - x, ..area }, Target::Gpu(gpu_ref.key()));
            line.push_span(Span::styled(
                format!("{mark}{}", state.number_of(gpu_ref)),
                theme.accent,
            ));
        }
        line.push_span(Span::styled(format!("  {}  ", self.name), theme.strong));
        view.line(line + Span::raw(self.about.as_str()), area);
    }
}
