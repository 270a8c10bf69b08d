//! Posts what one waiting caller sees of the GPUs, so that the others need not ask the driver.
//!
//! Like a ticket, a posting is the name of a socket. Anyone can write a posting, so a caller takes
//! it only as a reason to sample for itself.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Held, Reservations, is_fresh, names_starting_with};
use crate::platform::native::bind_name;

/// How long a posting counts without being renewed. A stopped watcher is replaced after this time.
const POSTING_LIFE: SignedDuration = SignedDuration::from_secs(5);

/// The room that a GPU has to offer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Vacancy {
    pub is_idle: bool,
    /// The GPU's free memory if its load is low enough for it to be shared, and otherwise 0.
    pub shared_bytes: u64,
}

impl Reservations {
    /// Posts a vacancy for each GPU of the list whose hash is `list`. The postings expire unless
    /// they are renewed by another call.
    pub fn post(&self, list: u64, vacancies: &[Vacancy]) -> Held {
        let (start, renewed) = (self.start_of_postings(list), Timestamp::now().as_microsecond());
        let name = |(place, vacancy): (usize, &Vacancy)| {
            let (idle, bytes) = (u8::from(vacancy.is_idle), vacancy.shared_bytes);
            format!("{start}{renewed:x}/{place:x}/{idle}/{bytes:x}")
        };
        Held(vacancies.iter().enumerate().filter_map(|it| bind_name(&name(it)).ok()).collect())
    }

    /// Returns the latest vacancy of each of a list's GPUs, if all `count` have a fresh posting.
    pub fn posted(&self, list: u64, count: usize) -> Option<Vec<Vacancy>> {
        let start = self.start_of_postings(list);
        let names = names_starting_with(&start);
        let mut postings: Vec<_> =
            names.iter().filter_map(|it| parse(&it[start.len()..])).collect();
        postings.sort_by_key(|&(renewed, ..)| renewed);
        let fresh = postings.into_iter().filter(|&(renewed, ..)| is_fresh(renewed, POSTING_LIFE));
        let by_place: BTreeMap<_, _> = fresh.map(|(_, place, vacancy)| (place, vacancy)).collect();
        (0..count as u64).map(|place| by_place.get(&place).copied()).collect()
    }

    fn start_of_postings(&self, list: u64) -> String {
        format!("{}/seen/{list:x}/", self.prefix)
    }
}

/// Parses a posting into the microsecond at which it was renewed, its GPU's place in the list, and
/// the vacancy.
fn parse(posting: &str) -> Option<(i64, u64, Vacancy)> {
    let mut numbers = posting.split('/').map(|digits| u64::from_str_radix(digits, 16).ok());
    let mut next = || numbers.next().flatten();
    Some((
        next()?.try_into().ok()?,
        next()?,
        Vacancy { is_idle: next()? == 1, shared_bytes: next()? },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        assert_eq!(parse("10/2/1/ff"), Some((16, 2, Vacancy { is_idle: true, shared_bytes: 255 })));
        crate::testing::fuzz_text(&["5f0/2/1/ff"], |posting| _ = parse(posting));
    }
}
