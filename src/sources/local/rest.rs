//! Decides when to pause the reading of an idle card. Each read restarts the card's autosuspend
//! timer, so a monitor that never pauses never lets the card sleep.

use std::time::{Duration, Instant};

use crate::platform::Device;
use crate::snapshot::reading::Explained;
use crate::snapshot::{Gpu, Reading, Reason};

const IDLE_BEFORE_REST: Duration = Duration::from_secs(2);
/// No pause begins before this many readings. The first snapshot needs two, however long a slow
/// neighbouring GPU delays the second.
const READINGS_BEFORE_REST: u32 = 2;
/// The autosuspend delay assumed for drivers that keep their own timer, as NVIDIA's does.
const ASSUMED_DELAY: Duration = Duration::from_secs(10);
const MARGIN: Duration = Duration::from_secs(3);
const RECHECK_POLICY: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(600);
const MAX_DOUBLINGS: u32 = 5;
/// A GPU that is awake for up to this share of the time counts as unused, as gputop's own reads
/// take it out of its idle state for moments.
const UNUSED_AWAKE_PERCENT: f64 = 5.0;

#[derive(Default)]
pub struct Rest {
    /// Since when the card has been idle, and for how many readings.
    idle: Option<(Instant, u32)>,
    pause_ends: Option<Instant>,
    /// The processes that had the card open at the last scan.
    holders: Option<Vec<u32>>,
    not_before: Option<Instant>,
    /// Whether the last pause ran out with the card still awake, and no reading has yet shown why.
    stayed_awake: bool,
    failed_rests: u32,
}

impl Rest {
    pub fn observe(&mut self, gpu: &Gpu, may_rest: bool, now: Instant) {
        let Some(idle) = is_idle(gpu) else { return self.interrupt() };
        // Put off the next pause only if the card stayed awake while idle. A card that had work to
        // do may still be able to sleep.
        if std::mem::take(&mut self.stayed_awake) && idle {
            self.not_before = Some(now + FIRST_RETRY * (1 << self.failed_rests));
            self.failed_rests = (self.failed_rests + 1).min(MAX_DOUBLINGS);
        }
        let (since, readings) = self.idle.unwrap_or((now, 0));
        self.idle = (may_rest && idle).then_some((since, readings.saturating_add(1)));
    }

    /// Whether the last reading counts towards a rest.
    pub fn is_idle(&self) -> bool {
        self.idle.is_some()
    }

    /// Restarts the count of idle time, as a card that cannot be read is not known to be idle.
    pub fn interrupt(&mut self) {
        self.idle = None;
    }

    /// Whether a pause is under way or near, so that it matters who has the card open.
    pub fn watches_holders(&self, device: &Device, now: Instant) -> bool {
        self.pause_ends.is_some()
            || (self.idle.is_some() && self.is_allowed(now) && device.may_suspend())
    }

    /// Whether to leave the card unread in this sample. `holders` are the processes that have the
    /// card open.
    pub fn continues(&mut self, device: &Device, holders: Option<Vec<u32>>, now: Instant) -> bool {
        let newcomer = holders.is_some_and(|holders| {
            let is_new = |pid| self.holders.as_ref().is_some_and(|before| !before.contains(pid));
            let any = holders.iter().any(is_new);
            self.holders = Some(holders);
            any
        });
        let Some(end) = self.pause_ends else { return !newcomer && self.begins(device, now) };
        if !newcomer && now < end {
            return true;
        }
        self.pause_ends = None;
        self.idle = None;
        self.stayed_awake = !newcomer;
        false
    }

    fn is_allowed(&self, now: Instant) -> bool {
        self.not_before.is_none_or(|time| now >= time)
    }

    fn begins(&mut self, device: &Device, now: Instant) -> bool {
        let idle_enough = self.idle.is_some_and(|(since, readings)| {
            now - since >= IDLE_BEFORE_REST && readings >= READINGS_BEFORE_REST
        });
        if !idle_enough || !self.is_allowed(now) {
            return false;
        }
        if !device.may_suspend() {
            self.not_before = Some(now + RECHECK_POLICY);
            return false;
        }
        self.pause_ends = Some(now + device.autosuspend_delay().unwrap_or(ASSUMED_DELAY) + MARGIN);
        true
    }
}

