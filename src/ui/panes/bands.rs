//! Charts one above the other on one time axis. Each has its name and its scale at the left.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::presentation::text::wrap;
use crate::snapshot::Unit;
use crate::ui::plot::{Plot, Plotted};
use crate::ui::scale::Scale;
use crate::ui::text::{compact, labelled, width_of};
use crate::ui::view::{FRAME, View, border_below};
use crate::ui::widgets::{AreaChart, TimeAxis};

/// How many rows the first band takes before another gets any.
pub const FIRST_ROWS: u16 = 3;
/// A band needs a row for each end of its scale.
pub const LEAST_ROWS: u16 = 2;
/// From this height on, a band's scale has a label in its middle too.
const TALL: u16 = 5;
/// The width from which a band gives more room to its name.
const WIDE: u16 = 60;

#[derive(Clone)]
pub struct Band<'a> {
    label: String,
    plot: Plot<'a>,
    /// A higher plot that stands behind this one in a lighter shade.
    behind: Option<(Names, Plot<'a>)>,
}

/// What the higher and the lower of two plots are called in the legend.
type Names = [&'static str; 2];

impl<'a> Band<'a> {
    pub fn new(label: &str, plot: Plot<'a>) -> Self {
        Self { label: label.replace('_', " "), plot, behind: None }
    }

    pub fn before(self, higher: Plot<'a>, names: Names) -> Self {
        Self { behind: (!higher.series.is_empty()).then_some((names, higher)), ..self }
    }

    pub fn draw(&self, view: &mut View<'_>, place: Rect) {
        let [margin, chart] = split(place);
        let plotted = match self.behind {
            Some((_, higher)) => self.plot.over(chart.width).before(&higher.over(chart.width)),
            None => self.plot.chart(chart.width),
        };
        view.render(&plotted, chart);
        let (theme, axis) = (view.theme, Style::new().fg(self.plot.fill.solid));
        let figures = self.scale_figures(view, plotted.scale, place.height);
        let widest = figures.iter().flatten().map(|it| width_of(&**it)).max().unwrap_or(0);
        let names = wrap(&self.label, margin.width.saturating_sub(widest + 2)).into_iter();
        let mut names = names.map(|part| Line::styled(part, theme.strong)).chain(self.legend(view));
        let statistics = (place.height > LEAST_ROWS && self.behind.is_none())
            .then(|| self.statistics(view, &plotted));
        let mut statistics = statistics.into_iter().flatten().peekable();
        for (row, figure) in margin.rows().zip(figures) {
            let mark = Span::styled(if figure.is_some() { "┤" } else { "│" }, axis);
            let scale =
                Line::from_iter([Span::styled(figure.unwrap_or_default(), theme.muted), mark]);
            let room = row.width.saturating_sub(width_of(&scale) + 1);
            let text = names.next().or_else(|| statistics.next_if(|it| width_of(it) < room));
            view.line(text.unwrap_or_default(), Rect { width: room, ..row });
            view.line(scale.right_aligned(), row);
        }
    }

    /// The figure on each row of the scale, from the top.
    fn scale_figures(&self, view: &View<'_>, scale: Scale, height: u16) -> Vec<Option<String>> {
        let text = |value: f64| match self.plot.unit {
            unit if value == 0.0 && unit != Unit::Celsius => "0".into(),
            unit => compact(unit, value, view.units),
        };
        let [top, middle, bottom] =
            [scale.top, scale.top.midpoint(scale.bottom), scale.bottom].map(text);
        let has_middle = height >= TALL && middle != top && middle != bottom;
        let figure = |row| match row {
            0 => Some(top.clone()),
            _ if row + 1 == height => Some(bottom.clone()),
            _ => (has_middle && row == height / 2).then(|| middle.clone()),
        };
        (0..height).map(figure).collect()
    }

    /// The names of two plots, or the unit where the scale's figures lack it.
    fn legend(&self, view: &View<'_>) -> Vec<Line<'static>> {
        let name = |text: &'static str| Span::styled(text, view.theme.muted);
        match (self.behind, self.plot.unit) {
            (Some((names, _)), _) => {
                let swatches = AreaChart::swatches(self.plot.fill).into_iter().zip(names);
                swatches
                    .map(|(swatch, text)| Line::from_iter([swatch, " ".into(), name(text)]))
                    .collect()
            }
            (_, Unit::Mhz) => vec![name("MHz").into()],
            (_, Unit::Rpm) => vec![name("rpm").into()],
            (_, Unit::BytesPerSecond) => vec![name("B/s").into()],
            _ => Vec::new(),
        }
    }

    /// The mean, peak and minimum of what the chart shows, unless the value was steady.
    fn statistics(&self, view: &View<'_>, plotted: &Plotted) -> Vec<Line<'static>> {
        let Some(all) = plotted.summary() else { return Vec::new() };
        let texts =
            [all.mean, all.max, all.min].map(|it| compact(self.plot.unit, it.into(), view.units));
        let count = if texts[1] == texts[2] { 0 } else { 3 };
        let named = ["avg", "max", "min"].into_iter().zip(texts).take(count);
        named.map(|(name, text)| labelled(name, view.theme.muted, text.into())).collect()
    }

    /// Writes the times over `line`, which lies below the bands.
    pub fn draw_time_axis(&self, view: &mut View<'_>, line: Rect) {
        // Without the reset, the labels would inherit the style of the border that they lie on.
        let style = Style::reset().patch(view.theme.muted);
        view.render(TimeAxis { seconds: self.plot.window.seconds, style }, split(line)[1]);
    }
}

/// Divides a band's place into the margin for its name and scale, and the chart.
pub fn split(place: Rect) -> [Rect; 2] {
    let margin = if place.width < WIDE { 15 } else { 17 };
    place.layout(&Layout::horizontal([Length(margin), Fill(1)]))
}

/// The places of as many of `count` bands as fit. The first band gets `first_shares` of the room
/// for each share that another gets, and blank rows part the bands if they are tall.
pub fn places(area: Rect, count: usize, first_shares: u16) -> Vec<Rect> {
    let fitting = area.height.saturating_sub(FIRST_ROWS) / LEAST_ROWS;
    let others = fitting.min(count.saturating_sub(1).try_into().unwrap_or(u16::MAX));
    let gap = u16::from(area.height >= (others + first_shares) * FIRST_ROWS + others);
    let each = ((area.height - gap * others) / (others + first_shares)).max(LEAST_ROWS);
    let heights = [Fill(1)].into_iter().chain(vec![Length(each); others.into()]);
    area.layout_vec(&Layout::vertical(heights).spacing(gap))
}

/// Fills `area` with frames side by side, each around a stack of equal bands.
pub fn draw_framed(view: &mut View<'_>, area: Rect, title: &str, bands: &[Band<'_>]) {
    const GOOD_ROWS: u16 = 8;
    let good_count = usize::from(area.height.saturating_sub(FRAME.height) / GOOD_ROWS).max(1);
    let frames = bands.len().div_ceil(good_count).min((area.width / (WIDE + FRAME.width)).into());
    let stacks = bands.chunks(bands.len().div_ceil(frames.max(1)).max(1));
    let columns = area.layout_vec(&Layout::horizontal(vec![Fill(1); stacks.len()]));
    let mut title =
        (!title.is_empty()).then(|| Line::styled(format!(" {title} "), view.theme.accent));
    for (stack, column) in stacks.zip(columns) {
        let inside = view.frame(column, view.theme.border, title.take());
        for (band, place) in stack.iter().zip(places(inside, stack.len(), 1)) {
            band.draw(view, place);
        }
        stack.iter().take(1).for_each(|band| band.draw_time_axis(view, border_below(inside)));
    }
}
