//! Real Python programs from `tests/python`, which drive the stand-in's GPUs.

use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::Value;

use crate::support::host::Host;
use crate::support::nvml::{Gpu, Nvml};
use crate::support::{Run, gputop, parse};

pub struct Trainer {
    pub host: Host,
}

impl Trainer {
    /// Prepares a folder that any user can work in, with the scripts and a copy of gputop.
    pub fn new(gpus: u32) -> Self {
        let host = Host::new();
        let machine = &host.machine;
        let driven = |number| Gpu {
            driven_by: Some(machine.path(&format!("gpu{number}"))),
            ..Gpu::h100(number)
        };
        Nvml::without_cards(machine, (0..gpus).map(driven));
        // A copy made by this process could still be open for writing in a child of another test.
        let scripts = ["gpu", "plain", "train"].map(|name| format!("tests/python/{name}.py"));
        Command::new("cp").args(scripts).arg(gputop().get_program()).arg(machine.root()).text();
        Command::new("chmod").args(["-R", "a+rwX"]).arg(machine.root()).text();
        Self { host }
    }

    /// Starts `python3` with these arguments, and returns the PID of each rank once it is ready.
    pub fn start(&mut self, arguments: &[String], ranks: u32, uid: Option<u32>) -> Vec<u32> {
        let mut python = Command::new("python3");
        python.args(arguments).env("DRIVEN_GPUS", self.host.machine.root());
        python.env("HOME", self.host.machine.root()).env("TMPDIR", "/tmp");
        if let Some(uid) = uid {
            python.uid(uid).gid(uid);
        }
        self.host.start(python.env("GLOO_SOCKET_IFNAME", "lo"));
        (0..ranks).map(|rank| self.host.pid_in(&format!("ready{rank}"))).collect()
    }

    pub fn plain(name: &str) -> (Self, u32) {
        let mut trainer = Self::new(1);
        let pid = trainer.start(&["plain.py".into(), name.into()], 1, None)[0];
        (trainer, pid)
    }

    pub fn gputop(&self, uid: Option<u32>) -> Command {
        let mut command = Command::new(self.host.machine.path("gputop"));
        command.env_clear().envs(gputop().get_envs().filter_map(|(key, it)| Some((key, it?))));
        command.current_dir(self.host.machine.root()).env("DRIVEN_GPUS", self.host.machine.root());
        if let Some(uid) = uid {
            command.uid(uid).gid(uid);
        }
        self.host.watching(command)
    }

    /// The only job that `gputop why` finds.
    pub fn why(&self, uid: Option<u32>) -> Value {
        let mut document = parse(&self.gputop(uid).args(["why", "--json"]).text());
        assert_eq!(document["jobs"].as_array().unwrap().len(), 1, "{document}");
        document["jobs"][0].take()
    }
}
