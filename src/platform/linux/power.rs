//! A card's runtime power management, from files whose reading does not wake it.

use std::time::Duration;

use super::devices::Device;
use super::sysfs::field;
use crate::snapshot::Text;
use crate::snapshot::gpu::AwakeCause;

impl Device {
    /// Whether reading the device would wake it, which is true only of a GPU on PCI. An NPU, or a
    /// GPU on a system on a chip, suspends between two frames, and nothing that gputop reads wakes
    /// it. So such a device is never taken for asleep, or left alone to fall asleep.
    fn is_woken_by_reads(&self) -> bool {
        self.pci.is_some() && !self.is_npu()
    }

    pub fn is_suspended(&self) -> bool {
        let status = || self.dir.text("power/runtime_status");
        self.is_woken_by_reads() && matches!(status().as_deref(), Ok("suspended" | "suspending"))
    }

    /// Whether the kernel would suspend the card if it were left alone.
    pub fn may_suspend(&self) -> bool {
        self.awake_cause() == Some(AwakeCause::Clients)
            && self.dir.is("power/runtime_status", "active")
    }

    /// Returns what keeps the card from suspending, or `None` if it can never suspend or sysfs does
    /// not say.
    pub fn awake_cause(&self) -> Option<AwakeCause> {
        let control = self.is_woken_by_reads().then(|| self.dir.text("power/control"))?.ok()?;
        if self.driver_is("nvidia") && self.can_never_suspend() {
            return None;
        }
        let delay = self.dir.number::<i64>("power/autosuspend_delay_ms");
        Some(if let Some(connector) = self.enabled_connector() {
            AwakeCause::Display(connector)
        } else if control != "auto" || delay.is_ok_and(|milliseconds| milliseconds < 0) {
            AwakeCause::Policy
        } else if self.driver_is("nvidia") && !self.has_runtime_d3() {
            AwakeCause::Driver
        } else {
            AwakeCause::Clients
        })
    }

    pub fn autosuspend_delay(&self) -> Option<Duration> {
        let milliseconds = self.dir.number::<u32>("power/autosuspend_delay_ms").ok()?;
        Some(Duration::from_millis(milliseconds.into()))
    }

    /// Returns the name of a connector that is enabled. Connectors are folders such as
    /// `card1-HDMI-A-1`.
    fn enabled_connector(&self) -> Option<Text> {
        let (_, node) = self.primary.as_ref()?;
        node.names().iter().find_map(|folder| {
            let (_, connector) = folder.strip_prefix("card")?.split_once('-')?;
            node.join(folder).is("enabled", "enabled").then(|| Text::new(connector))
        })
    }

    /// Returns a field of the power report that only NVIDIA's driver has, or an empty string.
    fn nvidia_power(&self, name: &str) -> String {
        let report = self.root.dir("proc/driver/nvidia/gpus").join(&*self.id).text("power");
        field(&report.unwrap_or_default(), name, ':').unwrap_or_default().to_owned()
    }

    /// Whether NVIDIA's driver will suspend the card. `power/control` does not tell, because
    /// distributions set it to `auto` on every NVIDIA card.
    fn has_runtime_d3(&self) -> bool {
        self.nvidia_power("Runtime D3 status").starts_with("Enabled")
    }

    /// Whether the card lacks both ways of putting its memory to sleep, as a data-centre card does.
    fn can_never_suspend(&self) -> bool {
        let lacks = |way| self.nvidia_power(way) == "Not Supported";
        lacks("Video Memory Self Refresh") && lacks("Video Memory Off") && !self.has_runtime_d3()
    }
}
