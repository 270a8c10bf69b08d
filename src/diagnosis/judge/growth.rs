//! Forecasts when steadily growing memory will run out.

use std::collections::{HashMap, VecDeque};

use crate::snapshot::Gpu;

/// The windows in which growth is looked for, in seconds. The longer windows find growth that comes
/// in steps.
const WINDOWS: [f64; 3] = [60.0, 180.0, 600.0];
/// A window that is too short for a forecast, as a program's start may look the same in it.
const SURGE_WINDOW: f64 = 15.0;
const SECONDS_APART: f64 = 3.0;
const PARTS: usize = 5;
/// Growth counts only at this load or more. A model that is being loaded grows as steadily as a
/// leak, but leaves the GPU with little to do.
const WORKING_PERCENT: f64 = 20.0;
/// How far the rise from one part of a window to the next may differ from the mean rise, as a share
/// of that mean.
const UNEVENNESS: f64 = 0.5;
/// The least that the last rise may be, as a share of the first. This rules out an allocator that
/// is warming up, which grows less and less.
const SLOWING: f64 = 0.8;
/// A forecast reaches no further than this many times its window, as memory use also wanders by
/// chance.
const REACH: f64 = 30.0;

struct Point {
    time: f64,
    used_bytes: f64,
    work: f64,
}

#[derive(Default)]
pub struct Growth {
    points: VecDeque<Point>,
    /// The memory that each process held at the last point, by PID.
    sizes: HashMap<u32, u64>,
    bytes_per_second: Option<f64>,
    /// Whether the growth of the last seconds would fill the memory within minutes.
    pub surges: bool,
}

impl Growth {
    /// Takes in a sample, and updates the rate of growth. `work` is the GPU's mean load over the
    /// last seconds.
    pub fn observe(&mut self, gpu: &Gpu, now: f64, work: f64) {
        let Some(used) = gpu.memory.used_bytes.get() else { return };
        if self.points.back().is_some_and(|last| now - last.time < SECONDS_APART) {
            return;
        }
        let work = self.work_of_grower(gpu).unwrap_or(work);
        self.points.push_back(Point { time: now, used_bytes: used as f64, work });
        let longest = WINDOWS[WINDOWS.len() - 1];
        while self.points.get(1).is_some_and(|second| now - second.time >= longest) {
            self.points.pop_front();
        }
        let points = &*self.points.make_contiguous();
        let free = gpu.memory.free_bytes.get().unwrap_or(u64::MAX) as f64;
        let rate =
            |window| steady_rate(points, window).filter(|rate| free / rate <= window * REACH);
        self.bytes_per_second = WINDOWS.into_iter().find_map(rate);
        self.surges = rate(SURGE_WINDOW).is_some();
    }

    /// On a shared GPU, returns the load of the process that has grown most, as the rest of the
    /// load is a neighbour's.
    fn work_of_grower(&mut self, gpu: &Gpu) -> Option<f64> {
        let processes = gpu.processes.items();
        let sizes = processes.iter().filter_map(|it| Some((it.pid, it.memory_bytes.get()?)));
        let earlier = std::mem::replace(&mut self.sizes, sizes.collect());
        let growth =
            |pid| self.sizes.get(pid)?.checked_sub(*earlier.get(pid)?).filter(|&it| it > 0);
        let growers = processes.iter().filter_map(|process| Some((growth(&process.pid)?, process)));
        let (_, grower) =
            growers.max_by_key(|&(bytes, _)| bytes).filter(|_| processes.len() > 1)?;
        grower.busy_percent.get()
    }

    pub fn full_in_seconds(&self, gpu: &Gpu) -> Option<u64> {
        Some((gpu.memory.free_bytes.get()? as f64 / self.bytes_per_second?) as u64)
    }
}

