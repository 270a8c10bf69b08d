//! Lets one of the waiting callers, the watcher, sample the GPUs for all of them.
//!
//! The watcher posts what each GPU has to offer. The other callers queue by those postings, and ask
//! the driver themselves only when their turn has come. If the postings stop, the first caller to
//! notice becomes the watcher.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::suitability::check;
use crate::sharing::reservations::{Held, Reservations, Vacancy};
use crate::snapshot::{Gpu, GpuState, Text};

pub struct SharedWatch {
    reservations: Reservations,
    /// The ids of all the GPUs, or all the partitions, in this caller's last sample.
    ids: Vec<Text>,
    /// A hash of the list of GPUs. Callers share a watcher only if they see the same list, as a
    /// container may hide GPUs.
    list: u64,
    /// The latest vacancy of each GPU, from a sample or from the watcher.
    vacancies: Vec<Vacancy>,
    /// This caller's postings, if it is the watcher.
    postings: Option<Held>,
}

impl SharedWatch {
    pub fn new(reservations: Reservations) -> Self {
        Self { reservations, ids: Vec::new(), list: 0, vacancies: Vec::new(), postings: None }
    }

    /// Takes in a sample that this caller took, and posts it unless another caller is the watcher.
    pub fn publish(&mut self, gpus: &[Gpu]) {
        // A lost GPU changes the hash, so that every caller samples again, and fails if too few
        // GPUs are left for it.
        let mut hasher = DefaultHasher::new();
        gpus.iter().for_each(|gpu| (&gpu.id, gpu.state == GpuState::Lost).hash(&mut hasher));
        self.list = hasher.finish();
        self.ids = gpus.iter().map(|gpu| gpu.id.clone()).collect();
        self.vacancies = gpus.iter().map(vacancy).collect();
        let _lock = self.reservations.lock();
        self.postings = None;
        if self.posted().is_none() {
            self.post();
        }
    }

    /// Takes in the watcher's postings. Returns false if this caller has to sample, because it is
    /// the watcher or has just become the watcher.
    pub fn follow(&mut self) -> bool {
        if self.postings.is_some() {
            return false;
        }
        // If no postings are found, look again under the lock: the watcher has none for a moment
        // while it renews them under that lock.
        let mut lock = None;
        let posted = self.posted().or_else(|| {
            lock = Some(self.reservations.lock());
            self.posted()
        });
        match posted {
            Some(vacancies) => self.vacancies = vacancies,
            None => self.post(),
        }
        self.postings.is_none()
    }

    pub fn offers(&self, gpu: &Gpu, wanted_free: Option<u64>) -> bool {
        let mut known = self.ids.iter().zip(&self.vacancies);
        known.find(|(id, _)| **id == gpu.id).is_some_and(|(_, vacancy)| {
            wanted_free.map_or(vacancy.is_idle, |wanted| vacancy.shared_bytes >= wanted.max(1))
        })
    }

    fn posted(&self) -> Option<Vec<Vacancy>> {
        self.reservations.posted(self.list, self.ids.len())
    }

    fn post(&mut self) {
        self.postings = Some(self.reservations.post(self.list, &self.vacancies));
    }
}

fn vacancy(gpu: &Gpu) -> Vacancy {
    let shared = gpu.memory.free_bytes.get().filter(|_| check(gpu, Some(0)).is_ok());
    Vacancy { is_idle: check(gpu, None).is_ok(), shared_bytes: shared.unwrap_or(0) }
}
