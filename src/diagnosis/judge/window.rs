//! One GPU's last seconds, as every rule sees them, and the phrases that several rules quote.

use super::purpose::Subject;
use super::quiet::Quiet;
use super::sample::{Pipe, Sample, mean, recent};
use crate::snapshot::text::join;
use crate::snapshot::units::plain;
use crate::snapshot::{Gpu, Throttle, Unit, VerdictKind};

pub const IDLE_PERCENT: f64 = 5.0;
pub const LOADED_PERCENT: f64 = 50.0;
/// From this share of its power limit on, a busy card works flat out. Consumer cards do so at 60%,
/// and cards that wait for each other draw a third.
pub const FLAT_OUT_POWER_PERCENT: f64 = 55.0;
/// Below this load, a GPU waits for so long that nothing on it can be the limit.
pub const MOSTLY_BUSY_PERCENT: f64 = 65.0;
/// Below these shares of the busy time, the SMs are nearly empty while kernels run, and the memory
/// is hardly used.
const FILLED_SM_SHARE: f64 = 0.2;
const USED_MEMORY_SHARE: f64 = 0.1;
/// The factor that eases the thresholds of the previous verdict, so that a verdict does not flicker
/// at its threshold.
const MARGIN: f64 = 0.9;
const THROTTLED_PERCENT: f64 = 50.0;
/// Below this share of its power limit, a card is not held back by that limit, whatever flag it
/// raises.
const NEAR_POWER_LIMIT_PERCENT: f64 = 70.0;
const AT_POWER_LIMIT_PERCENT: f64 = 90.0;
/// If the load, the memory load or the power varies by more percentage points than these within the
/// window, a job is starting or stopping.
const STEADY_WORK_RANGE: f64 = 60.0;
const STEADY_MEMORY_RANGE: f64 = 30.0;
const STEADY_POWER_RANGE: f64 = 30.0;

pub struct GpuWindow<'a> {
    pub gpu: &'a Gpu,
    pub subject: Subject,
    /// The samples of the long window.
    pub samples: &'a [Sample],
    /// The samples of the short window, without the driver's past. That has no power or clock, and
    /// the rules compare figures of one time.
    pub recent: &'a [Sample],
    /// `busy` and `work` are the means over `recent`.
    pub busy: f64,
    pub work: f64,
    pub now: f64,
    /// Since when the GPU has had a compute job and no work.
    pub quiet: Option<Quiet>,
    pub peak_bandwidth: Option<f64>,
    pub previous_verdict: Option<VerdictKind>,
    /// How long the previous verdict has stood.
    pub verdict_seconds: f64,
}

