//! Reads PCIe traffic from `pcie_bw`, which cards before Navi have. A read blocks for a second
//! while the driver counts packets, so it runs on a worker.

use std::thread;
use std::time::{Duration, Instant};

use crate::backends::Demand;
use crate::platform::linux::sysfs::Dir;
use crate::platform::worker::Worker;
use crate::snapshot::{Attempt, Reason, Why};

/// A count begins this long before the sample that it is for.
const LEAD: Duration = Duration::from_millis(1200);
const MAX_AGE: Duration = Duration::from_millis(2500);
const OVERDUE: Duration = Duration::from_secs(3);
const COUNTING: Why = Why::new(Reason::WarmingUp, "the driver counts PCIe packets for a second");
const SILENT: Why = Why::new(Reason::TimedOut, "pcie_bw is not answering");

/// Bytes per second, received and sent.
type Rates = Attempt<(u64, u64)>;

struct Count {
    ended: Instant,
    rates: Rates,
}

pub struct Traffic {
    /// The worker that reads `pcie_bw`. Its question is the time to wait before counting.
    worker: Option<Worker<Duration, Count>>,
    latest: Option<Count>,
}

impl Traffic {
    pub fn new(device: &Dir) -> Self {
        let device = device.clone();
        let worker = device.has("pcie_bw").then(|| {
            Worker::spawn("pcie_bw", move || {
                let device = device.clone();
                move |delay| {
                    thread::sleep(delay);
                    let rates = read(&device);
                    Count { ended: Instant::now(), rates }
                }
            })
        });
        Self { worker, latest: None }
    }

    /// Returns the rates of the count that has just finished, and schedules the next. It never
    /// waits.
    pub fn rates(&mut self, demand: Demand) -> Rates {
        let worker = self
            .worker
            .as_mut()
            .ok_or(Reason::Unsupported.because("this card does not count PCIe traffic"))?;
        if let Some(answer) = worker.answer(Instant::now()) {
            self.latest = Some(answer?);
        }
        if !demand.link_rates {
            return Err(Why::NOT_SHOWN);
        }
        let delay = demand.interval.saturating_sub(LEAD);
        worker.ask(delay);
        match &self.latest {
            Some(count) if count.ended.elapsed() <= MAX_AGE => count.rates.clone(),
            _ if worker.pending_for() > delay + OVERDUE => Err(SILENT),
            _ => Err(COUNTING),
        }
    }
}

/// Reads one count. Every packet is assumed to be full, so the rates are upper estimates.
fn read(device: &Dir) -> Rates {
    let text = device.text("pcie_bw")?;
    let numbers: Vec<u64> = text.split_whitespace().map_while(|word| word.parse().ok()).collect();
    match *numbers {
        [received, sent, payload] => received.checked_mul(payload).zip(sent.checked_mul(payload)),
        _ => None,
    }
    .ok_or(Reason::Failed.because("pcie_bw does not hold three counts"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        assert!(crate::testing::fuzz_files(&[("pcie_bw", "1200 3400 256")], read).is_ok());
    }
}
