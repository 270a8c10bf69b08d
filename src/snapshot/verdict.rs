//! A verdict on what limits a GPU or a job: one word, a line of evidence, and a line of advice.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumCount, EnumIter};

use super::moment::Moment;
use super::units::{Units, plain};
use super::{Text, Unit};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub kind: VerdictKind,
    /// The line that supports the verdict, with its figures in the default units.
    #[serde(default)]
    pub evidence: Text,
    /// The sizes and temperatures that the evidence quotes, in its order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub figures: Vec<Figure>,
    /// Whether the verdict was inferred, such as from memory load and power where there are no
    /// counters.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub likely: bool,
    /// What to try or check next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<Text>,
    /// Why the GPU or the job is starved or underused, where that can be seen.
    #[serde(default)]
    pub cause: Option<Cause>,
    /// For a `holding` verdict, since when there has been no work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Moment>,
    /// Whether the work may have stopped before `since`, as nothing is known of the time before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub since_at_latest: bool,
    /// Whether this GPU falls behind the others of its job, or this job is held back by some of its
    /// ranks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lagging: bool,
    /// Whether the verdict says what limits a game's frame rate, so that it is shown in a gamer's
    /// words.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub game: bool,
    /// The PIDs of the ranks that hold this job back. The list is not stored or sent.
    #[serde(skip)]
    pub lagging_pids: Vec<u32>,
}

impl Verdict {
    pub fn new(kind: VerdictKind, evidence: impl Into<Text>) -> Self {
        Self {
            kind,
            evidence: evidence.into(),
            figures: Vec::new(),
            likely: false,
            advice: None,
            cause: None,
            since: None,
            since_at_latest: false,
            lagging: false,
            game: false,
            lagging_pids: Vec::new(),
        }
    }

    pub fn likely_if(self, likely: bool) -> Self {
        Self { likely, ..self }
    }

    pub fn advising(self, advice: impl Into<Text>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    /// Whether the threads of the GPU's job may tell why it gives the GPU too little to do.
    pub fn may_wait_for_host(&self) -> bool {
        matches!(self.kind, VerdictKind::Starved | VerdictKind::Underused)
            && self.cause != Some(Cause::Turns)
    }

    /// Whether the job has no work on its GPUs, or none that gets anywhere.
    pub fn stands_still(&self) -> bool {
        matches!(self.kind, VerdictKind::Idle | VerdictKind::Holding | VerdictKind::Stalled)
    }

    /// Whether the GPU is stalled, or seems to wait for others in a way that a stall could explain.
    pub fn may_spin(&self) -> bool {
        self.kind == VerdictKind::Stalled
            || (self.kind == VerdictKind::CommunicationBound && self.likely)
    }

    /// Whether this is the verdict of a job whose ranks spin while they wait for some that it
    /// names.
    pub fn is_blamed_stall(&self) -> bool {
        self.kind == VerdictKind::Stalled && self.lagging
    }

    /// Whether the job's own code keeps its GPUs from working, so that its stacks can tell more.
    pub fn points_at_code(&self) -> bool {
        use VerdictKind::*;
        let is_of_card = matches!(self.kind, Fault | Thermal | Spilling | PowerCapped);
        let is_waiting =
            matches!(self.kind, Starved | Underused | Stalled | LinkBound | CommunicationBound);
        !self.game && (is_waiting || (self.lagging && !is_of_card))
    }

    /// Adds words to the end of the evidence.
    pub fn saying(mut self, words: impl fmt::Display) -> Self {
        self.evidence = format!("{}{words}", self.evidence).into();
        self
    }

    /// Adds a figure to the end of the evidence, and remembers where it stands.
    pub fn quoting(self, mut figure: Figure) -> Self {
        let start = self.evidence.len();
        let mut verdict = self.saying(plain(figure.unit, figure.value));
        figure.span = start..verdict.evidence.len();
        verdict.figures.push(figure);
        verdict
    }

    /// Puts a clause before the evidence.
    pub fn lead_with(&mut self, clause: &str) {
        let before = self.evidence.len();
        self.evidence = format!("{clause}; {}", self.evidence).into();
        let shift = self.evidence.len() - before;
        for Figure { span, .. } in &mut self.figures {
            *span = span.start + shift..span.end + shift;
        }
    }

    /// The evidence with its figures in the reader's units.
    pub fn evidence_in(&self, units: Units) -> String {
        let mut text = self.evidence.to_string();
        for Figure { value, unit, span } in self.figures.iter().rev() {
            if self.evidence.get(span.clone()).is_some_and(|quoted| !quoted.is_empty()) {
                text.replace_range(span.clone(), &units.format(*unit, *value));
            }
        }
        text
    }
}

/// A size or a temperature in the evidence, which a reader may want in another unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub value: f64,
    pub unit: Unit,
    /// The bytes of the evidence that show the figure. The range is empty where that is unknown.
    #[serde(skip)]
    pub span: Range<usize>,
}

impl Figure {
    pub fn bytes(bytes: u64) -> Self {
        Self { value: bytes as f64, unit: Unit::Bytes, span: 0..0 }
    }

    pub fn celsius(value: f64) -> Self {
        Self { value, unit: Unit::Celsius, span: 0..0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Cpu,
    CpuQuota,
    Disk,
    /// The job's GPUs take turns, as in a model that is split by layers.
    Turns,
    /// A cause from a later version.
    #[serde(other)]
    Other,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumCount,
    EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum VerdictKind {
    Idle,
    Holding,
    Starved,
    Thermal,
    PowerCapped,
    MemoryBound,
    ComputeBound,
    LinkBound,
    Fault,
    Stalled,
    CommunicationBound,
    Underused,
    Spilling,
    FrameCapped,
    #[serde(other)]
    Busy,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_quoted_figure_changes_its_unit() {
        let mut verdict = Verdict::new(VerdictKind::Thermal, "the sensor 88°C is at ")
            .quoting(Figure::celsius(88.0));
        verdict.lead_with("88°C");
        let fahrenheit = Units { fahrenheit: true, ..Units::default() };
        assert_eq!(verdict.evidence_in(fahrenheit), "88°C; the sensor 88°C is at 190°F");
    }
}
