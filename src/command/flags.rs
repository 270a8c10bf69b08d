//! The groups of flags that several commands take. Each command flattens the groups that it heeds
//! into its own arguments, so clap refuses the rest.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgGroup, Args, ColorChoice, ValueHint, value_parser};

use crate::input::filter::{Filter, JobFilter};
use crate::input::gpu_selector::GpuSelector;
use crate::input::values::{List, all, folder, gpus, job, pids, positive, timeout, users};
use crate::input::{duration, hosts};
use crate::platform::slurm::Allocation;
use crate::snapshot::Vendor;
use crate::sources::demo::Scene;

/// All that a `Context` is made from. A command that takes fewer flags leaves the others at their
/// defaults.
#[derive(Args, Clone, Default)]
#[command(group = ArgGroup::new("one_job").args(["job", "pid"]).multiple(true))]
pub struct Flags {
    #[command(flatten)]
    pub interval: Interval,
    #[command(flatten)]
    pub gpus: GpuFilter,
    #[command(flatten)]
    pub processes: ProcessFilter,
    #[command(flatten)]
    pub job: JobFlag,
    /// End when the job of --job or --pid does, and first wait for a Slurm job that is pending
    #[arg(long, requires = "one_job", help_heading = "Output")]
    pub until_end: bool,
    #[command(flatten)]
    pub machine: Machine,
    #[command(flatten)]
    pub hosts: Hosts,
    #[command(flatten)]
    pub cards: Cards,
    #[command(flatten)]
    pub monitoring: Monitoring,
    #[command(flatten)]
    pub common: Common,
    /// Whether the command starts a program or loads a library of the user's choice.
    #[arg(skip)]
    pub runs_a_program: bool,
    /// The job of `--job`, if it is read through Slurm.
    #[arg(skip)]
    pub allocation: Option<Allocation>,
    /// The subcommand and flags with which other hosts give a single snapshot in place of a stream.
    #[arg(skip)]
    pub remote_command: Option<String>,
}

/// The flags of every command that reads this machine's GPUs.
#[derive(Args)]
pub struct LocalFlags {
    #[command(flatten)]
    pub gpus: GpuFilter,
    #[command(flatten)]
    pub machine: Machine,
    #[command(flatten)]
    pub common: Common,
}

/// The format of a command that looks once and answers.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub struct Answer {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Look once, as this command always does
    #[arg(long, hide = true)]
    once: bool,
}

/// How many samples a command takes.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub struct SampleCount {
    /// End after one sample
    #[arg(long, conflicts_with = "count")]
    pub once: bool,
    /// End a stream after this many samples
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = positive)]
    pub count: Option<u32>,
}

/// The time between samples.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub struct Interval {
    /// Time between samples, such as 1, 0.5 or 250ms [default: 1]
    #[arg(long, value_name = "TIME", allow_negative_numbers = true, value_parser = duration::interval)]
    interval: Option<Duration>,
    /// The interval in tenths of a second, as in nvtop
    #[arg(short = 'd', long, value_name = "TENTHS", conflicts_with = "interval", value_parser = value_parser!(u32).range(1..=36_000))]
    delay: Option<u32>,
}

/// Which GPUs a command is about.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Filters")]
pub struct GpuFilter {
    /// Only NVIDIA GPUs; vendors add up, and the others are not probed
    #[arg(long)]
    nvidia: bool,
    /// Only AMD GPUs
    #[arg(long)]
    amd: bool,
    /// Only Intel GPUs
    #[arg(long)]
    intel: bool,
    /// Only these GPUs, by index (0-3,7), PCI address or UUID
    #[arg(long, value_name = "LIST", value_parser = gpus)]
    gpu: Vec<List<GpuSelector>>,
}

/// Which processes a command is about.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Filters")]
pub struct ProcessFilter {
    /// Only these users' processes
    #[arg(long, value_name = "NAME", value_parser = users, value_hint = ValueHint::Username)]
    user: Vec<List<String>>,
    /// Only these processes
    #[arg(long, value_name = "PID", allow_negative_numbers = true, value_parser = pids)]
    pid: Vec<List<u32>>,
    /// No processes
    #[arg(short = 'P', long)]
    pub no_processes: bool,
}

/// Which job a command is about.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Filters")]
pub struct JobFlag {
    /// Only this job: by Slurm's number, and then on all its nodes, or by its id or PID in gputop
    #[arg(id = "job", long, value_name = "ID", value_parser = job)]
    pub name: Option<String>,
}

/// How this machine is read, or what stands in for it.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Source")]
pub struct Machine {
    /// Show a simulated machine: a server with all three vendors, or with --demo=gaming, a desktop
    #[arg(long, value_name = "SCENE", num_args = 0..=1, require_equals = true, default_missing_value = "server", ignore_case = true, conflicts_with_all = ["root", "nvml_library"])]
    pub demo: Option<Scene>,
    /// Read DIR/sys, DIR/proc and DIR/dev instead of the real ones
    #[arg(long, value_name = "DIR", value_parser = folder)]
    pub root: Option<PathBuf>,
    /// Load this NVML instead of the system's
    #[arg(long, value_name = "FILE")]
    pub nvml_library: Option<PathBuf>,
    /// Read sleeping GPUs as well, which wakes them
    #[arg(long)]
    pub wake: bool,
    /// How long a snapshot waits for a driver or a host that is slow to start or answer
    #[arg(long, value_name = "TIME", default_value = "5", value_parser = timeout)]
    pub timeout: Duration,
}

