//! Finds out for whom a GPU is reserved.

use std::time::Duration;

use super::reservations::Reservations;
use crate::backends::Demand;
use crate::diagnosis::judge::Judge;
use crate::platform::{Root, UserNames};
use crate::snapshot::Snapshot;
use crate::snapshot::gpu::Reservation;
use crate::sources::local::Extension;
use crate::sources::periodic::Timeouts;

pub const NAME_TIMEOUT: Duration = Duration::from_millis(200);

/// Marks the reserved GPUs in each snapshot, with the user who has reserved them.
pub struct Owners {
    reservations: Reservations,
    names: UserNames,
}

impl Owners {
    pub fn new(root: &Root) -> Self {
        Self { reservations: Reservations::of(root), names: UserNames::new(NAME_TIMEOUT) }
    }
}

impl Extension for Owners {
    fn extend(&mut self, snapshot: &mut Snapshot, _: &mut Judge, _: Timeouts, _: Demand) {
        for gpu in &mut snapshot.gpus {
            gpu.reservation = self.reservations.holder(&gpu.id).map(|holder| Reservation {
                user: holder.uid.and_then(|uid| self.names.of(uid).value().cloned()),
            });
        }
    }
}
