//! Details that only one vendor reports, as sections of labelled rows. Being data, they are
//! recorded and sent over ssh like the rest of a snapshot.

use serde::{Deserialize, Serialize};

use super::{Attempt, Text, Unit, Why};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub title: Text,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub label: Text,
    pub value: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<Unit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<Why>,
    /// Whether the value identifies this very device, as a UUID does.
    #[serde(skip)]
    pub identifies: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Whole(u64),
    Real(f64),
    Text(Text),
}

impl From<u64> for Value {
    fn from(value: u64) -> Self {
        Self::Whole(value)
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Real(value)
    }
}

impl Section {
    pub fn new(title: impl Into<Text>) -> Self {
        Self { title: title.into(), rows: Vec::new() }
    }

    pub fn number(&mut self, label: impl Into<Text>, unit: Unit, value: Attempt<impl Into<Value>>) {
        self.push(label.into(), Some(unit), value.map(Into::into));
    }

    pub fn text(&mut self, label: impl Into<Text>, value: Attempt<impl Into<Text>>) {
        self.push(label.into(), None, value.map(|text| Value::Text(text.into())));
    }

    pub fn identifier(&mut self, label: impl Into<Text>, value: Attempt<Text>) {
        self.text(label, value);
        if let Some(row) = self.rows.last_mut() {
            row.identifies = true;
        }
    }

    fn push(&mut self, label: Text, unit: Option<Unit>, value: Attempt<Value>) {
        let missing = value.as_ref().err().cloned();
        self.rows.push(Row { label, value: value.ok(), unit, missing, identifies: false });
    }

    /// Drops the rows that this model of card never has, for sections where their absence is not
    /// worth showing.
    pub fn without_unsupported(mut self) -> Self {
        let unsupported = |why: &Why| why.reason == super::Reason::Unsupported;
        self.rows.retain(|row| !row.missing.as_ref().is_some_and(unsupported));
        self
    }
}
