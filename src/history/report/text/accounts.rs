//! GPU-hours and energy by user or job, as text or CSV.

use std::io;

use super::amount;
use crate::export::escape_formula;
use crate::history::report::{Accounts, By, Usage};
use crate::presentation::columns::DASH;
use crate::presentation::table::Align::{Left, Right};
use crate::presentation::table::Table;

/// The most groups that are listed below a report on the GPUs.
const MAX_GROUPS: usize = 10;
const SPLIT: &str = "A shared GPU's time is split by the memory held, and its energy by load.";

pub fn energy(watt_hours: Option<f64>) -> String {
    match watt_hours {
        Some(watt_hours @ 10_000.0..) => format!("{:.1} kWh", watt_hours / 1e3),
        Some(watt_hours) => format!("{} Wh", amount(watt_hours)),
        None => DASH.into(),
    }
}

pub fn text(accounts: &Accounts, lists_all: bool) -> String {
    let (name, user) = if accounts.by == By::Job { ("JOB", "USER") } else { ("USER", "") };
    let figures = [("GPU-HOURS", Right), ("IDLE", Right), ("ENERGY", Right)];
    let mut table = Table::new([(name, Left), (user, Left)].into_iter().chain(figures));
    let mut row = |name: &str, user: &str, usage: Usage| {
        let hours = [usage.gpu_hours, usage.idle_gpu_hours].map(amount);
        let names = [name.into(), user.into()].into_iter();
        table.row(names.chain(hours).chain([energy(usage.energy_watt_hours)]));
    };
    let groups = accounts.groups();
    let shown = if lists_all { groups.len() } else { groups.len().min(MAX_GROUPS) };
    for group in &groups[..shown] {
        row(&group.name, group.user.as_deref().unwrap_or_default(), group.usage);
    }
    row("Total", "", accounts.totals.held);
    if let Some(unused) = accounts.totals.unused.filter(|unused| unused.gpu_hours > 0.0) {
        row("(nobody)", "", unused);
    }
    let more = match groups.len() - shown {
        0 => String::new(),
        count => format!("The total has {count} more users; --by user lists them.\n"),
    };
    format!("{table}{more}{SPLIT}\n")
}

pub fn csv(accounts: &Accounts) -> io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let figures = ["name", "gpu_hours", "idle_gpu_hours", "energy_watt_hours"];
    writer.write_record(figures.into_iter().chain(["id", "user", "first_seen", "last_seen"]))?;
    let number = |value: f64| format!("{value:.6}");
    for group in accounts.groups() {
        writer.write_record([
            escape_formula(&group.name),
            number(group.usage.gpu_hours),
            number(group.usage.idle_gpu_hours),
            group.usage.energy_watt_hours.map(number).unwrap_or_default(),
            escape_formula(group.id.as_deref().unwrap_or_default()),
            escape_formula(group.user.as_deref().unwrap_or_default()),
            format!("{:.3}", group.first_seen.0),
            format!("{:.3}", group.last_seen.0),
        ])?;
    }
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}
