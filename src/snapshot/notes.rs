//! The `missing` and `partial` maps of the JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Text, Why};

/// Reasons by the dotted path of their value, as JSON carries them. In memory each reason lives in
/// its `Reading`, and this map is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes(pub(super) BTreeMap<Text, Why>);

impl Notes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn note(&mut self, path: &str, why: Option<&Why>) {
        if let Some(why) = why {
            self.0.insert(Text::new(path), why.clone());
        }
    }
}
