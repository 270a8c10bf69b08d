//! A page of labelled values that flows into columns and scrolls. Charts fill the room that it
//! leaves.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::bands::{Band, LEAST_ROWS, draw_framed};
use crate::presentation::text::wrap;
use crate::ui::plot::Plot;
use crate::ui::text::{fit, width_of};
use crate::ui::theme::Theme;
use crate::ui::view::{FRAME, View};

const MIN_COLUMN: u16 = 56;
const MARGIN: Margin = Margin::new(1, 0);
const GAP: u16 = 3;
const FIGURE_WIDTH: u16 = 11;

#[derive(Default)]
struct Entry<'a> {
    line: Line<'static>,
    is_heading: bool,
    /// The plot that is drawn as a sparkline after the value.
    history: Option<Plot<'a>>,
}

pub struct Sheet<'a> {
    theme: Theme,
    area: Rect,
    columns: u16,
    label_width: u16,
    entries: Vec<Entry<'a>>,
    /// The charts that fill the room below the text.
    pub bands: Vec<Band<'a>>,
    pub bands_title: &'static str,
}

impl<'a> Sheet<'a> {
    pub fn new(view: &View<'_>, area: Rect, label_width: u16, most_columns: u16) -> Self {
        let area = area.inner(MARGIN);
        let columns = ((area.width + GAP) / (MIN_COLUMN + GAP)).clamp(1, most_columns);
        let label_width = label_width.min(area.width / 2);
        Self {
            theme: view.theme,
            area,
            columns,
            label_width,
            entries: Vec::new(),
            bands: Vec::new(),
            bands_title: "",
        }
    }

    pub fn width(&self) -> u16 {
        (self.area.width + GAP) / self.columns - GAP
    }

    pub fn line(&mut self, line: impl Into<Line<'static>>) {
        self.entries.push(Entry { line: fit(line.into(), self.width()), ..Entry::default() });
    }

    pub fn heading(&mut self, title: &str) {
        self.entries.extend((!self.entries.is_empty()).then(Entry::default));
        let rule =
            "─".repeat(self.width().saturating_sub(width_of(title).saturating_add(1)).into());
        let title = Span::styled(format!("{title} "), self.theme.accent);
        let line = Line::from_iter([title, Span::styled(rule, self.theme.border)]);
        self.entries.push(Entry { line, is_heading: true, history: None });
    }

    /// Adds a label and its value. A long value wraps, and a long label gets a line of its own.
    pub fn pair(&mut self, mut label: &str, value: &str) {
        if width_of(label) >= self.label_width {
            self.text(std::mem::take(&mut label), self.theme.muted);
        }
        for part in wrap(value, self.width().saturating_sub(self.label_width)) {
            self.line(self.labelled(std::mem::take(&mut label), part));
        }
    }

    /// Adds a label, its value and a sparkline. The history also gets a chart if there is room.
    pub fn with_history(&mut self, label: &str, value: String, history: Option<Plot<'a>>) {
        let known = history.filter(|plot| !plot.series.is_empty());
        self.bands.extend(known.map(|plot| Band::new(label, plot)));
        self.entries.push(Entry { line: self.labelled(label, value), is_heading: false, history });
    }

    fn labelled(&self, label: &str, value: String) -> Line<'static> {
        let label = Span::styled(label.to_owned(), self.theme.muted);
        let mut line = fit(label.into(), self.label_width.saturating_sub(1));
        line.push_span(" ".repeat(self.label_width.saturating_sub(width_of(&line)).into()));
        line + Span::raw(value)
    }

    pub fn text(&mut self, text: &str, style: Style) {
        for line in wrap(text, self.width()) {
            self.line(Span::styled(line, style));
        }
    }

    /// Adds indented text that explains the line above it.
    pub fn note(&mut self, text: &str, style: Style) {
        for line in wrap(text, self.width().saturating_sub(2)) {
            self.line(Span::styled(format!("  {line}"), style));
        }
    }

    /// Finds the first entry of each column such that columns break only at headings, and none has
    /// more than `limit` entries. Returns `None` if the sheet has too few columns for that.
    fn starts_at_headings(&self, limit: usize) -> Option<Vec<usize>> {
        let is_heading = |&row: &usize| self.entries.get(row).is_some_and(|entry| entry.is_heading);
        let (mut starts, mut start) = (vec![0], 0);
        while self.entries.len() - start > limit {
            start = (start + 1..=start + limit + 1).rfind(is_heading)?;
            starts.push(start);
        }
        (starts.len() <= self.columns.into()).then_some(starts)
    }

    pub fn draw(self, view: &mut View<'_>) {
        let (height, columns) = (usize::from(self.area.height), usize::from(self.columns));
        let visible = view.drawn.sheet_scroll.visible(self.entries.len(), height * columns);
        view.drawn.page = height;
        let mut limits = self.entries.len().div_ceil(columns)..=height;
        let fitting = limits.find_map(|limit| Some((limit, self.starts_at_headings(limit)?)));
        let scrolled = || (height, (0..columns).map(|n| visible.start + n * height).collect());
        let (rows, starts) = fitting.unwrap_or_else(scrolled);
        let [_, below] = self.area.layout(&Layout::vertical([Length(rows as u16), Fill(1)]));
        if below.height >= FRAME.height + LEAST_ROWS {
            draw_framed(view, below.outer(MARGIN), self.bands_title, &self.bands);
        }
        let places = Layout::horizontal(vec![Length(self.width()); columns]).spacing(GAP);
        for (number, (place, &start)) in
            self.area.layout_vec(&places).into_iter().zip(&starts).enumerate()
        {
            let end = starts.get(number + 1).copied().unwrap_or(usize::MAX);
            let entries = || self.entries.iter().take(end).skip(start).take(rows);
            view.render(
                Paragraph::new(Vec::from_iter(entries().map(|entry| entry.line.clone()))),
                place,
            );
            let [_, right] = place
                .layout(&Layout::horizontal([Length(self.label_width + FIGURE_WIDTH), Fill(1)]));
            for (row, plot) in
                right.rows().zip(entries()).filter_map(|(row, entry)| Some((row, entry.history?)))
            {
                view.render(plot.over(row.width).sparkline(), row);
            }
        }
        draw_more(view, self.area, self.entries.len() - visible.end);
    }
}

/// Says, in the bottom right corner, how many lines lie below.
pub fn draw_more(view: &mut View<'_>, area: Rect, below: usize) {
    if let Some(last) = area.rows().next_back().filter(|_| below > 0) {
        let style = Style::reset().patch(view.theme.accent);
        view.line(Span::styled(format!(" ↓{below} more "), style).into_right_aligned_line(), last);
    }
}
