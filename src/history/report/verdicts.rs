//! The time under each kind of verdict.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::extend;
use crate::snapshot::{Verdict, VerdictKind};

/// The seconds of each kind, and whether its last verdict was about a game. JSON has the seconds.
#[derive(Default)]
pub struct VerdictTimes(BTreeMap<VerdictKind, (f64, bool)>);

pub struct VerdictShare {
    pub kind: VerdictKind,
    /// The word that the kind last had on screen, which differs for a game.
    pub word: &'static str,
    pub seconds: f64,
    pub percent: f64,
}

impl VerdictTimes {
    pub fn add(&mut self, kind: VerdictKind, game: bool, seconds: f64) {
        let own = self.0.entry(kind).or_default();
        extend(&mut own.0, seconds);
        own.1 = game;
    }

    /// Returns each kind's share of the time, the largest first.
    pub fn shares(&self) -> Vec<VerdictShare> {
        let all: f64 = self.0.values().map(|(seconds, _)| seconds).sum();
        let share = |(&kind, &(seconds, game)): (&VerdictKind, &(f64, bool))| {
            let word = Verdict { game, ..Verdict::new(kind, "") }.word();
            VerdictShare { kind, word, seconds, percent: seconds / all * 100.0 }
        };
        let mut shares = Vec::from_iter(self.0.iter().map(share));
        shares.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        shares
    }
}

impl<'a> FromIterator<&'a Self> for VerdictTimes {
    fn from_iter<I: IntoIterator<Item = &'a Self>>(parts: I) -> Self {
        let mut all = Self::default();
        for (&kind, &(seconds, game)) in parts.into_iter().flat_map(|part| &part.0) {
            all.add(kind, game, seconds);
        }
        all
    }
}

impl Serialize for VerdictTimes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(kind, (seconds, _))| (kind, seconds)))
    }
}
