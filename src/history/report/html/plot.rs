//! Turns the GPUs' timelines into charts, strips of verdicts and marks of events, on one time axis.
//!
//! A path is in SVG's notation, in a box that is [`WIDTH`] wide and [`HEIGHT`] high.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use strum::IntoEnumIterator;

use super::axis::{self, Tick};
use super::tables::{place_of, shared_events};
use crate::history::report::GpuReport;
use crate::history::report::chart::{MAX_POINTS, Point};
use crate::history::report::text::Summary;
use crate::history::report::timeline::{slot_of, slot_seconds};
use crate::history::tally::events::Kind;
use crate::presentation::text::cut;
use crate::snapshot::moment::Moment;
use crate::snapshot::units::{GIB, MIB, Units};
use crate::snapshot::{Text, Unit, VerdictKind};

const WIDTH: f64 = 2000.0;
const HEIGHT: f64 = 200.0;
/// With more GPUs than this, a strip is a host, and with more hosts, there is one strip.
const MAX_STRIPS: usize = 16;
const MAX_MARKS: usize = 80;
/// The charts, in the order of [`Point::readings`].
const METRICS: [(&str, Unit); 4] = [
    ("busy", Unit::Percent),
    ("memory", Unit::Bytes),
    ("power", Unit::Watts),
    ("temperature", Unit::Celsius),
];

/// The GPUs of one report. A comparison has two runs, which start together.
pub struct Run<'a> {
    pub name: Text,
    pub summary: &'a Summary<'a>,
    pub gpus: Vec<&'a GpuReport>,
}

pub struct Plot {
    pub ticks: Vec<Tick>,
    /// The names of the runs, if there are two.
    pub runs: Vec<Text>,
    pub charts: Vec<Chart>,
    pub strips: Vec<Strip>,
    /// The marks of each run's events, under the row's label.
    pub marks: Vec<(String, Vec<Mark>)>,
    /// Whether a line is a mean over several GPUs.
    pub has_several_gpus: bool,
}

pub struct Chart {
    pub name: &'static str,
    /// The values at the top and at the bottom.
    pub scale: [String; 2],
    /// For each run, the path of the mean over its GPUs, and of the band between the extremes.
    pub traces: Vec<(String, String)>,
}

pub struct Strip {
    pub label: String,
    pub paths: BTreeMap<VerdictKind, String>,
}

pub struct Mark {
    pub percent: f64,
    pub width_percent: f64,
    pub class: &'static str,
    pub title: String,
}

/// The GPUs' points of one run, in slots of one width.
struct Grid {
    /// The points of each GPU, in the run's order.
    gpus: Vec<Vec<(i64, Point)>>,
    level: u32,
    start: Moment,
    /// The seconds that the whole axis has.
    length: f64,
}

impl Plot {
    /// Returns `None` if the runs cover no time.
    pub fn of(runs: &[Run<'_>]) -> Option<Self> {
        let times = |run: &Run<'_>| run.summary.report.start.zip(run.summary.report.end);
        let lengths = runs.iter().filter_map(times).map(|(start, end)| end.seconds_since(start));
        let length = lengths.reduce(f64::max).filter(|&length| length > 0.0)?;
        let grids: Vec<Grid> =
            runs.iter().map(|run| Grid::of(run, length)).collect::<Option<_>>()?;
        let (first, both) = (runs.first()?.summary, || runs.iter().zip(&grids));
        Some(Self {
            ticks: match &grids[..] {
                [only] => axis::of_clock(only.start.0, length, &first.zone),
                _ => axis::of_elapsed_time(length),
            },
            runs: runs.iter().map(|run| run.name.clone()).filter(|_| runs.len() > 1).collect(),
            charts: (0..METRICS.len())
                .filter_map(|it| Chart::of(it, &grids, first.units))
                .collect(),
            strips: both().flat_map(|(run, grid)| strips(run, grid)).collect(),
            marks: both().filter_map(|(run, grid)| marks(run, grid)).collect(),
            has_several_gpus: runs.iter().any(|run| run.gpus.len() > 1),
        })
    }

    /// Returns the verdicts that the strips show.
    pub fn kinds(&self) -> BTreeSet<VerdictKind> {
        self.strips.iter().flat_map(|strip| strip.paths.keys().copied()).collect()
    }

    /// Returns the class and the meaning of each kind of mark that is shown.
    pub fn kinds_of_mark(&self) -> Vec<(&'static str, &'static str)> {
        let meanings = [
            ("start", "job started"),
            ("end", "job ended"),
            ("throttle", "throttled"),
            ("grave", "fault, or a job that ended short of memory"),
        ];
        let marks = || self.marks.iter().flat_map(|(_, marks)| marks);
        meanings.into_iter().filter(|(class, _)| marks().any(|mark| mark.class == *class)).collect()
    }
}

impl Grid {
    fn of(run: &Run<'_>, length: f64) -> Option<Self> {
        let charts =
            Vec::from_iter(run.gpus.iter().map(|gpu| gpu.chart.clone().unwrap_or_default()));
        // A slot is wide enough that only a gap leaves it without a sample.
        let steps = charts.iter().map(|chart| chart.longest_step_seconds);
        let narrowest = steps.fold(length / MAX_POINTS as f64, f64::max);
        let finest = charts.iter().map(|chart| chart.timeline.level).max()?;
        let level = (finest..u64::BITS - 1).find(|&level| slot_seconds(level) >= narrowest)?;
        let gpus = charts.into_iter().map(|mut chart| {
            chart.timeline.widen_to(level);
            chart.timeline.points
        });
        Some(Self { gpus: gpus.collect(), level, start: run.summary.report.start?, length })
    }

