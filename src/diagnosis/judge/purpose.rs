//! Works out what a GPU is used for, from its programs and their flags, so that the verdict and the
//! advice can fit the job.

use crate::snapshot::inference::ServerKind;
use crate::snapshot::{Gpu, Job, Process, Snapshot, Vendor};

/// From this load on, a process takes part in what its GPU does.
const WORKING_PERCENT: f64 = 5.0;
/// Programs that draw, and have no frame rate that their user wants to raise.
const NOT_GAMES: [&str; 7] = ["firefox", "firefox-bin", "mpv", "vlc", "obs", "ffmpeg", "blender"];
/// The starts of the words in a program's name that show that it trains a model.
const TRAINERS: [&str; 6] = ["train", "pretrain", "finetun", "sft", "axolotl", "llamafactory"];
/// Parts of the names of the programs that run GGUF files, which are nearly always quantised.
const GGUF_RUNNERS: [&str; 7] =
    ["llama-server", "llama serve", "llama-cli", "llama cli", "llama-bench", "ollama", "koboldcpp"];
/// Parts of the names of other programs that serve language models.
const SERVERS: [&str; 5] = ["vllm", "sglang", "lmdeploy", "trtllm-serve", "text-generation"];
/// Parts of a program's name that tell whose flags it takes. ollama runs llama.cpp, so comes first.
const ENGINES: [(&str, ServerKind); 5] = [
    ("ollama", ServerKind::Ollama),
    ("llama-server", ServerKind::LlamaCpp),
    ("llama serve", ServerKind::LlamaCpp),
    ("vllm", ServerKind::Vllm),
    ("sglang", ServerKind::Sglang),
];
/// Parts of a flag or of a model's name that show that the weights are quantised.
const QUANTISED: [&str; 15] = [
    "--quantization",
    "awq",
    "gptq",
    "gguf",
    "fp4",
    "fp8",
    "int4",
    "int8",
    "4bit",
    "8bit",
    "w4a",
    "w8a",
    "q4_",
    "q8_",
    "gpt-oss",
];
/// Parts of a flag that show that training runs in 16 bits or fewer.
const MIXED_PRECISION: [&str; 5] = ["bf16", "fp16", "float16", "fp8", "--amp"];
/// The flags with which llama.cpp splits a model by tensors, and those with which other servers
/// split it by layers.
const TENSOR_SPLITS: [&str; 4] = ["-sm row", "-sm tensor", "-mode row", "-mode tensor"];
const PIPELINES: [&str; 2] = ["--pipeline-parallel", "-pp"];
const MINERS: [&str; 4] = ["t-rex", "xmrig", "rigel", "miniz"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    Game,
    Serving {
        engine: ServerKind,
        is_quantised: bool,
        /// Whether the server would split its model by layers, and not by tensors or into replicas.
        splits_by_layers: bool,
        /// The requests that run at once, which are known only with `--servers`.
        requests: Option<u64>,
    },
    Training {
        has_mixed_precision: bool,
    },
    Mining,
    Rendering,
    #[default]
    Unknown,
}

/// The process that a GPU's verdict is about.
#[derive(Clone, Copy, Default)]
pub struct Subject {
    /// The process's place in the GPU's list, or `None` if the GPU has no game and no compute job.
    place: Option<usize>,
    pub purpose: Purpose,
    /// Whether the process's job has other GPU processes, which it may have to wait for.
    pub has_peers: bool,
    /// Whether the process's job has other GPUs on this host.
    pub spans_gpus: bool,
    /// The host's RDMA traffic in both directions, unless another job there may be making it.
    pub network_bytes_per_second: Option<f64>,
}

impl Subject {
    /// Takes a game if it has more load than any compute job. Otherwise it takes the largest
    /// compute process, and prefers those that work.
    pub fn of(gpu: &Gpu, snapshot: &Snapshot) -> Self {
        let processes = || gpu.processes.items().iter().enumerate();
        let load = |process: &Process| process.busy_percent.get().unwrap_or(0.0);
        let computing = processes()
            .filter(|(_, process)| process.is_compute_job())
            .max_by_key(|(_, it)| (load(it) >= WORKING_PERCENT, it.memory_bytes.get()));
        let least = gpu.compute_processes().map(load).fold(WORKING_PERCENT, f64::max);
        let game = processes()
            .filter(|(_, process)| is_game(process, gpu) && load(process) > least)
            .max_by(|a, b| load(a.1).total_cmp(&load(b.1)));
        match (game, computing) {
            (Some((place, _)), _) => {
                Self { place: Some(place), purpose: Purpose::Game, ..Self::default() }
            }
            (None, Some((place, process))) => {
                let job = snapshot.job_of(process);
                let launcher = job.and_then(|job| snapshot.tree.get(job.pid));
                let purpose = Purpose::of_compute_job(process, launcher);
                let team = job.filter(|job| !job.is_sweep && !purpose.keeps_gpus_apart());
                Self {
                    place: Some(place),
                    purpose,
                    has_peers: process.rank.is_some() || team.is_some_and(|it| it.pids.len() > 1),
                    spans_gpus: team.is_some_and(|job| job.gpus.len() > 1),
                    network_bytes_per_second: own_traffic(process, snapshot),
                }
            }
            (None, None) => Self::default(),
        }
    }

