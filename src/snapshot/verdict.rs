//! What limits a GPU: one word, a line of evidence, and a line of advice.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

use super::moment::Moment;
use super::units::{Units, plain};
use super::{Text, Unit};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub kind: VerdictKind,
    /// In the default units.
    pub evidence: Text,
    /// The sizes and temperatures that the evidence quotes, in its order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub figures: Vec<Figure>,
    /// Set if it was inferred from memory load and power, without counters.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub likely: bool,
    /// What to try or check next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<Text>,
    /// Why it is starved or underused, where that can be seen.
    #[serde(default)]
    pub cause: Option<Cause>,
    /// Only with `holding`: since when it has had no work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Moment>,
    /// Set on the GPU that falls behind the others of its job, and on a job that some of its ranks
    /// hold back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lagging: bool,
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
            lagging: false,
        }
    }

    pub fn quoting(self, figures: impl IntoIterator<Item = Figure>) -> Self {
        Self { figures: figures.into_iter().collect(), ..self }
    }

    pub fn likely_if(self, likely: bool) -> Self {
        Self { likely, ..self }
    }

    pub fn advising(self, advice: &'static str) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    /// The evidence in the reader's units, wherever and whenever it was written.
    pub fn evidence_in(&self, units: Units) -> String {
        let (mut done, mut rest) = (String::new(), &*self.evidence);
        for figure in &self.figures {
            if let Some((before, after)) = rest.split_once(&figure.to_string()) {
                done.push_str(before);
                done.push_str(&units.format(figure.unit, figure.value));
                rest = after;
            }
        }
        done + rest
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Cpu,
    CpuQuota,
    Disk,
    /// A cause from a later version.
    #[serde(other)]
    Other,
}

/// A number whose unit the reader may choose. It displays in the default one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub value: f64,
    pub unit: Unit,
}

impl Figure {
    pub fn bytes(bytes: u64) -> Self {
        Self { value: bytes as f64, unit: Unit::Bytes }
    }

    pub fn celsius(value: f64) -> Self {
        Self { value, unit: Unit::Celsius }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&plain(self.unit, self.value))
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumIter,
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
    #[serde(other)]
    Busy,
}

impl VerdictKind {
    pub fn may_have_cause(self) -> bool {
        matches!(self, Self::Starved | Self::Underused)
    }
}