    fn percent_at(&self, time: Moment) -> f64 {
        time.seconds_since(self.start) / self.length * 100.0
    }

    /// Returns where on the axis a slot begins, or with a `fraction`, a place within the slot.
    fn x(&self, slot: i64, fraction: f64) -> f64 {
        let (width, first) = (slot_seconds(self.level), slot_of(self.start, self.level));
        let lead = self.start.0.as_millisecond() as f64 / 1e3 - first as f64 * width;
        let seconds = ((slot - first) as f64 + fraction) * width - lead;
        (seconds / self.length).clamp(0.0, 1.0) * WIDTH
    }

    /// Returns each slot with the lowest sample of any GPU, the mean of all, and the highest.
    fn course(&self, metric: usize) -> Vec<(i64, [f64; 3])> {
        let mut slots = BTreeMap::<i64, Point>::new();
        self.gpus
            .iter()
            .flatten()
            .for_each(|&(slot, point)| *slots.entry(slot).or_default() += point);
        let values = |(slot, point): (i64, Point)| {
            let band = point.readings[metric].filter(|it| (it.highest - it.lowest).is_finite())?;
            Some((slot, [band.lowest.into(), band.mean.get()?, band.highest.into()]))
        };
        slots.into_iter().filter_map(values).collect()
    }
}

impl Chart {
    fn of(metric: usize, grids: &[Grid], units: Units) -> Option<Self> {
        let ((name, unit), courses) =
            (METRICS[metric], Vec::from_iter(grids.iter().map(|it| it.course(metric))));
        let values = || courses.iter().flatten().flat_map(|(_, values)| *values);
        let [bottom, top] = scale(unit, values().reduce(f64::min)?, values().reduce(f64::max)?);
        let y = |value: f64| (top - value) / (top - bottom) * HEIGHT;
        let trace = |(grid, course): (&Grid, &Vec<(i64, [f64; 3])>)| {
            let (mut line, mut band) = (String::new(), String::new());
            for run in course.chunk_by(|a, b| a.0 + 1 == b.0) {
                // Each point is in the middle of its slot, and the ends reach to the slots' edges.
                let [first, last] = [run.first(), run.last()];
                let middles = run.iter().map(|it| (it, 0.5));
                let all = first
                    .map(|it| (it, 0.0))
                    .into_iter()
                    .chain(middles)
                    .chain(last.map(|it| (it, 1.0)));
                let points = |which: usize| {
                    all.clone()
                        .map(move |((slot, values), at)| (grid.x(*slot, at), y(values[which])))
                };
                draw(&mut line, points(1));
                draw(&mut band, points(2).chain(points(0).rev()));
            }
            (line, band)
        };
        let traces = grids.iter().zip(&courses).map(trace).collect();
        Some(Self { name, scale: [top, bottom].map(|value| units.format(unit, value)), traces })
    }
}

fn draw(path: &mut String, points: impl Iterator<Item = (f64, f64)>) {
    for (place, (x, y)) in points.enumerate() {
        let _ = write!(path, "{}{x:.0} {y:.0}", if place == 0 { 'M' } else { ' ' });
    }
}

/// Returns round values for the bottom and the top of a chart.
fn scale(unit: Unit, lowest: f64, highest: f64) -> [f64; 2] {
    let round_up = |value: f64| {
        let step = 10f64.powf(value.max(1.0).log10().floor()) / 2.0;
        (value.max(1.0) / step).ceil() * step
    };
    match unit {
        Unit::Percent => [0.0, highest.max(100.0)],
        Unit::Celsius => [(lowest / 10.0).floor() * 10.0, (highest / 10.0).floor() * 10.0 + 10.0],
        Unit::Bytes => {
            let size = if highest < GIB as f64 / 2.0 { MIB } else { GIB } as f64;
            [0.0, round_up(highest / size) * size]
        }
        _ => [0.0, round_up(highest)],
    }
}

fn strips(run: &Run<'_>, grid: &Grid) -> Vec<Strip> {
    let is_one_host = run.gpus.windows(2).all(|pair| pair[0].host == pair[1].host);
    let of_gpu =
        |gpu: &GpuReport| if is_one_host { format!("GPU {}", gpu.index) } else { place_of(gpu) };
    let labels: [&dyn Fn(&GpuReport) -> String; 3] =
        [&of_gpu, &|gpu| cut(&gpu.host.name, 60).into(), &|_| "all GPUs".into()];
    let rows_by = |label: &dyn Fn(&GpuReport) -> String| {
        let mut rows = Vec::<(String, BTreeMap<i64, Point>)>::new();
        for (gpu, points) in run.gpus.iter().zip(&grid.gpus) {
            let label = format!("{} {}", run.name, label(gpu));
            let place = rows.iter().position(|(known, _)| *known == label).unwrap_or(rows.len());
            if place == rows.len() {
                (rows.len() < MAX_STRIPS).then(|| rows.push((label, BTreeMap::new())))?;
            }
            points
                .iter()
                .for_each(|&(slot, point)| *rows[place].1.entry(slot).or_default() += point);
        }
        Some(rows)
    };
    let strip = |(label, points): (String, BTreeMap<i64, Point>)| {
        let kinds =
            Vec::from_iter(points.iter().filter_map(|(&slot, it)| Some((slot, main_verdict(it)?))));
        let mut paths = BTreeMap::<_, String>::new();
        for spell in kinds.chunk_by(|a, b| (a.0 + 1, a.1) == *b) {
            let (slot, kind) = spell[0];
            let [from, to] = [0, spell.len()].map(|slots| grid.x(slot, slots as f64));
            let _ = write!(paths.entry(kind).or_default(), "M{from:.0} 1H{to:.0}");
        }
        (!paths.is_empty()).then_some(Strip { label, paths })
    };
    labels.into_iter().find_map(rows_by).into_iter().flatten().filter_map(strip).collect()
}

/// Returns the verdict that had the most time, unless a grave one had a tenth of the time.
fn main_verdict(point: &Point) -> Option<VerdictKind> {
    use VerdictKind::*;
    let all: f32 = point.verdicts.iter().sum();
    let rank = |&(kind, seconds): &(VerdictKind, f32)| {
        (
            matches!(kind, Fault | Stalled | Thermal | Spilling) && seconds >= all / 10.0,
            (seconds * 1e3) as u64,
        )
    };
    Some(VerdictKind::iter().zip(point.verdicts).max_by_key(rank).filter(|_| all > 0.0)?.0)
}

fn marks(run: &Run<'_>, grid: &Grid) -> Option<(String, Vec<Mark>)> {
    let (summary, mut events) = (run.summary, shared_events(&run.gpus));
    // Some of the jobs' starts and ends would look like a time in which more happened.
    if events.len() > MAX_MARKS {
        events.retain(|it| !it.event.kind.is_of_a_job() || it.event.has_a_telling_end());
    }
    events.truncate(MAX_MARKS);
    let marks = Vec::from_iter(events.iter().rev().map(|shared| {
        let (event, place) = (shared.event, &shared.place);
        let (period, detail) = (summary.period(event.start, event.end), summary.detail(event));
        Mark {
            percent: grid.percent_at(event.start),
            width_percent: grid.percent_at(event.end) - grid.percent_at(event.start),
            class: match event.kind {
                _ if event.has_a_telling_end() => "grave",
                Kind::JobStarted => "start",
                Kind::JobEnded => "end",
                Kind::Throttle => "throttle",
                Kind::Stale | Kind::Fault | Kind::Lost => "grave",
            },
            title: format!("{period}, {place}, {}: {detail:.160}", event.kind),
        }
    }));
    (!marks.is_empty()).then(|| (format!("{} events", run.name), marks))
}