fn steady_rate(points: &[Point], window: f64) -> Option<f64> {
    let now = points.last()?.time;
    let start = points.iter().rposition(|point| now - point.time >= window)?;
    let size = Some((points.len() - start) / PARTS).filter(|&size| size > 0)?;
    let parts = points[points.len() - size * PARTS..].chunks(size);
    let (first, last) = (parts.clone().next()?, parts.clone().next_back()?);
    let works = |part: &[Point]| {
        part.iter().map(|point| point.work).sum::<f64>() >= WORKING_PERCENT * size as f64
    };
    // Compare each part's minimum, as memory that a step takes and gives back is not growth.
    let minimum =
        |part: &[Point]| part.iter().map(|point| point.used_bytes).fold(f64::MAX, f64::min);
    let minima: Vec<f64> = parts.clone().map(minimum).collect();
    let rises: Vec<f64> = minima.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let growth = minimum(last) - minimum(first);
    let mean = growth / rises.len() as f64;
    let is_steady = mean > 0.0
        && parts.clone().all(works)
        && rises.iter().all(|rise| (rise - mean).abs() <= mean * UNEVENNESS)
        && *rises.last()? >= rises.first()? * SLOWING;
    is_steady.then_some(growth / (last.first()?.time - first.first()?.time))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::units::GIB;
    use crate::snapshot::{Process, Reading};

    /// The memory in use, in GiB, as a function of the time.
    type Use = fn(f64) -> f64;

    /// Returns the forecast at each sample, for a GPU of 80 GiB.
    fn forecasts(seconds: u32, every: usize, work: f64, used: Use) -> Vec<Option<u64>> {
        let (mut growth, mut gpu) = (Growth::default(), Gpu::default());
        let forecast = |now: f64| {
            gpu.memory.set_pool(Ok(80 * GIB), Reading::Value((used(now) * GIB as f64) as u64));
            growth.observe(&gpu, now, work);
            growth.full_in_seconds(&gpu)
        };
        (0..=seconds).step_by(every).map(f64::from).map(forecast).collect()
    }

    #[test]
    fn a_leak_is_forecast_whether_it_is_smooth_in_steps_or_under_a_sawtooth() {
        let leaks: [Use; 3] = [
            |t| 20.0 + t / 20.0,
            |t| 20.0 + (t / 40.0).floor() * 2.0,
            |t| 20.0 + t / 20.0 + t % 4.0,
        ];
        for (leak, every) in leaks.into_iter().flat_map(|leak| [(leak, 1), (leak, 10)]) {
            let left = forecasts(660, every, 90.0, leak).pop().unwrap().unwrap();
            assert!((480..600).contains(&left), "{left}");
        }
        assert!(forecasts(80, 1, 90.0, leaks[0])[75].is_some());
    }

    #[test]
    fn a_model_that_loads_beside_a_busy_neighbour_is_no_leak() {
        let forecast = |load_of_grower: f64| {
            let (mut growth, mut gpu) = (Growth::default(), Gpu::default());
            let process = |pid, bytes, busy| Process {
                memory_bytes: Reading::Value(bytes),
                busy_percent: Reading::Value(busy),
                ..Process::new(pid)
            };
            for second in 0..100 {
                let both =
                    vec![process(1, GIB, 60.0), process(2, second * GIB / 4, load_of_grower)];
                gpu.processes = Reading::Value(both);
                gpu.memory.set_pool(Ok(80 * GIB), Reading::Value(GIB + second * GIB / 4));
                growth.observe(&gpu, second as f64, 99.0);
            }
            growth.full_in_seconds(&gpu)
        };
        assert!(forecast(3.0).is_none() && forecast(39.0).is_some());
    }

    #[test]
    fn loading_warming_up_wandering_and_a_second_job_are_no_leak() {
        let cases: [(f64, Use); 7] = [
            (6.0, |t| (t / 5.0).min(70.0)),
            (99.0, |t| (t * 2.0).min(70.0)),
            (95.0, |t| 60.0 - 40.0 * (-t / 20.0).exp()),
            (95.0, |t| 60.0 - 40.0 * (-t / 90.0).exp()),
            (95.0, |t| if t < 100.0 { 20.0 } else { 50.0 }),
            (95.0, |t| 20.0 + t % 30.0),
            (95.0, |t| 20.0 + 0.2 * (t / 60.0).sin()),
        ];
        for (number, (work, used)) in cases.into_iter().enumerate() {
            let first = forecasts(400, 1, work, used).iter().position(Option::is_some);
            assert_eq!(first, None, "case {number}");
        }
    }
}
