//! Stores the parts of a summary, with each host, GPU, process and job written only once.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::packing::{pack, unpack};
use crate::history::tally::{Cast, GpuSums, GpuTally, HostTally};
use crate::snapshot::moment::Moment;
use crate::snapshot::{Gpu, Job, Process, Snapshot, Text, wire};

pub enum Part {
    /// A sample that does not follow on from one of the same file. How much time it stands for
    /// depends on the other files of a report, so it is kept as it is.
    Sample(Snapshot),
    /// A tally, and the time of the sample before its first.
    Tally(HostTally, Moment),
}

impl Part {
    pub fn start(&self) -> Timestamp {
        match self {
            Self::Sample(snapshot) => snapshot.time,
            Self::Tally(tally, _) => tally.start.0,
        }
    }

    /// Calls `see` with snapshots that together have all the part's GPUs, processes and jobs.
    pub fn each_cast(&self, mut see: impl FnMut(&Snapshot)) {
        match self {
            Self::Sample(snapshot) => see(snapshot),
            Self::Tally(tally, _) => {
                tally.gpus.iter().flatten().for_each(|GpuTally { cast, .. }| {
                    let empty = Snapshot::new(tally.host.time, tally.host.host.clone());
                    see(&Snapshot {
                        gpus: vec![cast.gpu.clone()],
                        jobs: cast.jobs.clone(),
                        ..empty
                    });
                })
            }
        }
    }

    /// Returns the times of the first and the last sample that the part rests on.
    pub fn reach(&self) -> [Timestamp; 2] {
        match self {
            Self::Sample(snapshot) => [snapshot.time; 2],
            Self::Tally(tally, before) => [before.0, tally.end().0],
        }
    }
}

/// A [`Part`], with a number from the [`Casts`] in place of each identity.
#[derive(Serialize, Deserialize)]
enum StoredPart {
    Sample(String),
    Tally { host: usize, times: [Moment; 3], samples: u64, gpus: Vec<Vec<StoredGpu>> },
}

#[derive(Serialize, Deserialize)]
struct StoredGpu {
    gpu: usize,
    processes: Option<Vec<usize>>,
    jobs: Vec<usize>,
    sums: GpuSums,
}

/// The identities are in JSON, as the types of a snapshot suit only that format.
#[derive(Default, Serialize, Deserialize)]
pub struct Casts {
    hosts: Table<Snapshot>,
    gpus: Table<Gpu>,
    processes: Table<Process>,
    jobs: Table<Job>,
}

#[derive(Serialize, Deserialize)]
struct Table<T> {
    items: Vec<T>,
    /// The number of each item that was added since the table was unpacked, by its JSON.
    #[serde(skip)]
    numbers: HashMap<String, usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { items: Vec::new(), numbers: HashMap::new() }
    }
}

impl<T: Clone + Serialize> Table<T> {
    fn number_of(&mut self, item: T) -> Result<usize> {
        let number = self.numbers.entry(serde_json::to_string(&item)?).or_insert_with(|| {
            self.items.push(item);
            self.items.len() - 1
        });
        Ok(*number)
    }

    fn numbers_of(&mut self, items: Vec<T>) -> Result<Vec<usize>> {
        items.into_iter().map(|item| self.number_of(item)).collect()
    }

    fn get(&self, number: usize) -> Result<T> {
        self.items.get(number).cloned().context("the summary refers to what it lacks")
    }

    fn get_all(&self, numbers: &[usize]) -> Result<Vec<T>> {
        numbers.iter().map(|&number| self.get(number)).collect()
    }
}

impl Casts {
    pub fn pack(&self) -> Result<Vec<u8>> {
        Ok(pack(&serde_json::to_vec(self)?)?)
    }

    pub fn unpack(packed: &[u8]) -> Result<Self> {
        Ok(serde_json::from_str(&String::from_utf8(unpack(packed)?)?)?)
    }

    pub fn pack_parts(&mut self, parts: Vec<Part>) -> Result<Vec<u8>> {
        let stored: Result<Vec<_>> = parts.into_iter().map(|part| self.store(part)).collect();
        Ok(pack(&postcard::to_stdvec(&stored?)?)?)
    }

    pub fn unpack_parts(&self, packed: &[u8]) -> Result<Vec<Part>> {
        let stored: Vec<StoredPart> = postcard::from_bytes(&unpack(packed)?)?;
        stored.into_iter().map(|part| self.restore(part)).collect()
    }

    fn store(&mut self, part: Part) -> Result<StoredPart> {
        let (tally, before) = match part {
            Part::Tally(tally, before) => (tally, before),
            Part::Sample(snapshot) => {
                let line =
                    wire::encode_within_limits(snapshot).map_err(|why: Text| anyhow!(why))?;
                return Ok(StoredPart::Sample(String::from_utf8(line)?));
            }
        };
        let (times, samples) = ([before, tally.start, tally.end()], tally.samples);
        let host = self.hosts.number_of(Snapshot { time: Timestamp::UNIX_EPOCH, ..tally.host })?;
        let of_gpu = |all: Vec<GpuTally>| all.into_iter().map(|it| self.store_gpu(it)).collect();
        let gpus = tally.gpus.into_iter().map(of_gpu).collect::<Result<_>>()?;
        Ok(StoredPart::Tally { host, times, samples, gpus })
    }

    fn store_gpu(&mut self, tally: GpuTally) -> Result<StoredGpu> {
        let Cast { mut gpu, jobs } = tally.cast;
        let processes = std::mem::take(&mut gpu.processes).value_mut().map(std::mem::take);
        Ok(StoredGpu {
            gpu: self.gpus.number_of(gpu)?,
            processes: processes.map(|all| self.processes.numbers_of(all)).transpose()?,
            jobs: self.jobs.numbers_of(jobs)?,
            sums: tally.sums,
        })
    }

    fn restore(&self, part: StoredPart) -> Result<Part> {
        Ok(match part {
            StoredPart::Sample(line) => {
                Part::Sample(wire::decode(line.as_bytes()).ok().context("a sample is damaged")?)
            }
            StoredPart::Tally { host, times: [before, start, end], samples, gpus } => {
                let host = Snapshot { time: end.0, ..self.hosts.get(host)? };
                let of_gpu = |all: Vec<_>| all.into_iter().map(|it| self.restore_gpu(it)).collect();
                let gpus = gpus.into_iter().map(of_gpu).collect::<Result<_>>()?;
                Part::Tally(HostTally { host, start, samples, gpus }, before)
            }
        })
    }

    fn restore_gpu(&self, stored: StoredGpu) -> Result<GpuTally> {
        let processes = stored.processes.map(|all| self.processes.get_all(&all)).transpose()?;
        let gpu = Gpu { processes: processes.into(), ..self.gpus.get(stored.gpu)? };
        Ok(GpuTally {
            cast: Cast { gpu, jobs: self.jobs.get_all(&stored.jobs)? },
            sums: stored.sums,
        })
    }
}
