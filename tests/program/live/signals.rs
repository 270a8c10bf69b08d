//! Signals, to real processes that the stand-in NVML names.

use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};

use rustix::process::Signal;
use stand_in_nvml::SCENARIO_VARIABLE;

use super::demo;
use crate::drm::kit::{NOBODY, publish};
use crate::support::nvml::{Gpu, Nvml};
use crate::support::pty::{F9, Pty};
use crate::support::{Machine, gputop};

/// Eight GPUs, each held by a process of its own.
struct Server {
    machine: Machine,
    holders: Vec<Child>,
}

impl Server {
    fn new() -> Self {
        let machine = Machine::new();
        // In a container, only a process with such a file open is taken for the driver's.
        machine.put("dev/nvidia0", "");
        let hold = |number| {
            let device = File::open(machine.path("dev/nvidia0")).unwrap();
            Command::new("sleep").arg(format!("60{number}")).stdin(device).spawn().unwrap()
        };
        let holders: Vec<Child> = (0..8).map(hold).collect();
        let gpus = (0..).zip(&holders).map(|(n, job)| Gpu::h100(n).running(job.id(), 1 << 30, 50));
        let library = Nvml::without_cards(&machine, gpus).library;
        std::fs::copy(library, machine.path("nvml.so")).unwrap();
        Self { machine, holders }
    }

    /// Starts the live view without `--root`, which would turn signals off.
    fn watch(&self, command: &mut Command) -> Pty {
        command.args(["--nvidia", "--wake", "--nvml-library"]).arg(self.machine.path("nvml.so"));
        command.env(SCENARIO_VARIABLE, self.machine.path("nvml.json"));
        let mut pty = Pty::start(command, 80, 24);
        pty.shows("sleep 600").shows("sleep 607");
        pty
    }

    fn running(&mut self) -> usize {
        self.holders.iter_mut().map(|job| job.try_wait().unwrap()).filter(Option::is_none).count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        for job in &mut self.holders {
            _ = job.kill();
            _ = job.wait();
        }
    }
}

#[test]
fn three_keys_end_whoever_holds_the_selected_gpu() {
    let mut server = Server::new();
    let mut pty = server.watch(&mut gputop());
    let pid = server.holders[5].id();
    pty.press("5")
        .press(F9)
        .shows("Send a signal")
        .shows("│ sleep 605")
        .shows(&format!("{pid} of"));
    pty.press("\r").shows(&format!("Send SIGTERM to {pid}?"));
    pty.press("y").shows(&format!("Sent SIGTERM to {pid}."));
    assert_eq!(server.holders[5].wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    assert_eq!(server.running(), 7);
}

#[test]
fn a_process_that_ends_before_the_confirmation_is_reported_so() {
    let mut server = Server::new();
    let mut pty = server.watch(&mut gputop());
    pty.press("2xj\r").shows("Send SIGKILL");
    server.holders[2].kill().unwrap();
    server.holders[2].wait().unwrap();
    pty.press("y").shows("it has already ended");
    assert_eq!(server.running(), 7);
}

#[test]
fn nothing_is_sent_when_read_only_or_in_a_demo_or_under_another_root() {
    let mut server = Server::new();
    server.watch(gputop().arg("--read-only")).press(F9).shows("started with --read-only");
    server.watch(gputop().args(["--root", "/"])).press(F9).shows("signals are off under --root");
    demo(80, 24).press(F9).shows("these processes are simulated");
    assert_eq!(server.running(), 8);
}

#[test]
fn a_process_of_another_pid_namespace_is_never_signalled() {
    let mut server = Server::new();
    let beyond_any_pid = 1 << 22;
    let holders = server.holders.iter().map(Child::id).chain([beyond_any_pid]);
    let gpus = (0..).zip(holders).map(|(n, pid)| Gpu::h100(n).running(pid, 1 << 30, 50));
    Nvml::without_cards(&server.machine, gpus);
    server.watch(&mut gputop()).press("8").press(F9).shows("No signal can be sent");
    assert_eq!(server.running(), 8);
}

mod privileged {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn a_denial_is_shown() {
        let mut server = Server::new();
        server.machine.install_gputop();
        publish(server.machine.root());
        let mut lowered = Command::new(server.machine.path("gputop"));
        let mut pty = server.watch(lowered.env_clear().uid(NOBODY).gid(NOBODY));
        pty.press("5x\ry").shows("SIGTERM was not sent").shows("permission denied");
        assert_eq!(server.running(), 8);
    }
}
