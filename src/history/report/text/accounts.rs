//! GPU-hours and energy by user, job, host or day, as a table or as CSV.

use std::io;

use super::amount;
use crate::export::escape_formula;
use crate::history::report::accounts::JobGroup;
use crate::history::report::{Accounts, By, Totals};
use crate::presentation::columns::DASH;
use crate::presentation::table::Align::{Left, Right};
use crate::presentation::table::Table;
use crate::snapshot::Unit;
use crate::snapshot::ending::Ending;
use crate::snapshot::units::Units;

/// The most groups that are listed below a report on the GPUs.
const MAX_GROUPS: usize = 10;

pub fn energy(watt_hours: Option<f64>) -> String {
    match watt_hours {
        Some(watt_hours @ 10_000.0..) => format!("{:.1} kWh", watt_hours / 1e3),
        Some(watt_hours) => format!("{} Wh", amount(watt_hours)),
        None => DASH.into(),
    }
}

/// Returns a part's share in percent, or an empty text if the whole is nothing.
pub fn share(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{:.0}%", part / whole * 100.0) } else { String::new() }
}

pub fn text(accounts: &Accounts, lists_all: bool, units: Units) -> String {
    let (table, left_out) = table(accounts, if lists_all { usize::MAX } else { MAX_GROUPS }, units);
    let more = match left_out {
        0 => String::new(),
        count => format!("The total has {count} more users; --by user lists them.\n"),
    };
    format!("{table}{more}{}\n", legend(accounts.by))
}

pub fn legend(by: By) -> &'static str {
    match by {
        By::User | By::Job => {
            "IDLE and STALLED hours are waste. A shared GPU's time is split by memory, and its energy by load."
        }
        By::Host | By::Day => {
            "IDLE and STALLED hours are waste. UNUSED hours are those that nobody held."
        }
    }
}

/// Returns a table of at most `most` groups and their total, and how many groups it leaves out.
pub fn table(accounts: &Accounts, most: usize, units: Units) -> (Table, usize) {
    let is_of_places = matches!(accounts.by, By::Host | By::Day);
    let name = accounts.by.to_string().to_uppercase();
    let hours =
        ["GPU-HOURS", "SHARE", "IDLE", "", "STALLED", "", "ENERGY", "UNUSED", "", "HOST MEM"];
    let columns = [(&*name, Left), ("USER", Left)].into_iter().chain(hours.map(|it| (it, Right)));
    let mut table = Table::new(columns.chain([("ENDED", Left)]));
    let all = accounts.totals.held.gpu_hours();
    let mut row = |name: &str, Totals { held, unused }, job: Option<&JobGroup>, of: f64| {
        let own = held.gpu_hours();
        let unused = unused.filter(|_| is_of_places).map(|unused| unused.gpu_hours());
        let peak = job.and_then(|job| job.peak_host_memory_bytes);
        table.row([
            name.into(),
            job.and_then(|job| job.user.as_deref()).unwrap_or_default().into(),
            amount(own),
            share(own, of),
            amount(held.idle_gpu_hours()),
            share(held.idle_gpu_hours(), own),
            amount(held.stalled_gpu_hours()),
            share(held.stalled_gpu_hours(), own),
            energy(held.energy_watt_hours()),
            unused.map(amount).unwrap_or_default(),
            unused.map(|unused| share(unused, own + unused)).unwrap_or_default(),
            peak.map(|bytes| units.format(Unit::Bytes, bytes as f64)).unwrap_or_default(),
            job.and_then(|job| job.ending).map_or("", sign).into(),
        ]);
    };
    let groups = accounts.groups();
    groups
        .iter()
        .take(most)
        .for_each(|group| row(&group.name, group.totals, group.job.as_ref(), all));
    row("Total", accounts.totals, None, all);
    if let Some(held) = accounts.totals.unused.filter(|it| it.gpu_hours() > 0.0 && !is_of_places) {
        row("(nobody)", Totals { held, unused: None }, None, 0.0);
    }
    (table, groups.len().saturating_sub(most))
}

fn sign(ending: Ending) -> &'static str {
    match ending {
        Ending { oom_killed: true, .. } => "likely OOM-killed",
        Ending { nearly_full: Some(_), .. } => "GPU nearly full",
        _ => "",
    }
}

pub fn csv(accounts: &Accounts) -> io::Result<Vec<u8>> {
    const HEADER: &str = "name,gpu_hours,idle_gpu_hours,energy_watt_hours,id,user,first_seen,\
        last_seen,stalled_gpu_hours,unused_gpu_hours,arguments,peak_host_memory_bytes,ending";
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(HEADER.split(','))?;
    let number = |value: f64| Some(format!("{value:.6}"));
    for group in accounts.groups() {
        let (Totals { held, unused }, job) = (group.totals, group.job.as_ref());
        let cells = [
            Some(escape_formula(&group.name)),
            number(held.gpu_hours()),
            number(held.idle_gpu_hours()),
            held.energy_watt_hours().and_then(number),
            job.map(|job| escape_formula(&job.id)),
            job.and_then(|job| job.user.as_deref()).map(escape_formula),
            Some(format!("{:.3}", group.first_seen.0)),
            Some(format!("{:.3}", group.last_seen.0)),
            number(held.stalled_gpu_hours()),
            unused.and_then(|unused| number(unused.gpu_hours())),
            job.and_then(|job| job.arguments.as_deref()).map(escape_formula),
            job.and_then(|job| job.peak_host_memory_bytes).map(|bytes| bytes.to_string()),
            job.and_then(|job| job.ending).map(|ending| sign(ending).into()),
        ];
        writer.write_record(cells.map(Option::unwrap_or_default))?;
    }
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}
