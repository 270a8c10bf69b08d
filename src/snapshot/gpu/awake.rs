//! What keeps an idle discrete GPU from being suspended.

use super::Gpu;
use crate::snapshot::text::join;
use crate::snapshot::{Process, Text};

const MAX_NAMED_PROCESSES: usize = 3;

/// Why an idle discrete GPU is not suspended.
#[derive(Clone, Debug, PartialEq)]
pub enum AwakeCause {
    /// A screen is attached to the connector of this name.
    Display(Text),
    /// The kernel's runtime power management is off for the GPU.
    Policy,
    /// The driver will not suspend the GPU.
    Driver,
    WakeFlag,
    /// The GPU's processes hold it open. This cause is assumed when none of the others applies.
    Clients,
}

impl Gpu {
    /// A clause that says what keeps the GPU awake, if that is known.
    pub fn awake_text(&self) -> Option<String> {
        Some(match self.awake_cause.as_ref()? {
            AwakeCause::Display(connector) => format!("kept awake by the display on {connector}"),
            AwakeCause::Policy => "kept awake as runtime power management is off".into(),
            AwakeCause::Driver => "kept awake as the driver's runtime D3 is off".into(),
            AwakeCause::WakeFlag => "kept awake by --wake".into(),
            AwakeCause::Clients => format!("awake and held open by {}", self.holders()?),
        })
    }

    /// Names the newest processes. A desktop's own programs are older than one that strays onto
    /// the GPU, and sizes are unknown while it rests.
    fn holders(&self) -> Option<String> {
        let mut processes: Vec<&Process> = self.processes.items().iter().collect();
        processes.sort_by_key(|process| std::cmp::Reverse((process.start_ticks, process.pid)));
        let name = |process: &&Process| match process.name.value() {
            Some(name) => name.to_string(),
            None => format!("PID {}", process.pid),
        };
        let others = processes.len().checked_sub(MAX_NAMED_PROCESSES).filter(|&count| count > 0);
        let names = processes.iter().take(MAX_NAMED_PROCESSES).map(name);
        let names = join(names.chain(others.map(|count| format!("{count} more"))), " and ");
        (!names.is_empty()).then_some(names)
    }
}
