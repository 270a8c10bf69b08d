//! Renders a report in the form that was asked for.

use std::path::Path;

use anyhow::Result;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::text::Summary;
use super::{By, Course, Group, Report, Totals, html};
use crate::command::Context;
use crate::snapshot::units::Units;
use crate::snapshot::wire;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Text,
    Json,
    Html,
}

impl Form {
    /// Whether a file's name asks for a page.
    pub fn is_page(path: &Path) -> bool {
        let is = |extension| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension));
        is("html") || is("htm")
    }

    pub fn course(self) -> Course {
        if self == Self::Html { Course::Charts } else { Course::Sparklines }
    }
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    totals: Option<Totals>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<By>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<&'a Group>>,
}

/// Returns the user's units for a page, which has all of Unicode whatever the terminal has.
pub(super) fn page_units(context: &Context) -> Units {
    Units { ascii: false, ..context.units() }
}

/// `has_groups` says that the user has asked for the report's groups, with `--by`.
pub fn render_report(
    context: &Context,
    report: &Report,
    has_groups: bool,
    form: Form,
) -> Result<String> {
    let summary =
        |units| Summary { report, units, zone: TimeZone::system(), only_groups: has_groups };
    Ok(match form {
        Form::Text => context.legible(summary(context.units())),
        Form::Html => html::of_report(&summary(page_units(context)))?,
        Form::Json => {
            let accounts = Some(&report.accounts).filter(|_| report.total.is_none());
            let grouped = accounts.filter(|_| has_groups);
            let (by, groups) = grouped.map(|it| (it.by, it.groups())).unzip();
            wire::document(
                "report",
                &Document { report, totals: accounts.map(|it| it.totals), by, groups },
            )?
        }
    })
}
