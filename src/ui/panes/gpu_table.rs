//! The table of GPUs, with a row for each GPU and each partition. When there are several hosts,
//! each has a heading.

use std::ops::Range;

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};

use super::gpu_columns::{self, Field};
use crate::snapshot::Reason;
use crate::snapshot::text::join;
use crate::ui::fleet::is_down;
use crate::ui::scroll::Scroll;
use crate::ui::state::{GpuRef, HostView, State, Target};
use crate::ui::status::{Status, is_nearly_full};
use crate::ui::table::{Content, Row, Table};
use crate::ui::text::flow;
use crate::ui::view::View;

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Host(&'a HostView),
    Gpu(GpuRef<'a>),
    /// A partition, given by its GPU and its place among that GPU's partitions.
    Partition(GpuRef<'a>, usize),
}

pub fn entries(state: &State) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    for host in state.hosts() {
        entries.extend((state.hosts().len() > 1).then_some(Entry::Host(host)));
        let gpu_refs = host.snapshot.gpus.iter().map(|gpu| GpuRef { host, gpu });
        for gpu_ref in gpu_refs.filter(|&gpu_ref| !state.is_hidden(gpu_ref)) {
            entries.push(Entry::Gpu(gpu_ref));
            let places = 0..gpu_ref.gpu.partitions.len();
            entries.extend(places.map(|place| Entry::Partition(gpu_ref, place)));
        }
    }
    entries
}

pub fn draw(view: &mut View<'_>, area: Rect, left_out: &[GpuRef<'_>]) {
    let mut entries = entries(view.state);
    entries.retain(
        |entry| !matches!(entry, Entry::Gpu(it) if left_out.iter().any(|out| out.is_same(*it))),
    );
    let overflows = entries.len() >= area.height.into();
    let [area, hint] = area.layout(&Layout::vertical([Fill(1), Length(overflows.into())]));
    let visible = scroll(view, &entries, area.height.saturating_sub(1).into());
    let table = gpu_columns::table(view, area.width.saturating_sub(1));
    draw_rows(view, area, &table, &entries[visible.clone()]);
    view.line(overflow_hint(view, &entries, visible, hint.width), hint);
}

/// Scrolls the selected GPU into view, and returns the range of entries to show.
pub fn scroll(view: &mut View<'_>, entries: &[Entry<'_>], room: usize) -> Range<usize> {
    let scroll = &mut view.drawn.gpu_scroll;
    let is_host = |entry: &Entry<'_>| matches!(entry, Entry::Host(_));
    if let Some(selected) = view.state.selected_gpu()
        && let Some(row) =
            entries.iter().position(|entry| matches!(entry, Entry::Gpu(it) if it.is_same(selected)))
    {
        // At either end, the headings beyond the first or last GPU come into view as well.
        if entries[..row].iter().all(is_host) {
            *scroll = Scroll::TOP;
        } else if entries[row + 1..].iter().all(is_host) {
            *scroll = Scroll::BOTTOM;
        }
        // The GPU's partitions come into view with it, as far as there is room.
        scroll.reveal(row + selected.gpu.partitions.len(), room);
        scroll.reveal(row, room);
    }
    scroll.visible(entries.len(), room)
}

pub fn draw_rows(view: &mut View<'_>, area: Rect, table: &Table<Field>, entries: &[Entry<'_>]) {
    let row = |&entry| {
        let (content, gpu_ref) = match entry {
            Entry::Host(host) => (Content::Across(heading(view, host)), None),
            Entry::Gpu(gpu_ref) => (gpu_columns::gpu_cells(view, table, gpu_ref), Some(gpu_ref)),
            Entry::Partition(gpu_ref, place) => {
                (gpu_columns::partition_cells(view, table, gpu_ref, place), Some(gpu_ref))
            }
        };
        // The selected GPU has a mark before its number, so its row needs no highlight.
        Row { content, target: gpu_ref.map(|it| Target::Gpu(it.key())), is_selected: false }
    };
    let rows = entries.iter().map(row).collect();
    table.draw(view, area, rows);
}

/// Says how many GPUs are out of view, and names those that need attention, the worst first,
/// as far as they fit whole.
pub fn overflow_hint(
    view: &View<'_>,
    entries: &[Entry<'_>],
    visible: Range<usize>,
    width: u16,
) -> Line<'static> {
    let gpus_of =
        |entries: &[Entry<'_>]| entries.iter().filter(|e| matches!(e, Entry::Gpu(_))).count();
    let (above, below) = (&entries[..visible.start], &entries[visible.end..]);
    let counts = [("↑", gpus_of(above)), ("↓", gpus_of(below))];
    let counts = counts.into_iter().filter(|&(_, count)| count > 0);
    let counts = join(counts.map(|(arrow, count)| format!("{arrow}{count}")), " ");
    let mut alerts: Vec<_> =
        above.iter().chain(below).filter_map(|entry| alert(view, entry)).collect();
    alerts.sort_by_key(|(_, status)| std::cmp::Reverse(status.level));
    let more = if alerts.is_empty() && !counts.is_empty() { " more" } else { "" };
    let alerts = alerts.into_iter().map(|(name, status)| {
        Line::from(Span::styled(
            format!("!{name} {}", status.word),
            status.level.style(&view.theme),
        ))
    });
    let mut line = [Line::from(Span::styled(format!(" {counts}{more}"), view.theme.accent))];
    flow(&mut line, alerts, width);
    let [line] = line;
    line
}

/// The name and status of an entry, if the entry needs attention.
fn alert(view: &View<'_>, entry: &Entry<'_>) -> Option<(String, Status)> {
    match *entry {
        Entry::Host(HostView { snapshot, .. }) => is_down(snapshot)
            .then(|| (snapshot.host.name.to_string(), Status::warning("unreachable"))),
        Entry::Partition(..) => None,
        Entry::Gpu(gpu_ref) => {
            let status = Some(Status::of(gpu_ref)).filter(Status::needs_attention);
            let full = is_nearly_full(gpu_ref.gpu).then(|| Status::warning("full"));
            Some((view.state.number_of(gpu_ref), status.or(full)?))
        }
    }
}

fn heading(view: &View<'_>, HostView { snapshot, .. }: &HostView) -> Line<'static> {
    let theme = view.theme;
    let about = match &snapshot.host.unreachable {
        Some(why) if why.reason == Reason::WarmingUp => {
            Span::styled(why.detail.to_string(), theme.muted)
        }
        Some(why) => Span::styled(why.detail.to_string(), theme.warning),
        None if snapshot.gpus.is_empty() => Span::styled(
            format!("no GPU. {}", join(snapshot.backend_problems(), ". ")),
            theme.warning,
        ),
        None => {
            let facts = snapshot.host.load(view.units).chain(snapshot.versions());
            Span::styled(join(facts, "  "), theme.muted)
        }
    };
    Line::from_iter([Span::styled(format!(" {}  ", snapshot.host.name), theme.accent), about])
}
