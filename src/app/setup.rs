//! What choosing an item in the settings or sort menu changes.

use std::time::Duration;

use strum::IntoEnumIterator;

use crate::config::settings::{Settings, ThemeName, WINDOWS};
use crate::presentation::columns::Column;
use crate::ui::menus::Item;

const INTERVALS_MS: [u64; 9] = [50, 100, 250, 500, 1000, 2000, 5000, 10_000, 60_000];

/// The next value up or down from `now`, which need not be in the list. The ends hold.
fn step<T: Copy + PartialOrd>(values: &[T], now: T, direction: isize) -> T {
    let next = if direction > 0 {
        values.iter().find(|&&value| value > now)
    } else {
        values.iter().rfind(|&&value| value < now)
    };
    next.copied().unwrap_or(now)
}

/// The neighbour of `now`, going round at the ends.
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
        Item::Chart(metric) => toggle(&mut settings.charts, metric.name, PartialEq::eq),
        Item::Column(column) => {
            toggle(&mut settings.columns, column, PartialEq::eq);
            settings.columns.sort();
        }
        Item::SortBy(column) => sort_by(settings, column),
        Item::Send(_) => {}
    }
}

/// Choosing the column that it is sorted by already reverses the order.
pub fn sort_by(settings: &mut Settings, column: Column) {
    let column = if column == Column::History { Column::Busy } else { column };
    settings.reverse = settings.sort == column && !settings.reverse;
    settings.sort = column;
}
