//! `--brief`: a line for each GPU, with its users.

use crate::presentation::columns::figure;
use crate::presentation::phrases::{memory_text, state_text};
use crate::presentation::table::Align::{Left, Right};
use crate::presentation::table::Table;
use crate::snapshot::text::join;
use crate::snapshot::units::Units;
use crate::snapshot::{Snapshot, Unit};

/// If `named` is set, each line starts with the host's name.
pub fn lines(snapshot: &Snapshot, units: Units, named: bool) -> Table {
    let mut table = Table::headless([Left, Right, Left, Right, Right, Right, Right, Left, Left]);
    for gpu in &snapshot.gpus {
        let users = gpu.users().into_iter().map(|(user, bytes)| match bytes {
            Some(bytes) => format!("{user}({})", units.format(Unit::Bytes, bytes as f64)),
            None => user.into(),
        });
        table.row([
            if named { snapshot.host.name.to_string() } else { String::new() },
            gpu.index.to_string(),
            gpu.short_name().into(),
            figure(&gpu.busy_percent, Unit::Percent, units),
            memory_text(gpu, units),
            figure(&gpu.temperature_celsius, Unit::Celsius, units),
            figure(&gpu.power_watts, Unit::Watts, units),
            state_text(gpu).into(),
            join(users, " "),
        ]);
    }
    table
}