/// Whether the GPU is idle, or `None` while its load is unknown.
fn is_idle(gpu: &Gpu) -> Option<bool> {
    let never_measured =
        gpu.busy_percent.missing().is_some_and(|why| why.reason == Reason::Unsupported);
    // A partial load leaves out hidden processes, so their work is detected by the time that the
    // GPU spends awake.
    let residency = gpu.counters.value().and_then(|counters| counters.get("idle_residency"));
    let hidden_work = match (&gpu.busy_percent, residency.map(Reading::attempt)) {
        (Reading::Partial(..), Some(Ok(_))) => gpu.awake_percent() > Some(UNUSED_AWAKE_PERCENT),
        (Reading::Partial(..), Some(Err(why))) if why.reason == Reason::WarmingUp => return None,
        _ => false,
    };
    let work = gpu.work_percent().or(never_measured.then_some(0.0))?;
    Some(work == 0.0 && !gpu.has_compute_job() && !hidden_work)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::Root;
    use crate::platform::linux::devices::PciId;
    use crate::snapshot::{Attempt, Why};

    /// Returns the seconds at which a pause begins, on a card that may suspend but never does.
    fn pauses(
        seconds: impl Iterator<Item = u64>,
        busy: impl Fn(u64) -> f64,
        client_comes: u64,
    ) -> Vec<u64> {
        pauses_with_delay("", seconds, busy, client_comes)
    }

    fn pauses_with_delay(
        milliseconds: &str,
        seconds: impl Iterator<Item = u64>,
        busy: impl Fn(u64) -> f64,
        client_comes: u64,
    ) -> Vec<u64> {
        let folder = tempfile::tempdir().unwrap();
        let dir = Root::at(folder.path()).dir("");
        std::fs::create_dir(dir.join("power").path()).unwrap();
        for (name, text) in [
            ("power/control", "auto"),
            ("power/runtime_status", "active"),
            ("power/autosuspend_delay_ms", milliseconds),
        ] {
            std::fs::write(dir.join(name).path(), text).unwrap();
        }
        let device = Device {
            id: "card".into(),
            root: Root::default(),
            dir,
            driver: None,
            pci: Some(PciId { vendor: 0x1002, device: 0x7480 }),
            primary: None,
            render_minor: None,
            accel_minor: None,
            compatible: Vec::new(),
        };
        let (mut rest, start, mut was_resting) = (Rest::default(), Instant::now(), false);
        let begins = |&second: &u64| {
            let now = start + Duration::from_secs(second);
            let holders = if second < client_comes { vec![] } else { vec![42] };
            let resting = rest.continues(&device, Some(holders), now);
            if !resting {
                let gpu = Gpu { busy_percent: Reading::Value(busy(second)), ..Gpu::default() };
                rest.observe(&gpu, true, now);
            }
            !std::mem::replace(&mut was_resting, resting) && resting
        };
        seconds.filter(begins).collect()
    }

    #[test]
    fn a_device_that_never_sleeps_is_left_alone_ever_more_rarely() {
        assert_eq!(pauses(0..3600, |_| 0.0, 0), [2, 615, 1828]);
    }

    #[test]
    fn a_pause_lasts_for_the_devices_own_delay_and_a_negative_one_forbids_it() {
        // The second pause follows the first by the delay, its margin, and a back-off of ten
        // minutes.
        assert_eq!(pauses_with_delay("60000", 0..700, |_| 0.0, 0), [2, 2 + 60 + 3 + 600]);
        assert_eq!(pauses_with_delay("-1", 0..700, |_| 0.0, 0), [0; 0]);
    }

    #[test]
    fn no_load_in_view_is_idleness_only_if_the_gpu_does_idle() {
        let idle_at = |residency: Attempt<f64>| {
            is_idle(&Gpu {
                busy_percent: Reading::Partial(0.0, Reason::Permission.because("hidden").into()),
                counters: Reading::Value([("idle_residency".into(), residency.into())].into()),
                ..Gpu::default()
            })
        };
        assert_eq!(idle_at(Ok(20.0)), Some(false));
        assert_eq!(idle_at(Ok(99.5)), Some(true));
        assert_eq!(idle_at(Err(Why::NEEDS_TWO_SAMPLES)), None);
    }

    #[test]
    fn work_during_a_pause_does_not_put_off_the_next() {
        let busy = |second| if (5..30).contains(&second) { 50.0 } else { 0.0 };
        assert_eq!(pauses(0..60, busy, 0), [2, 32]);
    }

    #[test]
    fn the_second_reading_is_taken_however_late() {
        assert_eq!(pauses([0, 5, 6].into_iter(), |_| 0.0, 0), [6]);
    }

    #[test]
    fn a_client_that_comes_as_a_pause_is_due_gets_a_reading() {
        assert_eq!(pauses(0..5, |_| 0.0, 2), [3]);
    }
}
