//! Shares the overview's room between GPUs and processes.
//!
//! With enough room, each GPU that is not quiet gets a card. With less, each gets a row in a table,
//! and below the table stands the selected GPU's card, or only its verdict.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use crate::ui::panes::bands::LEAST_ROWS;
use crate::ui::panes::card;
use crate::ui::status::headline_rows;
use crate::ui::view::FRAME;

/// The heights that the process table steps through. The tallest fits a header and eight rows.
const PROCESS_ROWS: [u16; 3] = [4, 6, 9];
/// Below a chart without a card, the process table grows by this many rows at a time.
const ROWS_PER_STEP: u16 = 3;
/// A chart looks best at about this many columns to a row.
const CHART_ASPECT: u16 = 6;
/// The selected GPU's card grows no taller than this while a long list of processes needs room.
const TALLEST_SELECTED_CARD: u16 = 24;
const SHORTEST_HOST: u16 = FRAME.height + LEAST_ROWS;

#[derive(Clone, Copy)]
pub struct Needs {
    /// How many GPUs would get a card.
    pub cards: usize,
    /// How many GPUs are free or asleep, and how many lines they share below the cards.
    pub quiet: usize,
    pub quiet_lines: usize,
    /// How many rows only a table can show: one for each partition, and for each of several hosts.
    pub other_rows: usize,
    /// How many rows the process table would fill, or `None` if there is to be no such table.
    pub processes: Option<usize>,
    pub charts: bool,
    /// Whether the host's CPU is to be charted.
    pub cpu: bool,
}

pub enum Plan {
    /// Rows of cards stand above the lines of the quiet GPUs. With several cards, the chart of the
    /// `host` has a place of its own, which is empty if there is no room.
    Cards { grid: Vec<Vec<Rect>>, host: Rect, quiet: Rect },
    /// The screen is too narrow for cards. Each GPU that is not quiet gets `rows_each` rows, and
    /// the selected GPU gets more for its verdict.
    Sidebar { area: Rect, rows_each: u16 },
    /// A table of all GPUs stands above the selected GPU's card.
    RowsAndCard { rows: Rect, card: Rect },
    /// A table of GPUs stands above the selected GPU's verdict, and its chart if rows are left
    /// over. If the table would scroll, the `quiet` GPUs leave it for lines below it.
    RowsAndHeadline { rows: Rect, quiet: Rect, headline: Rect, chart: Rect },
}

fn count(number: usize) -> u16 {
    number.try_into().unwrap_or(u16::MAX)
}

/// Returns the plan for the GPUs, and the area that is left for processes. `cut_commands` counts the
/// processes that need a second line. It is called only by the one plan that needs the count.
pub fn plan(body: Rect, needs: Needs, cut_commands: impl FnOnce() -> usize) -> (Plan, Rect) {
    // The process table grows in steps, so that the layout holds still as processes come and go.
    let fitting = |count: usize| PROCESS_ROWS.into_iter().find(|&rows| count < rows.into());
    let (least, wanted) = match needs.processes.map(fitting) {
        None => (0, 0),
        Some(Some(rows)) => (rows, rows),
        Some(None) => (PROCESS_ROWS[2], PROCESS_ROWS[2].max(body.height * 3 / 10)),
    };
    // In a short window, GPUs come first.
    let most = (body.height.saturating_sub(4) / 2).max(2);
    let [roomy, tight, tightest] = [wanted, least, least.min(PROCESS_ROWS[1])]
        .map(|rows| body.height.saturating_sub(rows.min(most)));
    let for_each_gpu = |room| match body.width < card::NARROWEST {
        _ if needs.other_rows > 0 => None,
        true => sidebar(body, room, needs),
        false => cards(body, room, needs),
    };
    let with_card = |room| rows_and_card(body, room, needs, least < wanted);
    let plan = for_each_gpu(roomy).or_else(|| for_each_gpu(tight));
    let plan = plan.or_else(|| [roomy, tight, tightest].into_iter().find_map(with_card));
    plan.unwrap_or_else(|| rows_and_headline(body, tight, needs, cut_commands()))
}

