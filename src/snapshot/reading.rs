//! A value, or the reason why there is none.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::Display;

use super::fix::Command;
use super::{Fix, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Unsupported,
    Permission,
    NoDriver,
    Asleep,
    WarmingUp,
    NotRequested,
    TimedOut,
    Lost,
    #[serde(other)]
    Failed,
}

impl Reason {
    pub fn because(self, detail: impl Into<Text>) -> Why {
        Why { reason: self, detail: detail.into(), fix: None }
    }

    /// Returns a reason that running `command` fixes.
    pub fn fixed_by(self, command: Command) -> Why {
        let then = command.then.map(|then| format!(" and {then}")).unwrap_or_default();
        let detail = format!("{}; run `{}`{then}", command.cause, command.line);
        Why { reason: self, detail: detail.into(), fix: Some(Fix::Run(Arc::new(command))) }
    }
}

/// Why a value is missing or partial. `detail` says what to do, if anything can be done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Why {
    pub reason: Reason,
    #[serde(default)]
    pub detail: Text,
    #[serde(skip)]
    pub fix: Option<Fix>,
}

impl Why {
    pub const NOT_REPORTED: Self = Self::new(Reason::Unsupported, "the driver does not report it");
    pub const NEEDS_TWO_SAMPLES: Self = Self::new(Reason::WarmingUp, "a rate needs two samples");
    pub const NOT_SHOWN: Self =
        Self::new(Reason::NotRequested, "read only while something shows or stores it");

    pub const fn new(reason: Reason, detail: &'static str) -> Self {
        Self { reason, detail: Text::literal(detail), fix: None }
    }

    pub const fn with_fix(reason: Reason, detail: &'static str, fix: Fix) -> Self {
        Self { reason, detail: Text::literal(detail), fix: Some(fix) }
    }

    /// Returns the same reason and fix, with `words` put before the detail.
    pub fn after(&self, words: &str) -> Self {
        Self { detail: format!("{words}{}", self.detail).into(), ..self.clone() }
    }
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.detail.fmt(f)
    }
}

/// The result of one read by a collector. `into` turns it into a [`Reading`].
pub type Attempt<T> = Result<T, Why>;

/// Rejects what a driver cannot have measured. Such a value is missing, never clamped.
pub fn within<T: Copy + PartialOrd + fmt::Display>(value: T, low: T, high: T) -> Attempt<T> {
    if value >= low && value <= high {
        Ok(value)
    } else {
        Err(Reason::Failed.because(format!("the driver gave an impossible value, {value}")))
    }
}

/// Turns a fraction that gputop computed into a percentage. The result is capped, as counters and
/// clocks are not read at the same instant.
pub fn computed_percent(fraction: f64) -> f64 {
    tenths((fraction * 100.0).clamp(0.0, 100.0))
}

/// Rounds a computed rate, whose further digits are noise.
pub fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading<T> {
    Value(T),
    /// A lower bound, or a list that may be incomplete.
    /// The reason is boxed, as this case is rare and would make every reading larger.
    Partial(T, Box<Why>),
    Missing(Why),
}

impl<T> Reading<T> {
    /// Returns why the reading is missing or partial.
    fn caveat(&self) -> Option<&Why> {
        match self {
            Self::Value(_) => None,
            Self::Partial(_, why) => Some(why),
            Self::Missing(why) => Some(why),
        }
    }

    /// A value that is partial if there is a `caveat`.
    pub fn with_caveat(value: T, caveat: Option<Why>) -> Self {
        match caveat {
            Some(why) => Self::Partial(value, why.into()),
            None => Self::Value(value),
        }
    }

