//! One caller among the others that want GPUs.

use std::io;
use std::time::Duration;

use jiff::Timestamp;

use super::suitability::Objection;
use super::topology::closest;
use crate::model::Gpu;
use crate::platform::{Held, Reservations, UserNames};

const NAME_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub enum Reserve {
    No,
    /// For `pick --wait`. A plain `pick` may still take such a GPU.
    Implied,
    Asked,
}

pub struct Turn {
    reservations: Reservations,
    reserve: Reserve,
    wanted: usize,
    since: Timestamp,
    tickets: Held,
    user_names: UserNames,
}

pub enum Outcome<'a> {
    Taken(Vec<&'a Gpu>, Held),
    /// With those that are another caller's.
    TooFew(Vec<(&'a Gpu, Objection)>),
}

fn ids<'a>(gpus: &[&'a Gpu]) -> Vec<&'a str> {
    gpus.iter().map(|gpu| &*gpu.id).collect()
}

impl Turn {
    pub fn new(reservations: Reservations, reserve: Reserve, wanted: usize) -> Self {
        let user_names = UserNames::new(NAME_TIMEOUT);
        let since = Timestamp::now();
        Self { reservations, reserve, wanted, since, tickets: Held::default(), user_names }
    }

    /// Queues for the GPUs that it would take of these, or for all if they are too few. So a
    /// caller that needs many is not overtaken for ever by those that need one.
    pub fn queue_for(&mut self, idle: &[&Gpu]) {
        let _lock = self.reservations.lock();
        let (available, _) = self.sort_out(idle);
        let chosen = closest(&available, self.wanted);
        self.tickets = self.reservations.queue(&ids(chosen.as_deref().unwrap_or(idle)), self.since);
    }

    pub fn take<'a>(&mut self, free: &[&'a Gpu]) -> io::Result<Outcome<'a>> {
        let _lock = self.reservations.lock();
        let (mut available, mut claimed) = self.sort_out(free);
        if self.reserve == Reserve::No && available.len() < self.wanted {
            let is_implied =
                |gpu: &Gpu| self.reservations.rival(&gpu.id).is_none_or(|it| it.implied);
            let implied = claimed.extract_if(.., |(gpu, _)| is_implied(gpu));
            available.extend(implied.map(|(gpu, _)| gpu).take(self.wanted - available.len()));
        }
        let Some(chosen) = closest(&available, self.wanted) else {
            return Ok(Outcome::TooFew(claimed));
        };
        let held = match self.reserve {
            Reserve::No => Ok(Held::default()),
            kind => self.reservations.reserve(&ids(&chosen), kind == Reserve::Implied),
        };
        match held {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                claimed.extend(chosen.into_iter().map(|gpu| (gpu, "just reserved".into())));
                Ok(Outcome::TooFew(claimed))
            }
            held => Ok(Outcome::Taken(chosen, held?)),
        }
    }

    /// Those that no other caller has a claim on, and the rest.
    fn sort_out<'a>(&mut self, gpus: &[&'a Gpu]) -> (Vec<&'a Gpu>, Vec<(&'a Gpu, Objection)>) {
        let awaited = match self.reserve {
            Reserve::No => Vec::new(),
            _ => self.reservations.awaited(&ids(gpus), self.since),
        };
        let (mut available, mut claimed) = (Vec::new(), Vec::new());
        for &gpu in gpus {
            if let Some(holder) = self.reservations.rival(&gpu.id) {
                let user = holder.uid.and_then(|uid| self.user_names.of(uid).value().cloned());
                let user = user.unwrap_or("another user".into());
                claimed.push((gpu, format!("reserved by {user}")));
            } else if awaited.contains(&&*gpu.id) {
                claimed.push((gpu, "another caller has waited longer".into()));
            } else {
                available.push(gpu);
            }
        }
        (available, claimed)
    }
}
