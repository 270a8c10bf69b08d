//! A GPU's card: a frame around its verdict, its gauges, and as many charts as there is room for.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::bands::FIRST_ROWS;
use super::charts::Lineup;
use super::gauges;
use crate::snapshot::text::join;
use crate::snapshot::{Gpu, GpuState};
use crate::ui::state::{GpuRef, Target};
use crate::ui::status::{Level, Status, headline, headline_rows};
use crate::ui::text::{fit, width_of};
use crate::ui::view::{FRAME, View, border_below};

pub const NARROWEST: u16 = 48;
pub const MIN_CHART: u16 = FIRST_ROWS;
/// The rows that a GPU takes in the sidebar without charts: its name, two gauges and the sensors.
pub const SIDEBAR_GAUGE_ROWS: u16 = 4;

pub fn height_without_charts(width: u16) -> u16 {
    let inside = width.saturating_sub(FRAME.width);
    FRAME.height + headline_rows(inside) + gauges::height(inside, true)
}

/// What the cards in one row have in common, so that their parts line up.
pub struct CardRow {
    pub charts: Lineup,
    has_engines: bool,
}

impl CardRow {
    pub fn of(view: &View<'_>, gpu_refs: &[GpuRef<'_>]) -> Self {
        let has_engines = gpu_refs.iter().any(|&it| !gauges::working_engines(view, it).is_empty());
        Self { charts: Lineup::of(view, gpu_refs), has_engines }
    }
}

/// Draws the only card on the screen.
pub fn draw_alone(view: &mut View<'_>, area: Rect, gpu_ref: GpuRef<'_>) {
    draw(view, area, gpu_ref, &CardRow::of(view, &[gpu_ref]), gpu_ref.gpu.advice());
}

pub fn draw(
    view: &mut View<'_>,
    area: Rect,
    gpu_ref: GpuRef<'_>,
    row: &CardRow,
    advice: Option<&str>,
) {
    let (theme, gpu, status) = (view.theme, gpu_ref.gpu, Status::of(gpu_ref));
    view.on_click(area, Target::Gpu(gpu_ref.key()));
    let room = area.width.saturating_sub(FRAME.width);
    let name = fit(name(view, gpu_ref) + Span::raw(" "), room);
    let about = about(view, gpu, room.saturating_sub(width_of(&name) + 1));
    let border = match status.level >= Level::Free {
        true => status.level.style(&theme).fg.unwrap_or_default().into(),
        false => theme.border,
    };
    let inside = view.frame(area, border, [name, about.right_aligned()]);

    let lead = status.badge(&theme).into();
    if gpu.state != GpuState::Active && gpu.state != GpuState::Stale {
        let lines = headline(lead, gpu, advice, view.units, inside.as_size());
        return view.render(Paragraph::new(lines), inside);
    }
    let engines = gauges::working_engines(view, gpu_ref);
    let gauge_rows = gauges::height(inside.width, row.has_engines);
    let heights = [Length(headline_rows(inside.width)), Length(gauge_rows), Fill(1)];
    let [top, middle, bottom] = inside.layout(&Layout::vertical(heights));
    view.render(Paragraph::new(headline(lead, gpu, advice, view.units, top.as_size())), top);
    gauges::draw(view, middle, gpu, &engines);
    row.charts.draw(view, bottom, border_below(inside), gpu_ref);
}

/// The GPU's number and name, with a mark if it is the selected one of several.
pub fn name(view: &View<'_>, gpu_ref: GpuRef<'_>) -> Line<'static> {
    let (state, theme, gpu) = (view.state, view.theme, gpu_ref.gpu);
    let mark = if state.is_marked(gpu_ref) { "▶" } else { " " };
    Line::from_iter([
        Span::styled(format!("{mark}{} ", state.number_of(gpu_ref)), theme.accent),
        Span::styled(gpu.short_name().to_owned(), theme.strong),
    ])
}

/// The title at the card's right: the GPU's users, and as much of its link and address as fits.
fn about(view: &View<'_>, gpu: &Gpu, room: u16) -> Line<'static> {
    let users = join(gpu.users().iter().map(|(user, _)| user), ", ");
    let users = (!users.is_empty() && room > 4).then(|| Span::raw(format!(" {users} ")));
    let mut line = fit(Line::from_iter(users), room);
    let link = gpu.pcie.generation.get().zip(gpu.pcie.width.get());
    let link = link.map(|(generation, width)| format!("PCIe {generation} x{width}"));
    for fact in link.into_iter().chain([gpu.id.to_string()]) {
        if line.width() + fact.len() + 12 <= room.into() {
            line.push_span(Span::styled(format!(" {fact} "), view.theme.muted));
        }
    }
    line
}
