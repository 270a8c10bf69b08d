//! Changes the settings when an item of the setup or sort menu is chosen.

use std::time::Duration;

use strum::IntoEnumIterator;

use crate::config::settings::{Settings, ThemeName, WINDOWS};
use crate::presentation::columns::Column;
use crate::ui::menus::Item;

const INTERVALS_MS: [u64; 9] = [50, 100, 250, 500, 1000, 2000, 5000, 10_000, 60_000];

/// The next value above or below `now`, which need not be in the list. Beyond either end of the
/// list, the result is `now`.
fn step<T: Copy + PartialOrd>(values: &[T], now: T, direction: isize) -> T {
    let next = if direction > 0 {
        values.iter().find(|&&value| value > now)
    } else {
        values.iter().rfind(|&&value| value < now)
    };
    next.copied().unwrap_or(now)
}

/// The value before or after `now`, wrapping around at the ends.
pub fn cycle<T: Copy + PartialEq>(
    values: impl IntoIterator<Item = T>,
    now: T,
    direction: isize,
) -> T {
    let values: Vec<T> = values.into_iter().collect();
    let place = values.iter().position(|&value| value == now);
    place.map_or(now, |place| {
        values[(place as isize + direction).rem_euclid(values.len() as isize) as usize]
    })
}

/// Removes an item from a list that has it, and adds it to a list that does not.
pub fn toggle<T>(list: &mut Vec<T>, item: T, same: impl Fn(&T, &T) -> bool) {
    match list.iter().any(|listed| same(listed, &item)) {
        true => list.retain(|listed| !same(listed, &item)),
        false => list.push(item),
    }
}

pub fn change(settings: &mut Settings, item: Item, direction: isize) {
    match item {
        Item::Interval => {
            settings.interval =
                step(&INTERVALS_MS.map(Duration::from_millis), settings.interval, direction)
        }
        Item::Window => {
            settings.window_seconds = step(&WINDOWS, settings.window_seconds, direction)
        }
        Item::Theme => settings.theme = cycle(ThemeName::iter(), settings.theme, direction),
        Item::Fahrenheit => settings.units.fahrenheit = !settings.units.fahrenheit,
        Item::Mebibytes => settings.units.mebibytes = !settings.units.mebibytes,
        Item::Mouse => settings.mouse = !settings.mouse,
        Item::Gpu(name, _) => {
            toggle(&mut settings.hidden_gpus, name, |a, b| a.eq_ignore_ascii_case(b))
        }
        Item::Chart(name) => toggle(&mut settings.charts, name, PartialEq::eq),
        Item::Column(column) => {
            toggle(&mut settings.columns, column, PartialEq::eq);
            settings.columns.sort();
        }
        Item::SortBy(column) => sort_by(settings, column),
        Item::Send(_) => {}
    }
}

/// Sorts by a column, or reverses the order if the table is already sorted by that column.
pub fn sort_by(settings: &mut Settings, column: Column) {
    let column = if column == Column::History { Column::Busy } else { column };
    settings.reverse = settings.sort == column && !settings.reverse;
    settings.sort = column;
}