    pub fn process(self, gpu: &Gpu) -> Option<&Process> {
        gpu.processes.items().get(self.place?)
    }

    pub fn is_compute_job(self) -> bool {
        self.place.is_some() && self.purpose != Purpose::Game
    }
}

/// Returns the host's RDMA traffic, unless another job with ranks is at work there. The counters
/// are the host's, so that job's traffic would hide this one's hang.
fn own_traffic(process: &Process, snapshot: &Snapshot) -> Option<f64> {
    let traffic = snapshot.host.traffic()?.in_both_directions()?;
    let has_other_ranks = |gpu: &Gpu| {
        gpu.memory_busy_percent.get() >= Some(WORKING_PERCENT)
            && gpu.main_process().is_some_and(|it| it.job != process.job && it.rank.is_some())
    };
    (!snapshot.gpus.iter().any(has_other_ranks)).then_some(traffic)
}

/// Returns the purpose of a job's largest process.
pub fn purpose_of(job: &Job, snapshot: &Snapshot) -> Purpose {
    let largest = snapshot.processes_of(job).max_by_key(|process| process.memory_bytes.get());
    // The launcher of a job on another host is known only by its program.
    let unseen = Process { command: job.program.clone(), ..Process::new(job.pid) };
    let launcher = snapshot.tree.get(job.pid).unwrap_or(&unseen);
    largest.map(|process| Purpose::of_compute_job(process, Some(launcher))).unwrap_or_default()
}

/// Apple's driver does not tell drawing from computing, so no program on a Mac counts as a game.
fn is_game(process: &Process, gpu: &Gpu) -> bool {
    gpu.vendor != Vendor::Apple
        && process.drawing_percent().is_some()
        && !process.is_compute_job()
        && !process.is_compositor_or_browser()
        && !NOT_GAMES.iter().any(|name| process.is_named(name))
}

impl Purpose {
    /// The launcher counts too, as a server's worker has only a title for its command line.
    fn of_compute_job(process: &Process, launcher: Option<&Process>) -> Self {
        let (mut programs, mut flags) = (String::new(), String::new());
        for call in launcher.into_iter().chain([process]).filter_map(Process::invocation) {
            programs.extend([&call.program, " "]);
            flags.extend([call.arguments, " "]);
        }
        let inference = process.inference.as_deref();
        flags.extend(inference.and_then(|it| it.model.value()).map(|name| &**name));
        programs.make_ascii_lowercase();
        flags.make_ascii_lowercase();

        let has_any = |text: &str, parts: &[&str]| parts.iter().any(|part| text.contains(part));
        // A word such as "pretrained" describes a model, and not what the program does.
        let trains = |word: &str| {
            TRAINERS.iter().any(|start| word.starts_with(start)) && !word.ends_with("ed")
        };
        let mines = |word: &str| word.ends_with("miner") || MINERS.contains(&word);
        let runs_gguf = has_any(&programs, &GGUF_RUNNERS)
            || inference
                .is_some_and(|it| matches!(it.engine, ServerKind::LlamaCpp | ServerKind::Ollama));
        if programs.split(|c: char| !c.is_alphanumeric()).any(trains) {
            Self::Training { has_mixed_precision: has_any(&flags, &MIXED_PRECISION) }
        } else if runs_gguf || inference.is_some() || has_any(&programs, &SERVERS) {
            let by_name = || ENGINES.into_iter().find(|it| programs.contains(it.0)).map(|it| it.1);
            Self::Serving {
                engine: inference.map(|it| it.engine).or_else(by_name).unwrap_or_default(),
                is_quantised: match runs_gguf {
                    true => !flags.contains("f16.gguf"),
                    false => has_any(&flags, &QUANTISED),
                },
                splits_by_layers: match runs_gguf {
                    true => !has_any(&flags, &TENSOR_SPLITS),
                    false => has_any(&flags, &PIPELINES),
                },
                requests: inference.and_then(|it| it.requests_running.get()),
            }
        } else if programs.split(' ').any(mines) || flags.contains("stratum+") {
            Self::Mining
        } else if programs.contains("blender") {
            Self::Rendering
        } else {
            Self::Unknown
        }
    }

    pub fn serves(self) -> bool {
        matches!(self, Self::Serving { .. })
    }

    /// Whether each of the program's GPUs works on its own, and waits for no other.
    pub fn keeps_gpus_apart(self) -> bool {
        matches!(self, Self::Mining | Self::Rendering)
    }
}
