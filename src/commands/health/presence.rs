//! Whether the GPUs that should be there are.

use crate::model::health::Check;
use crate::model::health::findings::{Finding, Level};
use crate::model::input::gpu_selector::GpuSelector;
use crate::model::{Reason, Snapshot, Vendor, Why};

const FIND_THE_CARD: &str =
    "see `gputop doctor` and `lspci`; a card that has left the bus needs a reboot";

pub fn not_listed_in_time() -> Finding {
    Finding::new(Level::Fail, Check::Gpus, "the GPUs could not be listed in time")
        .advising("see `dmesg`")
}

/// `found` of the machine's `total` pass the filters.
pub fn unexpected_count(found: usize, total: usize, expected: usize) -> Option<Finding> {
    let finding = |level, how: &str| {
        Finding::new(level, Check::Gpus, format!("{found} GPUs {how}, and {expected} expected"))
    };
    if found == expected {
        None
    } else if found > expected {
        Some(finding(Level::Warning, "found").advising("check --expect"))
    } else if total >= expected {
        Some(finding(Level::Fail, "match the filters").advising("check --expect and --gpu"))
    } else {
        Some(finding(Level::Fail, "found").advising(FIND_THE_CARD))
    }
}

pub fn none_found(snapshot: &Snapshot) -> Finding {
    let is_late = |why: &&Why| matches!(why.reason, Reason::TimedOut | Reason::WarmingUp);
    let slow = snapshot.backends.iter().filter_map(|it| it.reason.as_ref()).find(is_late);
    let cause = slow.map(|why| format!(": {why}")).unwrap_or_default();
    Finding::new(Level::Fail, Check::Gpus, format!("no GPU found{cause}")).advising(FIND_THE_CARD)
}

/// Those that `--gpu` names and the machine lacks.
pub fn absent(wanted: &[GpuSelector], whole: &Snapshot) -> Vec<Finding> {
    let is_absent = |selector: &&GpuSelector| !whole.gpus.iter().any(|gpu| selector.matches(gpu));
    let finding = |selector| {
        Finding::new(Level::Fail, Check::Gpus, format!("there is no GPU {selector}"))
            .advising(FIND_THE_CARD)
    };
    wanted.iter().filter(is_absent).map(finding).collect()
}

/// A container or a job's cgroup hides GPUs in the same way, so this fails nothing.
pub fn unlisted(nvidia_cards: usize, whole: &Snapshot) -> Option<Finding> {
    let listed = whole.gpus.iter().filter(|gpu| gpu.vendor == Vendor::Nvidia).count();
    let text = format!("the nvidia driver has {nvidia_cards} cards, and lists {listed}");
    let finding = Finding::new(Level::Warning, Check::Gpus, text)
        .advising("unless a container or a job hides the rest, see `dmesg`");
    (1..nvidia_cards).contains(&listed).then_some(finding)
}