/// The other machines that are read in place of this one.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Source")]
pub struct Hosts {
    /// Show other machines, such as node[01-16], by running gputop on them through ssh
    #[arg(long, value_name = "HOSTS", value_parser = hosts::parse, conflicts_with_all = ["root", "nvml_library"], value_hint = ValueHint::Hostname)]
    ssh: Vec<List<String>>,
    /// With --ssh, copy this binary into the cache folder of a host that has no gputop
    #[arg(long, requires = "ssh")]
    pub ssh_copy: bool,
}

/// The user's own figures for cards.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Source")]
pub struct Cards {
    /// A TOML file that overrides a card's specs, or describes a card that is not present
    #[arg(long, value_name = "FILE")]
    pub card: Vec<PathBuf>,
}

/// What a command that keeps watching does beside reading the GPUs.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Source")]
pub struct Monitoring {
    /// Ask llama.cpp, vLLM, SGLang and ollama on this machine for their rates and models
    #[arg(long)]
    pub servers: bool,
    /// Run this shell command when a job ends or a GPU is in trouble, with the event as JSON on
    /// stdin
    #[arg(long, value_name = "COMMAND", help_heading = "Output", value_hint = ValueHint::CommandString)]
    pub on_event: Option<String>,
}

/// The flags that every command takes, so that they can stand in a shell's alias.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Appearance")]
pub struct Common {
    /// Append a debug log to this file: discovery, failed and slow driver calls, and panics
    #[arg(long, value_name = "FILE", help_heading = "Source")]
    pub log: Option<PathBuf>,
    /// Use this config file [default: $XDG_CONFIG_HOME/gputop/config.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Draw with ASCII only
    #[arg(long)]
    pub ascii: bool,
    /// When to use colour; auto heeds NO_COLOR
    #[arg(long, value_name = "WHEN", default_value = "auto", ignore_case = true)]
    pub color: ColorChoice,
    /// No colour
    #[arg(short = 'C', long)]
    pub no_color: bool,
    /// Temperatures in Fahrenheit
    #[arg(short, long)]
    pub fahrenheit: bool,
    /// No charts
    #[arg(short = 'p', long, hide = true)]
    pub no_plot: bool,
    /// Never send a signal to a process
    #[arg(long, hide = true)]
    pub read_only: bool,
}

impl Flags {
    pub fn is_remote(&self) -> bool {
        !self.hosts.ssh.is_empty() || self.allocation.is_some()
    }

    /// Whether no flag names another machine, or something that stands in for this one.
    pub fn names_no_source(&self) -> bool {
        let Machine { root, nvml_library, .. } = &self.machine;
        self.is_this_machine() && root.is_none() && nvml_library.is_none()
    }

    pub fn is_this_machine(&self) -> bool {
        !self.is_remote() && self.machine.demo.is_none()
    }

    /// Whether a library, a tree or a program of the user's choice will be touched.
    pub fn runs_users_choice(&self) -> bool {
        let Machine { root, nvml_library, .. } = &self.machine;
        self.runs_a_program || self.is_remote() || root.is_some() || nvml_library.is_some()
    }

    pub fn filter(&self) -> Filter {
        let (GpuFilter { nvidia, amd, intel, gpu }, processes) = (&self.gpus, &self.processes);
        let vendors = [(nvidia, Vendor::Nvidia), (amd, Vendor::Amd), (intel, Vendor::Intel)];
        Filter {
            vendors: vendors.into_iter().filter_map(|(on, vendor)| on.then_some(vendor)).collect(),
            gpus: all(gpu),
            users: all(&processes.user),
            pids: all(&processes.pid),
            // Slurm's source keeps to its job by itself, as an array's task has no number until it
            // starts.
            job: self.job.name.clone().filter(|_| self.allocation.is_none()).map(JobFilter::Named),
            no_processes: processes.no_processes,
            ..Filter::default()
        }
    }
}

impl LocalFlags {
    pub fn flags(&self) -> Flags {
        let Self { gpus, machine, common } = self;
        Flags {
            gpus: gpus.clone(),
            machine: machine.clone(),
            common: common.clone(),
            ..Flags::default()
        }
    }
}

impl SampleCount {
    pub fn get(&self) -> Option<u32> {
        if self.once { Some(1) } else { self.count }
    }
}

impl Interval {
    pub fn get(&self) -> Option<Duration> {
        self.interval.or(self.delay.map(|tenths| Duration::from_millis(100) * tenths))
    }
}

impl Hosts {
    pub fn names(&self) -> Vec<String> {
        all(&self.ssh)
    }
}

impl JobFlag {
    /// Describes the flag for a command that reads recordings, and so does not ask Slurm.
    pub fn in_recordings(arg: Arg) -> Arg {
        arg.help("Only this job, by Slurm's number, or by its id or PID in gputop")
    }
}

impl Common {
    /// Lists the flags that only the live view heeds, in the help of a command that shows that
    /// view.
    pub fn show_live_flags(arg: Arg) -> Arg {
        if matches!(arg.get_id().as_str(), "no_plot" | "read_only") { arg.hide(false) } else { arg }
    }
}
