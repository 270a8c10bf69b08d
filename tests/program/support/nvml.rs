//! The stand-in NVML library, installed on a [`Machine`].

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
pub use stand_in_nvml::{Fault, Gpu, Memory, Process, Sample, Scenario, code};
use stand_in_nvml::{LOG_EXTENSION, SCENARIO_VARIABLE};

use super::{Machine, Run};

const SCENARIO: &str = "nvml.json";

pub struct Nvml<'a> {
    machine: &'a Machine,
    pub library: PathBuf,
}

impl<'a> Nvml<'a> {
    /// GPUs that both NVML and sysfs show.
    pub fn new(machine: &'a Machine, gpus: impl IntoIterator<Item = Gpu>) -> Self {
        Self::without_cards(machine, gpus.into_iter().inspect(|gpu| add_card(machine, gpu)))
    }

    /// GPUs that only NVML shows, as under WSL2.
    pub fn without_cards(machine: &'a Machine, gpus: impl IntoIterator<Item = Gpu>) -> Self {
        // Cargo builds the library beside the test program.
        let library = std::env::current_exe().unwrap().with_file_name("libstand_in_nvml.so");
        let nvml = Self { machine, library };
        nvml.write(&Scenario::of(gpus.into_iter().collect()));
        nvml
    }

    /// Adds a GPU to NVML and to sysfs.
    pub fn plug(&self, gpu: &Gpu) {
        self.edit(|scenario| scenario.gpus.push(gpu.clone()));
        add_card(self.machine, gpu);
    }

    /// The sysfs folder of a GPU.
    pub fn card(&self, index: usize) -> String {
        format!("sys/devices/pci0000:00/{}", self.read().gpus[index].address)
    }

    /// Changes the scenario all at once, under a running gputop too.
    pub fn edit(&self, change: impl FnOnce(&mut Scenario)) {
        let mut scenario = self.read();
        change(&mut scenario);
        self.write(&scenario);
    }

    pub fn edit_gpu(&self, index: usize, change: impl FnOnce(&mut Gpu)) {
        self.edit(|scenario| change(&mut scenario.gpus[index]));
    }

    /// The library of an older driver, which lacks every call whose name has one of these in it.
    pub fn lacking(mut self, calls: &[&str]) -> Self {
        let mut bytes = fs::read(&self.library).unwrap();
        for call in calls.iter().map(|call| call.as_bytes()) {
            // The table of exported names comes before the code.
            let head = &mut bytes[..1 << 16];
            let found = |at: &usize| head[*at..].starts_with(call);
            let places: Vec<usize> = (0..head.len()).filter(found).collect();
            assert!(!places.is_empty(), "no such call");
            places.into_iter().for_each(|at| head[at] = b'#');
        }
        self.machine.put_bytes("older-nvml.so", &bytes);
        self.library = self.machine.path("older-nvml.so");
        self
    }

    pub fn gputop(&self) -> Command {
        let mut command = self.machine.gputop();
        command.arg("--nvml-library").arg(&self.library);
        command.env(SCENARIO_VARIABLE, self.machine.path(SCENARIO));
        command
    }

    pub fn once(&self) -> Value {
        self.gputop().once()
    }

    /// Every call so far, as its C name and the address of any GPU that it was about.
    pub fn calls(&self) -> Vec<String> {
        let log = fs::read_to_string(self.machine.path(SCENARIO).with_extension(LOG_EXTENSION));
        log.unwrap_or_default().lines().map(|line| line.trim().into()).collect()
    }

    /// How many calls so far have this in their name or address.
    pub fn count(&self, part: &str) -> usize {
        self.calls().iter().filter(|call| call.contains(part)).count()
    }

    fn read(&self) -> Scenario {
        serde_json::from_slice(&fs::read(self.machine.path(SCENARIO)).unwrap()).unwrap()
    }

    fn write(&self, scenario: &Scenario) {
        self.machine.put_bytes(SCENARIO, &serde_json::to_vec(scenario).unwrap());
    }
}

fn add_card(machine: &Machine, gpu: &Gpu) {
    let id = format!("{:04x}:{:04x}", gpu.pci_id & 0xffff, gpu.pci_id >> 16);
    machine.pci(&gpu.address, "nvidia", &id);
}
