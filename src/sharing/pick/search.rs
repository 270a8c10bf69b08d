//! Watches the GPUs until enough of them are free, and takes those.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;

use super::choice::{Choice, Objections, objections, vendor_of};
use super::claimant::{Claimant, Outcome};
use super::suitability::check;
use super::taken::Taken;
use super::watch::SharedWatch;
use super::{Among, Reserve, partitions};
use crate::backends::Demand;
use crate::command::{Context, Feed, warn};
use crate::input::quantity;
use crate::input::values::{longest_wait, positive};
use crate::snapshot::units::span;
use crate::snapshot::{Gpu, GpuKind, Vendor};

/// A GPU must be free for this long: one sample could fall between two bursts.
const IDLE_TIME: Duration = Duration::from_secs(2);
pub const SAMPLE_INTERVAL: Duration = Duration::from_millis(200);
/// The longest time between a waiting caller's samples. That caller must queue for a GPU before a
/// newcomer has watched it for [`IDLE_TIME`], and queueing takes up to one sample by the watcher
/// and one look at the watcher's postings.
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);
const POSTINGS_INTERVAL: Duration = Duration::from_millis(500);
/// How long a caller relies on the watcher's postings before it samples for itself, as the watcher
/// may see less than the caller can.
const LONGEST_REST: Duration = Duration::from_secs(300);

/// The GPUs of each sample, the newest first.
type Recent = VecDeque<(Instant, Vec<Gpu>)>;

#[derive(Args)]
pub struct NeedArgs {
    /// How many GPUs to take [default: 1]
    #[arg(short = 'n', long, value_name = "N", value_parser = positive)]
    pub number: Option<u32>,
    /// Also take GPUs in use, if their load is low and they have this much free, such as 40GiB
    #[arg(long, value_name = "SIZE", value_parser = quantity::size)]
    pub free: Option<u64>,
    /// Wait in turn until enough are free
    #[arg(long)]
    pub wait: bool,
    /// Wait, but fail after this time, such as 90s or 2h
    #[arg(long, value_name = "TIME", allow_negative_numbers = true, value_parser = longest_wait)]
    pub max_wait: Option<Duration>,
}

impl NeedArgs {
    pub fn waits(&self) -> bool {
        self.wait || self.max_wait.is_some()
    }

    pub fn is_given(&self) -> bool {
        self.number.is_some() || self.free.is_some() || self.waits()
    }
}