    /// Adds up readings. The sum is a lower bound if only some of the parts are known.
    pub fn total<'a>(parts: impl IntoIterator<Item = &'a Self>, add: impl Fn(T, T) -> T) -> Self
    where
        T: Copy + 'a,
    {
        let (mut sum, mut caveat) = (None, None);
        for part in parts {
            sum = sum.into_iter().chain(part.get()).reduce(&add);
            if let Some(why) = part.caveat() {
                caveat.get_or_insert_with(|| why.clone());
            }
        }
        match sum {
            Some(sum) => Self::with_caveat(sum, caveat),
            None => Self::Missing(caveat.unwrap_or(Why::NOT_REPORTED)),
        }
    }

    pub fn value(&self) -> Option<&T> {
        self.attempt().ok()
    }

    /// Returns the value alone, so that two readings of one value are equal.
    pub fn without_reason(&self) -> Self
    where
        T: Clone,
    {
        self.value().cloned().into()
    }

    pub fn value_mut(&mut self) -> Option<&mut T> {
        match self {
            Self::Value(value) | Self::Partial(value, _) => Some(value),
            Self::Missing(_) => None,
        }
    }

    pub fn attempt(&self) -> Result<&T, &Why> {
        match self {
            Self::Value(value) | Self::Partial(value, _) => Ok(value),
            Self::Missing(why) => Err(why),
        }
    }

    pub fn and_then<U>(&self, next: impl FnOnce(&T) -> Attempt<U>) -> Reading<U> {
        match self.attempt().map_err(Why::clone).and_then(next) {
            Ok(value) => Reading::with_caveat(value, self.partial().cloned()),
            Err(why) => Reading::Missing(why),
        }
    }
}

impl<T: Copy> Reading<T> {
    pub fn get(&self) -> Option<T> {
        self.value().copied()
    }
}

impl<T> Reading<Vec<T>> {
    /// The items, or none if the list is missing.
    pub fn items(&self) -> &[T] {
        self.value().map_or(&[], Vec::as_slice)
    }

    pub fn items_mut(&mut self) -> &mut [T] {
        self.value_mut().map_or(&mut [], Vec::as_mut_slice)
    }
}

impl<T> Default for Reading<T> {
    fn default() -> Self {
        Self::Missing(Why::NOT_REPORTED)
    }
}

impl<T> From<Option<T>> for Reading<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(Self::default, Self::Value)
    }
}

impl<T> From<Attempt<T>> for Reading<T> {
    fn from(attempt: Attempt<T>) -> Self {
        attempt.map_or_else(Self::Missing, Self::Value)
    }
}

/// The methods of a [`Reading`] that do not depend on the type of its value.
pub trait Explained {
    fn missing(&self) -> Option<&Why>;
    fn partial(&self) -> Option<&Why>;
    fn set_missing(&mut self, why: Why);
    fn set_partial(&mut self, why: Why);
}

impl<T> Explained for Reading<T> {
    fn missing(&self) -> Option<&Why> {
        self.attempt().err()
    }

    fn partial(&self) -> Option<&Why> {
        match self {
            Self::Partial(_, why) => Some(why),
            _ => None,
        }
    }

    fn set_missing(&mut self, why: Why) {
        *self = Self::Missing(why);
    }

    fn set_partial(&mut self, why: Why) {
        *self = match std::mem::take(self) {
            Self::Value(value) | Self::Partial(value, _) => Self::Partial(value, why.into()),
            missing => missing,
        };
    }
}

/// A [`Reading`] of either kind of number.
pub trait Numeric: Explained {
    fn number(&self) -> Option<f64>;
}

impl Numeric for Reading<f64> {
    fn number(&self) -> Option<f64> {
        self.get()
    }
}

impl Numeric for Reading<u64> {
    fn number(&self) -> Option<f64> {
        self.get().map(|whole| whole as f64)
    }
}

/// Serializes only the value. [`super::wire`] writes the reasons beside it.
impl<T: Serialize> Serialize for Reading<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Reading<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::<T>::deserialize(deserializer).map(Self::from)
    }
}

/// Falls back on the second attempt if the first fails. If both fail, returns the more informative
/// reason.
pub fn or_else<T>(first: Attempt<T>, second: impl FnOnce() -> Attempt<T>) -> Attempt<T> {
    first.or_else(|why| {
        second().map_err(|other| {
            let says_more =
                why.reason == Reason::Unsupported && other.reason != Reason::Unsupported;
            if says_more { other } else { why }
        })
    })
}