impl GpuWindow<'_> {
    /// The factor by which the thresholds of a verdict are eased.
    pub fn margin(&self, kind: VerdictKind) -> f64 {
        if self.previous_verdict == Some(kind) { MARGIN } else { 1.0 }
    }

    pub fn reaches(&self, kind: VerdictKind, value: f64, threshold: f64) -> bool {
        value >= threshold * self.margin(kind)
    }

    pub fn is_under(&self, kind: VerdictKind, value: f64, threshold: f64) -> bool {
        value < threshold / self.margin(kind)
    }

    pub fn mean(&self, value: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
        mean(self.recent, value)
    }

    /// Whether the window shows one state, so that its means are not a blend of two.
    pub fn is_steady(&self) -> bool {
        let lately = recent(self.samples);
        let memory = usual_range(lately.iter().filter_map(|sample| sample.memory_load));
        let watts = usual_range(lately.iter().filter_map(|sample| sample.watts));
        self.has_steady_work()
            && memory <= STEADY_MEMORY_RANGE
            && self.power().is_none_or(|(_, limit)| watts / limit * 100.0 <= STEADY_POWER_RANGE)
    }

    pub fn has_steady_work(&self) -> bool {
        let lately = recent(self.samples);
        let steps = usual_range(lately.iter().flat_map(|sample| &sample.steps).copied());
        steps.max(range(lately.iter().map(|sample| sample.work))) <= STEADY_WORK_RANGE
    }

    /// Whether the window is steady enough for a verdict. The previous verdict needs no such proof.
    pub fn is_steady_for(&self, kind: VerdictKind) -> bool {
        self.previous_verdict == Some(kind) || self.is_steady()
    }

    /// How far back the samples reach.
    pub fn watched_seconds(&self) -> f64 {
        self.samples.first().map_or(0.0, |oldest| self.now - oldest.time)
    }

    /// Whether a video or copy engine does much of the GPU's work. A transcode has a compute
    /// context, but little use for the cores.
    pub fn has_side_work(&self) -> bool {
        self.gpu.side_work_percent() >= (self.busy / 2.0).max(IDLE_PERCENT)
    }

    /// Whether an underused GPU lacks work within its kernels. If not, it waits between the job's
    /// steps, and a larger batch would lengthen those waits too.
    pub fn has_small_kernels(&self) -> bool {
        let is_under = |value: Option<f64>, share: f64| value.map(|it| it < self.busy * share);
        let is_nearly_empty = is_under(self.mean(|sample| sample.sm), FILLED_SM_SHARE)
            .or_else(|| is_under(self.memory_percent(), USED_MEMORY_SHARE));
        self.work >= MOSTLY_BUSY_PERCENT || is_nearly_empty == Some(true)
    }

    pub fn is_throttled(&self, kind: VerdictKind, causes: &[Throttle]) -> bool {
        let share = self.mean(|sample| {
            let throttled = sample.throttle.iter().any(|cause| causes.contains(cause));
            Some(if throttled { 100.0 } else { 0.0 })
        });
        // The previous verdict needs only half the share, as a card at its limit raises and clears
        // the flag from one sample to the next.
        let ease = if self.previous_verdict == Some(kind) { 0.5 } else { 1.0 };
        share.is_some_and(|share| share >= THROTTLED_PERCENT * ease)
    }

    pub fn is_power_capped(&self) -> bool {
        let kind = VerdictKind::PowerCapped;
        let near_limit = |share| self.reaches(kind, share, NEAR_POWER_LIMIT_PERCENT);
        self.is_throttled(kind, &[Throttle::Power, Throttle::Current])
            && self.power_percent().is_none_or(near_limit)
    }

    /// Whether the card is at its power limit, even if it raises no flag.
    pub fn draws_its_limit(&self) -> bool {
        let reaches = |share| self.reaches(VerdictKind::PowerCapped, share, AT_POWER_LIMIT_PERCENT);
        self.power_percent().is_some_and(reaches)
    }

    /// Returns the mean power draw and the power limit, in watts.
    fn power(&self) -> Option<(f64, f64)> {
        let limit = self.gpu.power_limit_watts.get().filter(|&limit| limit > 0.0)?;
        Some((self.mean(|sample| sample.watts)?, limit))
    }

    pub fn power_percent(&self) -> Option<f64> {
        self.power().map(|(watts, limit)| watts / limit * 100.0)
    }

    pub fn power_text(&self) -> Option<String> {
        let figures = self.power().map(|(watts, limit)| format!("{watts:.0} of {limit:.0} W"));
        match figures {
            Some(figures) if self.is_power_capped() => {
                Some(format!("at its power limit, {figures}"))
            }
            None if self.is_power_capped() => Some("at its power limit".into()),
            figures => figures,
        }
    }

    /// The mean clock, as a share of the highest.
    pub fn clock_percent(&self) -> Option<f64> {
        let highest = self.gpu.max_clock_mhz.get().filter(|&mhz| mhz > 0)?;
        Some(self.mean(|sample| sample.clock_mhz)? / highest as f64 * 100.0)
    }

    pub fn clock_text(&self) -> Option<String> {
        let (now, max) = self.gpu.clock_mhz.get().zip(self.gpu.max_clock_mhz.get())?;
        Some(format!("{now} of {max} MHz"))
    }

    pub fn busy_text(&self) -> Option<String> {
        self.paced_text().or_else(|| Some(format!("{:.0}% busy", self.busy)))
    }

    pub fn work_text(&self) -> String {
        self.paced_text().unwrap_or_else(|| format!("{:.0}% busy", self.work))
    }

    fn paced_text(&self) -> Option<String> {
        let highest = self.gpu.pace().and(self.gpu.max_clock_mhz.get())?;
        // The mean clock over the time in which the GPU was busy.
        let mhz = self.mean(|sample| Some(sample.clock_mhz? * sample.busy))? / self.busy.max(0.1);
        let (work, busy) = (self.work, self.busy);
        Some(format!("{work:.0}% used: on {busy:.0}% of the time, at {mhz:.0} of {highest} MHz"))
    }

    pub fn sm_text(&self) -> Option<String> {
        self.mean(|sample| sample.sm).map(|percent| format!("SMs {percent:.0}% active"))
    }

    /// Returns DRAM traffic as a share of its peak where that is counted, or else the memory's
    /// load.
    pub fn memory_percent(&self) -> Option<f64> {
        self.mean(|sample| sample.dram.or(sample.memory_load))
    }

    pub fn memory_text(&self) -> Option<String> {
        let Some(percent) = self.mean(|sample| sample.dram) else {
            let load = self.mean(|sample| sample.memory_load)?;
            return Some(format!("memory bus {load:.0}% busy"));
        };
        let peak =
            self.peak_bandwidth.map_or("peak".into(), |peak| plain(Unit::BytesPerSecond, peak));
        Some(format!("DRAM at {percent:.0}% of {peak}"))
    }

    /// The mean activity of each kind of arithmetic unit that is counted.
    pub fn pipes(&self) -> impl Iterator<Item = (Pipe, f64)> {
        let activity = |pipe| Some((pipe, self.mean(|sample| sample.pipe(pipe))?));
        Pipe::ALL.into_iter().filter_map(activity)
    }

    pub fn busiest_pipe_text(&self) -> Option<String> {
        self.pipes().reduce(|a, b| if b.1 > a.1 { b } else { a }).map(pipe_text)
    }
}

fn range(values: impl Iterator<Item = f64> + Clone) -> f64 {
    values.clone().reduce(f64::max).unwrap_or(0.0) - values.reduce(f64::min).unwrap_or(0.0)
}

/// Returns the range without the highest and the lowest tenth of the values. A healthy job dips for
/// a moment between its steps, and a card's power and memory load have spikes.
fn usual_range(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let extremes = values.len() / 10;
    range(values[extremes..values.len() - extremes].iter().copied())
}

pub fn pipe_text((pipe, percent): (Pipe, f64)) -> String {
    format!("{} at {percent:.0}%", pipe.name())
}

/// Joins the clauses that are known into one line.
pub fn clauses(parts: impl IntoIterator<Item = Option<String>>) -> String {
    join(parts.into_iter().flatten(), ", ")
}