/// Takes the GPUs that `need` asks for, waiting if it allows. Also returns the feed of samples, for
/// a caller that goes on reading the GPUs.
/// That feed reads the vendors in `probed`, or all vendors if there are none.
pub fn take(
    context: &Context,
    need: &NeedArgs,
    among: Among,
    reserve: Reserve,
    probed: &[Vendor],
) -> Result<(Taken, Feed)> {
    let choice = Choice::new(context, vendor_of(context)?, among);
    let wanted = need.number.unwrap_or(1) as usize;
    let mut claimant = Claimant::new(choice.reservations(), reserve, wanted);
    let mut watch = SharedWatch::new(choice.reservations());
    let demand = |interval| Demand {
        peers: wanted > 1,
        choosing: Some(choice.vendor),
        ..Demand::gauges(interval)
    };
    let mut feed = Feed::for_choosing(context, probed, demand(SAMPLE_INTERVAL))?;
    let (started, mut recent, mut has_said_so) = (Instant::now(), Recent::new(), false);
    let time_left = || need.max_wait.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
    loop {
        let snapshot = feed.next().and_then(|mut batch| batch.pop()).context("sampling stopped")?;
        let machine = snapshot.gpus.clone();
        let candidates = choice.candidates(snapshot)?;
        choice.ensure_possible(&candidates, wanted, need.free)?;
        let mut must_wait = false;
        if need.waits() {
            let idle = candidates.iter().filter(|gpu| check(gpu, need.free).is_ok());
            must_wait = !claimant.queue_for(&best_first(idle));
            match among {
                Among::Gpus => watch.publish(&machine),
                Among::Partitions => watch.publish(&partitions::of(&machine)),
            }
        }
        let total = candidates.len();
        if !add_sample(&mut recent, candidates) && !must_wait {
            continue;
        }
        let (free, mut against) = split_free(&recent, need.free);
        let outcome = match must_wait {
            true => Outcome::TooFew(claimant.split_by_claim(&free).1),
            false => claimant.take(&free).context("cannot reserve GPUs")?,
        };
        match outcome {
            Outcome::Taken(gpus, held) => return Ok((Taken::new(&gpus, held, machine), feed)),
            Outcome::TooFew(claimed) => against.extend(claimed),
        }
        let left = total - against.len();
        let shortage = format!("{left} of {total} {} free, and {wanted} wanted", choice.noun());
        ensure!(need.waits(), choice.refusal(shortage, against));
        if let Some(longest) = need.max_wait.filter(|_| time_left().is_zero()) {
            let summary = format!("{shortage}, after {}", span(longest.as_secs_f64()));
            bail!(choice.refusal(summary, against));
        }
        if !std::mem::replace(&mut has_said_so, true) {
            warn(format_args!("{shortage}; waiting"));
        }
        let while_waiting = demand(context.interval().min(LONGEST_INTERVAL));
        if must_wait && watch.follow() {
            drop(feed);
            rest(&mut claimant, &mut watch, &recent[0].1, need, time_left().min(LONGEST_REST));
            recent.clear();
            feed = Feed::for_choosing(context, probed, while_waiting)?.silent();
        } else {
            feed.demand(while_waiting);
        }
    }
}

/// Keeps the caller's place in the queue from the watcher's postings, with no sampling. Returns
/// when the caller has to sample for itself.
fn rest(
    claimant: &mut Claimant,
    watch: &mut SharedWatch,
    candidates: &[Gpu],
    need: &NeedArgs,
    longest: Duration,
) {
    let (started, mut had_turn) = (Instant::now(), false);
    while started.elapsed() < longest {
        thread::sleep(POSTINGS_INTERVAL);
        if !watch.follow() {
            return;
        }
        let offered = candidates.iter().filter(|gpu| watch.offers(gpu, need.free));
        let has_turn = claimant.queue_for(&best_first(offered));
        // The turn must hold for two looks, as at the first an earlier caller may not have queued
        // yet.
        if has_turn && had_turn {
            return;
        }
        had_turn = has_turn;
    }
}

/// Adds a sample, and returns whether the samples cover [`IDLE_TIME`].
fn add_sample(recent: &mut Recent, gpus: Vec<Gpu>) -> bool {
    recent.push_front((Instant::now(), gpus));
    let oldest = recent.iter().position(|(then, _)| then.elapsed() >= IDLE_TIME);
    oldest.inspect(|oldest| recent.truncate(oldest + 1)).is_some()
}

/// Returns the GPUs that were free in every sample, and the objections to the others.
fn split_free(recent: &Recent, wanted_free: Option<u64>) -> (Vec<&Gpu>, Objections<'_>) {
    let latest = &recent[0].1;
    let against = objections(latest, |gpu| {
        let mut looks = recent.iter().flat_map(|(_, gpus)| gpus).filter(|look| look.id == gpu.id);
        looks.try_for_each(|look| check(look, wanted_free))
    });
    let free = latest.iter().filter(|gpu| against.iter().all(|(other, _)| other.id != gpu.id));
    (best_first(free), against)
}

/// Sorts discrete GPUs before integrated ones, and within each kind by most free memory.
fn best_first<'a>(gpus: impl Iterator<Item = &'a Gpu>) -> Vec<&'a Gpu> {
    let mut gpus: Vec<&Gpu> = gpus.collect();
    gpus.sort_by_key(|gpu| (gpu.kind == GpuKind::Integrated, Reverse(gpu.memory.free_bytes.get())));
    gpus
}