fn cards(body: Rect, room: u16, needs: Needs) -> Option<(Plan, Rect)> {
    let (gpus, quiet) = (count(needs.cards), count(needs.quiet_lines));
    let room = room.checked_sub(quiet)?;
    let (columns, height) = if gpus == 0 { (1, 0) } else { best_grid(body.width, room, needs)? };
    let (rows, has_host) = (gpus.div_ceil(columns), needs.cpu && gpus > 1);
    // The host's chart takes the grid's empty cells, or else a strip that tall cards can spare.
    let chart_rows = height.saturating_sub(card::height_without_charts(body.width / columns));
    let spare = rows * chart_rows.saturating_sub(2 * card::MIN_CHART) + room - rows * height;
    let strip = (room / 7).clamp(SHORTEST_HOST, 2 * SHORTEST_HOST).min(spare);
    let strip =
        if has_host && rows * columns == gpus && strip >= SHORTEST_HOST { strip } else { 0 };
    let height = height.min((room - strip) / rows.max(1));
    let heights = [Length(rows * height), Length(strip), Length(quiet), Fill(1)];
    let [grid, mut host, quiet, rest] = body.layout(&Layout::vertical(heights));
    let mut row_of_cards = |(row, band): (u16, Rect)| {
        let in_row = (gpus - row * columns).min(columns);
        let cells = if has_host { columns } else { in_row };
        let mut cells = band.layout_vec(&Layout::horizontal(vec![Fill(1); cells.into()]));
        host = cells.drain(usize::from(in_row)..).reduce(Rect::union).unwrap_or(host);
        cells
    };
    let bands = grid.layout_vec(&Layout::vertical(vec![Length(height); rows.into()]));
    let grid = (0..).zip(bands).map(&mut row_of_cards).collect();
    Some((Plan::Cards { grid, host, quiet }, rest))
}

/// Finds the number of columns and the height of a card that give the best charts.
fn best_grid(width: u16, room: u16, needs: Needs) -> Option<(u16, u16)> {
    let gpus = count(needs.cards);
    let grids = (1..=gpus.min(width / card::NARROWEST)).filter_map(|columns| {
        let (rows, width) = (gpus.div_ceil(columns), width / columns);
        let (height, bare) = (room / rows, card::height_without_charts(width));
        let chart_rows = height.checked_sub(bare)?;
        if !needs.charts {
            return Some((u16::MAX - rows * bare, columns, bare));
        }
        let is_full = rows * columns <= gpus + u16::from(needs.cpu);
        let score = width.min(chart_rows * CHART_ASPECT) * if is_full { 3 } else { 2 };
        (chart_rows >= card::MIN_CHART || gpus == 1).then_some((score, columns, height))
    });
    grids.max().map(|(_, columns, height)| (columns, height))
}

fn sidebar(body: Rect, room: u16, needs: Needs) -> Option<(Plan, Rect)> {
    let (gpus, quiet) = (count(needs.cards), count(needs.quiet));
    let headline = headline_rows(body.width);
    let rows_each = room.checked_sub(quiet)?.checked_sub(headline)? / gpus.max(1);
    let rows_each = if needs.charts { rows_each } else { rows_each.min(card::SIDEBAR_GAUGE_ROWS) };
    let heights = [Length(rows_each * gpus + quiet + headline), Fill(1)];
    let [area, rest] = body.layout(&Layout::vertical(heights));
    (rows_each >= 2).then_some((Plan::Sidebar { area, rows_each }, rest))
}

/// The height of the table of GPUs, including its header.
fn table_height(needs: Needs) -> u16 {
    count(1 + needs.cards + needs.quiet + needs.other_rows)
}

fn rows_and_card(
    body: Rect,
    room: u16,
    needs: Needs,
    many_processes: bool,
) -> Option<(Plan, Rect)> {
    let (table, bare) = (table_height(needs), card::height_without_charts(body.width));
    let least = bare + if needs.charts { card::MIN_CHART } else { 0 };
    let spare = room.checked_sub(table).filter(|&spare| spare >= least)?;
    let height = match (needs.charts, many_processes) {
        (false, _) => bare,
        (true, true) => spare.min(TALLEST_SELECTED_CARD),
        (true, false) => spare,
    };
    let [rows, card, rest] =
        body.layout(&Layout::vertical([Length(table), Length(height), Fill(1)]));
    (body.width >= card::NARROWEST).then_some((Plan::RowsAndCard { rows, card }, rest))
}

fn rows_and_headline(body: Rect, room: u16, needs: Needs, cut_commands: usize) -> (Plan, Rect) {
    // The table's header, two GPUs and the hint that there are more take room before the verdict.
    let headline = headline_rows(body.width).min(room.saturating_sub(table_height(needs).min(4)));
    let (whole, lines) = (table_height(needs), count(needs.quiet_lines));
    let gains = needs.other_rows == 0 && needs.quiet_lines < needs.quiet;
    let folds = gains && whole > room - headline && room - headline >= lines + 4;
    let (rows, quiet) = if folds { (count(1 + needs.cards), lines) } else { (whole, 0) };
    let table = rows.min(room - headline - quiet);
    let processes = needs.processes.map_or(0, |rows| count(1 + rows.max(1) + cut_commands));
    let processes = processes.checked_next_multiple_of(ROWS_PER_STEP).unwrap_or(u16::MAX);
    let spare = (body.height - table - quiet - headline).saturating_sub(processes);
    let chart = if needs.charts && spare >= LEAST_ROWS { spare } else { 0 };
    let heights = [Length(table), Length(quiet), Length(headline), Length(chart), Fill(1)];
    let [rows, quiet, headline, chart, rest] = body.layout(&Layout::vertical(heights));
    (Plan::RowsAndHeadline { rows, quiet, headline, chart }, rest)
}
