//! Rates how much attention a GPU needs, and words the headline that says why.

use ratatui::layout::Size;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::keys::WHY_KEY;
use super::state::GpuRef;
use super::text::{fit, width_of, wrap_within};
use super::theme::Theme;
use super::widgets::Fill;
use crate::presentation::phrases::state_text;
use crate::presentation::text::cut;
use crate::snapshot::text::join;
use crate::snapshot::units::Units;
use crate::snapshot::{Gpu, GpuState, Throttle, Verdict, VerdictKind};

/// The share at which memory counts as nearly full. Inference servers take 90% by design.
const NEARLY_FULL: f64 = 0.95;
const SOON_FULL_SECONDS: u64 = 3600;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Quiet,
    Working,
    Free,
    Warning,
    Alarm,
}

impl Level {
    pub fn of_verdict(kind: VerdictKind) -> Self {
        use VerdictKind::*;
        match kind {
            Fault | Thermal | Stalled => Self::Alarm,
            Holding | Starved | LinkBound | CommunicationBound | Underused | Spilling => {
                Self::Warning
            }
            PowerCapped | MemoryBound | ComputeBound | FrameCapped | Busy => Self::Working,
            Idle => Self::Quiet,
        }
    }

    pub fn style(self, theme: &Theme) -> Style {
        match self {
            Self::Quiet => theme.muted,
            Self::Working => theme.accent,
            Self::Free => theme.good,
            Self::Warning => theme.warning,
            Self::Alarm => theme.alarm,
        }
    }
}

pub struct Status {
    /// The verdict's word, with a mark if the GPU holds its job back.
    pub word: String,
    pub level: Level,
}

impl Status {
    pub fn of(GpuRef { gpu, .. }: GpuRef<'_>) -> Self {
        let verdict = gpu.verdict.value();
        let level = match (gpu.state, verdict) {
            (GpuState::Lost, _) => Level::Alarm,
            (GpuState::Stale | GpuState::Unavailable, _) => Level::Warning,
            _ if gpu.is_free() && gpu.is_claimed() => Level::Working,
            _ if gpu.is_free() => Level::Free,
            (_, Some(verdict)) => Level::of_verdict(verdict.kind),
            (_, None) => Level::Quiet,
        };
        let level = if gpu.lags() { level.max(Level::Warning) } else { level };
        Self { word: state_text(gpu).into(), level }
    }

    pub fn warning(word: &str) -> Self {
        Self { word: word.into(), level: Level::Warning }
    }

    pub fn needs_attention(&self) -> bool {
        self.level >= Level::Warning
    }

    pub fn badge(&self, theme: &Theme) -> Span<'static> {
        Span::styled(format!(" {} ", self.word), self.level.style(theme).reversed())
    }
}

pub fn is_nearly_full(gpu: &Gpu) -> bool {
    gpu.memory.used_fraction().is_some_and(|fraction| fraction >= NEARLY_FULL)
        || gpu.memory.full_in_seconds.is_some_and(|left| left <= SOON_FULL_SECONDS)
}

/// The fill of the memory's gauge, and the style and mark of its figure.
pub fn memory_look(gpu: &Gpu, theme: &Theme) -> (Fill, Style, &'static str) {
    match is_nearly_full(gpu) {
        true => (theme.fills.warning, theme.warning, "!"),
        false => (theme.fills.memory, Style::new(), ""),
    }
}

pub fn temperature_style(gpu: &Gpu, theme: &Theme) -> Style {
    if gpu.throttle.items().contains(&Throttle::Thermal) { theme.alarm } else { Style::new() }
}

/// The verdict's evidence, or why there is no verdict. A resting GPU first says what keeps it
/// awake.
pub fn evidence(gpu: &Gpu, units: Units) -> String {
    match gpu.verdict.attempt() {
        Ok(verdict) => verdict.explanation(units),
        Err(why) => join(gpu.awake_text().into_iter().chain([why.to_string()]), "; "),
    }
}

/// How many rows a headline of this width usually needs. A steady number keeps the charts still.
pub fn headline_rows(width: u16) -> u16 {
    match width {
        76.. => 2,
        44.. => 4,
        _ => 5,
    }
}

/// The words that end a verdict's line if the job's stacks can tell more.
pub fn why_hint(verdict: &Verdict) -> Option<String> {
    let tells_more = verdict.points_at_code() || verdict.kind == VerdictKind::Holding;
    tells_more.then(|| format!(" ({WHY_KEY}: why)"))
}

/// Writes `lead`, the verdict's evidence and then the advice, wrapped and cut to fit `size`.
pub fn headline(
    lead: Line<'static>,
    gpu: &Gpu,
    advice: Option<&str>,
    units: Units,
    size: Size,
) -> Vec<Line<'static>> {
    let (width, rows) = (size.width, usize::from(size.height));
    let evidence = evidence(gpu, units);
    // Wrapping takes plain text, so a word of the lead's width stands in for the styled lead.
    let placeholder = "#".repeat(width_of(&lead).into());
    let hint = gpu.verdict.value().filter(|_| gpu.has_compute_job()).and_then(why_hint);
    let text = format!("{placeholder} {evidence}{}", hint.as_deref().unwrap_or_default());
    let needed = wrap_within(text.trim_start(), width, rows).len();
    let advice_rows = (rows - needed).max(rows / 2);
    let advice = advice.map(|advice| wrap_within(&format!("→ {advice}"), width, advice_rows));
    let advice = advice.unwrap_or_default();
    let mut evidence = wrap_within(text.trim_start(), width, rows - advice.len());
    // Where the evidence is cut, the hint takes the place of its last words.
    if let Some((last, hint)) = evidence.last_mut().zip(hint).filter(|(it, _)| it.ends_with('…'))
        && let room = usize::from(width).saturating_sub(hint.len())
        && room > placeholder.len()
    {
        *last = format!("{}{hint}", cut(last, room));
    }
    let mut evidence = evidence.into_iter();
    let first = evidence.next().map(|first| {
        let rest = first.strip_prefix(&placeholder).unwrap_or_default().to_owned();
        fit(lead + Span::raw(rest), width)
    });
    first.into_iter().chain(evidence.chain(advice).map(Line::raw)).collect()
}
