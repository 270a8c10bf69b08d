//! Load, clock, power and throttling, from IOReport's channels.

use super::raw::{Channel, Sample};
use crate::snapshot::reading::{computed_percent, within};
use crate::snapshot::{Attempt, Reason, Throttle, Why};

const STATES: &str = "GPUPH";
const ENERGY: &str = "GPU Energy";
/// For each limit, its channel and the state that the channel is in while the limit is not acting.
const LIMITS: [(Throttle, &str, &str); 2] =
    [(Throttle::Thermal, "GPU_CLTM", "NO_CLTM"), (Throttle::Power, "GPU_PPM", "100%")];
/// The highest believable power, which is several times what any Mac draws.
const MAX_WATTS: f64 = 1000.0;

const NO_CLOCK: Why = Why::new(Reason::Unsupported, "the chip's table of clocks lacks its state");
const NO_TIME: Why = Why::new(Reason::Failed, "IOReport counted no time");

impl Channel {
    /// Returns each state's share of the time. IOReport gives a negative time to mean none.
    fn shares(&self) -> Attempt<Vec<f64>> {
        let times = self.states.iter().map(|&(_, time)| time.max(0) as f64);
        let all = Some(times.clone().sum::<f64>()).filter(|&all| all > 0.0).ok_or(NO_TIME)?;
        Ok(times.map(|time| time / all).collect())
    }

    fn share_outside(&self, state: &str) -> Attempt<f64> {
        let place = self.states.iter().position(|(name, _)| name == state);
        let unknown = || Reason::Unsupported.because(format!("IOReport has no state {state}"));
        Ok(1.0 - self.shares()?[place.ok_or_else(unknown)?])
    }
}

impl Sample {
    pub fn interval(&self) -> Attempt<f64> {
        self.seconds.filter(|&seconds| seconds > 0.0).ok_or(Why::NEEDS_TWO_SAMPLES)
    }

    fn channel(&self, name: &str) -> Attempt<&Channel> {
        self.interval()?;
        let absent = || Reason::Unsupported.because(format!("IOReport has no channel {name}"));
        self.channels.get(name).ok_or_else(absent)
    }

    pub fn powered_percent(&self) -> Attempt<f64> {
        self.channel(STATES)?.share_outside("OFF").map(computed_percent)
    }

    /// Returns the mean clock over the time that the GPU was powered.
    pub fn clock_mhz(&self, table: &[f64]) -> Attempt<u64> {
        let shares = self.channel(STATES)?.shares()?;
        let (mut sum, mut on) = (0.0, 0.0);
        // Every chip has 15 states beside `OFF`, and a small chip leaves the last ones unused.
        for (state, share) in shares.into_iter().enumerate().skip(1).filter(|it| it.1 > 0.0) {
            sum += share * table.get(state).filter(|&&mhz| mhz > 0.0).ok_or(NO_CLOCK)?;
            on += share;
        }
        Ok(if on > 0.0 { (sum / on).round() as u64 } else { 0 })
    }

    pub fn watts(&self) -> Attempt<f64> {
        let channel = self.channel(ENERGY)?;
        let joules_each = match channel.unit.trim() {
            "nJ" => 1e-9,
            "uJ" => 1e-6,
            "mJ" => 1e-3,
            other => return Err(Reason::Failed.because(format!("its energy is in {other:?}"))),
        };
        let energy = channel.value.filter(|&value| value != i64::MIN).ok_or(Why::NOT_REPORTED)?;
        let watts = energy as f64 * joules_each / self.interval()?;
        // The power is kept to the milliwatt, as an idle GPU draws only a tenth of a watt.
        within((watts * 1e3).round() / 1e3, 0.0, MAX_WATTS)
    }

    /// Returns the limits that held the GPU back for more than half of the time.
    pub fn throttle(&self) -> Attempt<Vec<Throttle>> {
        let shares = LIMITS
            .map(|(cause, channel, free)| Ok((cause, self.channel(channel)?.share_outside(free)?)));
        if let [Err(why), Err(_)] = &shares {
            return Err(Why::clone(why));
        }
        let known = shares.into_iter().flatten();
        Ok(known.filter(|&(_, share)| share > 0.5).map(|(cause, _)| cause).collect())
    }
}
