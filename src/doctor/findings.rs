//! The doctor's findings as data, grouped by their subject.

use serde::Serialize;
use strum::Display;

use crate::snapshot::wire::HostName;
use crate::snapshot::{Host, Text, Vendor};

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum About {
    Host,
    Vendor { vendor: Vendor },
    Gpu { vendor: Vendor, id: Text, index: u32 },
}

#[derive(Serialize)]
pub struct Subject {
    #[serde(flatten)]
    pub about: About,
    host: HostName,
    pub title: Text,
    pub findings: Vec<Finding>,
}

#[derive(PartialEq, Serialize)]
pub struct Finding {
    pub level: Level,
    pub text: Text,
    /// Shell commands, to be run in this order.
    pub fix: Vec<Text>,
}

/// The kind of a finding. A GPU's findings are listed in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    Ok,
    Problem,
    /// More privilege would show more.
    Limited,
    /// Nothing is wrong, but the finding explains something, such as a missing value.
    Note,
}

impl Subject {
    pub fn new(about: About, host: &Host, title: impl Into<Text>) -> Self {
        Self { about, host: host.into(), title: title.into(), findings: Vec::new() }
    }

    pub fn add(&mut self, level: Level, text: impl Into<Text>) {
        self.add_with_fix(level, text, Vec::new());
    }

    pub fn add_with_fix(&mut self, level: Level, text: impl Into<Text>, fix: Vec<String>) {
        let fix = fix.into_iter().map(Text::from).collect();
        self.findings.push(Finding { level, text: text.into(), fix });
    }
}
