//! Sorts samples into piles, for the most common value and its share.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::snapshot::reading::tenths;

/// Sorts the items into piles by their keys, the largest pile first. No pile is empty.
pub fn piles<T, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut by_key = BTreeMap::<K, Vec<T>>::new();
    for item in items {
        by_key.entry(key(&item)).or_default().push(item);
    }
    let mut piles: Vec<Vec<T>> = by_key.into_values().collect();
    piles.sort_by_key(|pile| Reverse(pile.len()));
    piles
}

/// Returns the items that have the most common key.
pub fn most_common<T, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<T> {
    piles(items, key).into_iter().next().unwrap_or_default()
}

pub fn percent(part: usize, whole: usize) -> f64 {
    tenths(part as f64 * 100.0 / whole.max(1) as f64)
}
