//! The exact commands that fix a finding on this machine.

use std::path::Path;

use crate::backends::Options;
use crate::platform::native::capabilities;
use crate::platform::{Device, DeviceList, Root, is_container};
use crate::snapshot::fix::shell_word;
use crate::snapshot::{Fix, Why};

pub const HOST_PIDS: &str = "docker run --pid=host ...   # in Kubernetes, hostPID: true";
/// The highest `perf_event_paranoid` of the mainline kernel. Debian and Ubuntu patch in higher
/// levels, at which `CAP_PERFMON` is not enough.
const STRICTEST_MAINLINE_PARANOIA: i32 = 2;

/// Facts about the machine that gputop runs on, beyond those in its snapshot.
pub struct ThisMachine {
    pub root: Root,
    pub devices: Vec<Device>,
    pub names_nvml: bool,
    pub in_container: bool,
    pub is_root: bool,
    pub has_perfmon: bool,
    /// The path of this binary, quoted for a shell, in a form that `sudo` finds too.
    pub program: String,
}

impl ThisMachine {
    pub fn new(options: &Options) -> Self {
        let root = options.root.clone();
        Self {
            devices: DeviceList::new(&root).devices(),
            names_nvml: options.nvml_library.is_some(),
            in_container: is_container(&root),
            is_root: rustix::process::geteuid().is_root(),
            has_perfmon: capabilities::has_perfmon(),
            program: std::env::current_exe().map_or_else(|_| "gputop".into(), |path| quoted(&path)),
            root,
        }
    }

    fn paranoia(&self) -> Option<i32> {
        self.root.dir("proc/sys/kernel").number("perf_event_paranoid").ok()
    }

    /// Returns the commands of a fix, in the order in which to run them. There are none if the fix
    /// is already in place, or if this file knows no command for it.
    pub fn commands(&self, fix: &Fix) -> Vec<String> {
        match fix {
            Fix::Wake => vec![format!("{} doctor --wake", self.program)],
            Fix::Perfmon | Fix::PerfCounters => self.grant_perfmon(),
            Fix::RunAsRoot | Fix::SeeOtherUsers if !self.is_root => {
                vec![format!("sudo {}", self.program)]
            }
            // Root in a container may not look at other users' descriptors.
            Fix::SeeOtherUsers if self.in_container => {
                vec!["docker run --cap-add SYS_PTRACE ...".into()]
            }
            Fix::RunAsRoot | Fix::SeeOtherUsers | Fix::BindDriver => Vec::new(),
            Fix::ResetGpu => vec!["sudo nvidia-smi --gpu-reset".into()],
            Fix::Run(command) => vec![match command.then {
                Some(then) => format!("{}   # and {then}", command.line),
                None => command.line.to_string(),
            }],
        }
    }

    /// Returns the reason's text, without any advice that the fix's commands would repeat.
    pub fn cause(&self, why: &Why) -> String {
        match (&why.fix, self.paranoia()) {
            (Some(Fix::Run(command)), _) => command.cause.to_string(),
            (Some(Fix::ResetGpu), _) => "the GPU needs a reset".into(),
            (Some(Fix::PerfCounters), Some(level)) => {
                format!("{why}, as kernel.perf_event_paranoid is {level}")
            }
            _ => why.to_string(),
        }
    }

    fn grant_perfmon(&self) -> Vec<String> {
        let mut steps = Vec::new();
        if self.paranoia().is_some_and(|level| level > STRICTEST_MAINLINE_PARANOIA) {
            let setting = format!("kernel.perf_event_paranoid={STRICTEST_MAINLINE_PARANOIA}");
            steps.push(format!("echo {setting} | sudo tee /etc/sysctl.d/60-gputop.conf"));
            steps.push("sudo sysctl --system".into());
        }
        match (self.has_perfmon, self.is_root) {
            (true, _) => {}
            (false, true) => steps.push("docker run --cap-add PERFMON ...".into()),
            (false, false) => steps.push(format!("sudo setcap cap_perfmon=ep {}", self.program)),
        }
        steps
    }

    /// Returns the commands that set a kernel module's option. They rebuild the initramfs, since
    /// the option is read as the module loads, which is often from there.
    pub fn set_module_option(&self, module: &str, option: &str) -> Vec<String> {
        let builders = [("update-initramfs", "-u"), ("dracut", "--force"), ("mkinitcpio", "-P")];
        let installed = |(name, _): &(&str, &str)| {
            ["usr/sbin", "usr/bin"].iter().any(|folder| self.root.dir(folder).has(name))
        };
        let rebuild = builders.into_iter().find(installed);
        [format!("echo options {module} {option} | sudo tee /etc/modprobe.d/gputop-{module}.conf")]
            .into_iter()
            .chain(rebuild.map(|(name, flag)| format!("sudo {name} {flag}")))
            .chain(["sudo reboot".into()])
            .collect()
    }
}

/// Quotes a path as one word for a shell.
pub fn quoted(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::linux::{client_reader, processes};

    fn fix(is_root: bool, why: &Why) -> Vec<String> {
        let here = ThisMachine {
            root: Root::at(Path::new("/nowhere")),
            devices: Vec::new(),
            names_nvml: false,
            in_container: true,
            is_root,
            has_perfmon: false,
            program: "gputop".into(),
        };
        here.commands(why.fix.as_ref().unwrap())
    }

    #[test]
    fn hidden_processes_take_sudo_and_in_a_container_a_capability() {
        for why in [client_reader::HIDDEN, processes::HIDDEN] {
            assert_eq!(fix(false, &why), ["sudo gputop"]);
            assert_eq!(fix(true, &why), ["docker run --cap-add SYS_PTRACE ..."]);
        }
    }

    #[test]
    #[cfg(feature = "intel")]
    fn refused_perf_counters_take_perfmon() {
        let why = crate::platform::linux::pmu::DENIED;
        assert_eq!(why.fix, Some(Fix::PerfCounters));
        assert_eq!(fix(false, &why), ["sudo setcap cap_perfmon=ep gputop"]);
        assert_eq!(fix(true, &why), ["docker run --cap-add PERFMON ..."]);
    }
}
