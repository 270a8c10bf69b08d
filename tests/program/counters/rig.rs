//! The stand-in CUPTI, installed on a [`Machine`].

use std::fs;
use std::process::{Command, Stdio};

use serde_json::json;
use stand_in_cupti::{BREACH, Fault, LOG_EXTENSION, SCENARIO_VARIABLE, Scenario};

use crate::support::Machine;
use crate::support::nvml::{Gpu, Nvml};

const SCENARIO: &str = "cupti.json";
const ORDERLY_END: [&str; 4] = [
    "cuptiPmSamplingStop",
    "cuptiPmSamplingDisable",
    "cuptiProfilerHostDeinitialize",
    "cuptiProfilerDeInitialize",
];

/// A machine with a CUDA toolkit in `cuda/`.
pub struct Rig<'a> {
    machine: &'a Machine,
    pub nvml: Nvml<'a>,
}

impl<'a> Rig<'a> {
    /// Every metric of GPU n reads 10 × (n + 1). CUDA lists the GPUs in the reverse of NVML's
    /// order.
    pub fn new(machine: &'a Machine, gpus: &[Gpu]) -> Self {
        let library = std::env::current_exe().unwrap().with_file_name("libstand_in_cupti.so");
        machine.link("cuda/extras/CUPTI/lib64/libcupti.so.12", &library);
        machine.link("driver/libcuda.so.1", &library);
        let seen_by_cuda = |(index, gpu): (usize, &Gpu)| stand_in_cupti::Gpu {
            uuid: gpu.uuid.clone(),
            chip: "GH100".into(),
            level: 10.0 * (index + 1) as f64,
            virtualized: false,
        };
        let listed = gpus.iter().enumerate().rev().map(seen_by_cuda).collect();
        machine.put(SCENARIO, json!(Scenario { gpus: listed, ..Scenario::default() }));
        Self { machine, nvml: Nvml::new(machine, gpus.to_vec()) }
    }

    pub fn edit(&self, change: impl FnOnce(&mut Scenario)) {
        let text = fs::read(self.machine.path(SCENARIO)).unwrap();
        let mut scenario = serde_json::from_slice(&text).unwrap();
        change(&mut scenario);
        self.machine.put(SCENARIO, json!(scenario));
    }

    pub fn fault(&self, call: &str, fault: Fault) {
        self.edit(|scenario| scenario.fault = Some((call.into(), fault)));
    }

    pub fn counters(&self, args: &str) -> Command {
        let mut command = self.nvml.gputop();
        command.args(["counters", "--timeout", "60"]).args(args.split_whitespace());
        command.env(SCENARIO_VARIABLE, self.machine.path(SCENARIO));
        command.env("CUDA_HOME", self.machine.path("cuda"));
        command.env("LD_LIBRARY_PATH", self.machine.path("driver"));
        command.stderr(Stdio::piped());
        // A core dump lands in the working folder, so that folder must be temporary.
        command.current_dir(self.machine.root());
        command
    }

    /// The PID and the name of each call so far. Asserts that no call has broken a rule of the
    /// library.
    pub fn calls(&self) -> Vec<(u32, String)> {
        let log = fs::read_to_string(self.machine.path(SCENARIO).with_extension(LOG_EXTENSION));
        let log = log.unwrap_or_default();
        assert_eq!(log.lines().find(|line| line.contains(BREACH)), None);
        let entries = log.lines().filter_map(|line| line.split_once(' '));
        entries.map(|(pid, call)| (pid.parse().unwrap(), call.into())).collect()
    }

    pub fn ended_in_order(&self) -> bool {
        let names: Vec<String> = self.calls().into_iter().map(|(_, name)| name).collect();
        names.ends_with(&ORDERLY_END.map(String::from))
    }
}
