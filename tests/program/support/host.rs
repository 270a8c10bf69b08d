//! Real processes in the real `/proc`, on the stand-in's GPUs.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process_group};
use stand_in_nvml::SCENARIO_VARIABLE;

use super::nvml::{Gpu, Nvml};
use super::{Machine, eventually, gputop};

pub struct Host {
    pub machine: Machine,
    started: Vec<Child>,
}

impl Host {
    pub fn new() -> Self {
        let machine = Machine::new();
        machine.put("dev/nvidia0", "");
        fs::copy(Nvml::without_cards(&machine, []).library, machine.path("nvml.so")).unwrap();
        Self { machine, started: Vec::new() }
    }

    /// Starts a command in this host's folder, with a device open as a GPU's user has. Returns its
    /// PID.
    pub fn start(&mut self, command: &mut Command) -> u32 {
        let device = File::options().append(true).open(self.machine.path("dev/nvidia0")).unwrap();
        command.current_dir(self.machine.root()).stderr(device).process_group(0);
        self.started.push_mut(command.spawn().unwrap()).id()
    }

    /// Runs a shell script under this name. gputop knows a launcher by its name.
    pub fn script(&mut self, name: &str, text: &str) -> u32 {
        self.machine.put(name, text);
        let path = self.machine.path(name);
        self.start(Command::new("sh").arg(path))
    }

    /// Waits for a script to write a PID into this file.
    pub fn pid_in(&self, file: &str) -> u32 {
        let read =
            || fs::read_to_string(self.machine.path(file)).ok()?.strip_suffix('\n')?.parse().ok();
        eventually(file, read)
    }

    /// Gives each process a GPU of its own, at this load.
    pub fn place(&self, pids: &[u32], busy: u32) -> Nvml<'_> {
        let gpus =
            (0..).zip(pids).map(|(number, &pid)| Gpu::h100(number).running(pid, 1 << 30, busy));
        Nvml::without_cards(&self.machine, gpus)
    }

    pub fn gputop(&self) -> Command {
        self.watching(gputop())
    }

    pub fn watching(&self, mut command: Command) -> Command {
        command.args(["--nvidia", "--wake", "--nvml-library"]).arg(self.machine.path("nvml.so"));
        command.env(SCENARIO_VARIABLE, self.machine.path("nvml.json"));
        command
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        for child in &mut self.started {
            _ = kill_process_group(Pid::from_child(child), Signal::KILL);
            _ = child.wait();
        }
    }
}

pub fn has_ended(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}
