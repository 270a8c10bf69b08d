//! The command line. The man page and the completions are made from these definitions too.

mod help;
mod hosts;
mod parse;
mod values;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, ColorChoice, Parser, Subcommand, ValueHint, value_parser};
use clap_complete::Shell;
use jiff::Timestamp;

pub use self::parse::parse;
use self::values::{
    List, all, bound, folder, gpus, grouping, keeping_time, listen_address, longest_wait, names,
    past_time, pids, positive, recording, reservation_time, timeout, users, weights,
};
use crate::model::Vendor;
use crate::model::filter::Filter;
use crate::model::input::gpu_selector::GpuSelector;
use crate::model::input::time::Bound;
use crate::model::input::{duration, quantity};
use crate::model::report::By;
use crate::output::template::Template;
use crate::sources::demo::Scene;

/// Shows what every GPU is doing, who is doing it, and what holds it back
#[derive(Parser)]
#[command(name = "gputop", version, max_term_width = 100, args_override_self = true)]
#[command(
    after_help = "With no command, gputop shows the live view; press ? in it for the keys.\n\
    Exit status: 0 success, 1 failure (also no GPU found, or none matching), 2 bad usage."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten, next_help_heading = "Output")]
    pub output: OutputArgs,
    #[command(flatten, next_help_heading = "Filters")]
    pub filters: FilterArgs,
    #[command(flatten, next_help_heading = "Source")]
    pub source: SourceArgs,
    #[command(flatten, next_help_heading = "Appearance")]
    pub view: ViewArgs,
}

#[derive(Args)]
pub struct OutputArgs {
    /// Print one snapshot and exit (the default when stdout is no terminal)
    #[arg(long, global = true, conflicts_with = "count")]
    pub once: bool,
    /// Print JSON, one object per line; a stream unless --once is given
    #[arg(long, global = true, conflicts_with = "csv")]
    pub json: bool,
    /// Print CSV, one row per GPU; a stream unless --once is given
    #[arg(long, global = true)]
    pub csv: bool,
    /// Print a line for each GPU, with its users, and exit
    #[arg(long, global = true, conflicts_with_all = ["json", "csv"])]
    pub brief: bool,
    /// Print a line such as '{index}: {busy}%' for each GPU; a stream unless --once is given
    #[arg(long, global = true, value_name = "TEMPLATE", allow_hyphen_values = true, conflicts_with_all = ["json", "csv", "brief"])]
    pub format: Option<Template>,
    /// End a stream after this many samples
    #[arg(long, global = true, value_name = "N", allow_negative_numbers = true, value_parser = positive)]
    pub count: Option<u32>,
    /// Time between samples, such as 1, 0.5 or 250ms [default: 1]
    #[arg(long, global = true, value_name = "TIME", allow_negative_numbers = true, value_parser = duration::interval)]
    pub interval: Option<Duration>,
    /// The interval in tenths of a second, as in nvtop
    #[arg(short = 'd', long, global = true, value_name = "TENTHS", conflicts_with = "interval", value_parser = value_parser!(u32).range(1..=36_000))]
    pub delay: Option<u32>,
    /// Also append every sample to a recording; gzipped if the name ends in .gz
    #[arg(long, value_name = "FILE", value_parser = recording(), value_hint = ValueHint::AnyPath)]
    pub record: Option<PathBuf>,
    /// Run this shell command when a job ends or a GPU is in trouble, with the event as JSON on stdin
    #[arg(long, global = true, value_name = "COMMAND", conflicts_with_all = ["once", "brief"], value_hint = ValueHint::CommandString)]
    pub on_event: Option<String>,
}

#[derive(Args)]
pub struct FilterArgs {
    /// Only NVIDIA GPUs; vendors add up, and the others are not probed
    #[arg(long, global = true)]
    pub nvidia: bool,
    /// Only AMD GPUs
    #[arg(long, global = true)]
    pub amd: bool,
    /// Only Intel GPUs
    #[arg(long, global = true)]
    pub intel: bool,
    /// Only these GPUs, by index (0-3,7), PCI address or UUID
    #[arg(long, global = true, value_name = "LIST", value_parser = gpus)]
    pub gpu: Vec<List<GpuSelector>>,
    /// Only these users' processes
    #[arg(long, global = true, value_name = "NAME", value_parser = users, value_hint = ValueHint::Username)]
    pub user: Vec<List<String>>,
    /// Only these processes
    #[arg(long, global = true, value_name = "PID", allow_negative_numbers = true, value_parser = pids)]
    pub pid: Vec<List<u32>>,
    /// No processes
    #[arg(short = 'P', long, global = true)]
    pub no_processes: bool,
}

#[derive(Args)]
pub struct SourceArgs {
    /// Show a simulated machine: a server with all three vendors, or with --demo=gaming, a desktop
    #[arg(long, global = true, value_name = "SCENE", num_args = 0..=1, require_equals = true, default_missing_value = "server", ignore_case = true, conflicts_with_all = ["root", "nvml_library"])]
    pub demo: Option<Scene>,
    /// Show other machines, such as node[01-16], by running gputop on them through ssh
    #[arg(long, global = true, value_name = "HOSTS", value_parser = hosts::parse, conflicts_with_all = ["root", "nvml_library"], value_hint = ValueHint::Hostname)]
    pub ssh: Vec<List<String>>,
    /// With --ssh, copy this binary into the cache folder of a host that has no gputop
    #[arg(long, global = true, requires = "ssh")]
    pub ssh_copy: bool,
    /// Read DIR/sys, DIR/proc and DIR/dev instead of the real ones
    #[arg(long, global = true, value_name = "DIR", value_parser = folder)]
    pub root: Option<PathBuf>,
    /// Load this NVML instead of the system's
    #[arg(long, global = true, value_name = "FILE")]
    pub nvml_library: Option<PathBuf>,
    /// Read sleeping GPUs as well, which wakes them
    #[arg(long, global = true)]
    pub wake: bool,
    /// Ask llama.cpp, vLLM, SGLang and ollama on this machine for their rates and models
    #[arg(long, global = true)]
    pub servers: bool,
    /// How long a snapshot waits for a driver or a host that is slow to start or answer
    #[arg(long, global = true, value_name = "TIME", default_value = "5", value_parser = timeout)]
    pub timeout: Duration,
    /// A TOML file that overrides a card's specs, or describes a card that is not present
    #[arg(long, global = true, value_name = "FILE")]
    pub card: Vec<PathBuf>,
    /// Append a debug log to this file: discovery, failed and slow driver calls, and panics
    #[arg(long, global = true, value_name = "FILE")]
    pub log: Option<PathBuf>,
}

#[derive(Args)]
pub struct ViewArgs {
    /// Use this config file [default: $XDG_CONFIG_HOME/gputop/config.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Draw with ASCII only
    #[arg(long, global = true)]
    pub ascii: bool,
    /// When to use colour; auto heeds NO_COLOR
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", ignore_case = true)]
    pub color: ColorChoice,
    /// No colour
    #[arg(short = 'C', long, global = true)]
    pub no_color: bool,
    /// Temperatures in Fahrenheit
    #[arg(short, long, global = true)]
    pub fahrenheit: bool,
    /// No charts
    #[arg(short = 'p', long, global = true)]
    pub no_plot: bool,
    /// Never send a signal to a process
    #[arg(long, global = true)]
    pub read_only: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say what was found, what is missing, and how to fix it
    Doctor(DoctorArgs),
    /// Check whether the GPUs should get a job; the status is 1 if not
    Health(HealthArgs),
    /// Show what each card can do at best, whether a model fits, and how fast it could run
    Specs(SpecsArgs),
    /// Stream hardware counters
    Counters(CountersArgs),
    /// Append samples to a file, or to a file a day, until stopped
    Record(RecordArgs),
    /// Play recordings in the live view, or convert them with --json or --csv
    Replay(RecordingArgs),
    /// Sum up recordings, per GPU, user or job, or compare two
    Report(ReportArgs),
    /// Run a command, with -n on GPUs that are reserved for it, and then report what it used
    Run(RunArgs),
    /// Print free GPUs, for CUDA_VISIBLE_DEVICES or, with --amd, ROCR_VISIBLE_DEVICES
    Pick(PickArgs),
    /// Serve Prometheus metrics at /metrics
    Serve(ServeArgs),
    /// Print a shell's completion script
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
    /// Print the man page; read it with `gputop man | man -l -`
    Man,
}

#[derive(Args)]
pub struct DoctorArgs {
    /// Save what gputop reads here, without personal data, as a .tar.gz for a bug report
    #[arg(long, value_name = "FILE", conflicts_with_all = ["ssh", "demo"])]
    pub capture: Option<PathBuf>,
}

#[derive(Args)]
pub struct HealthArgs {
    /// Fail if there are fewer GPUs than this
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = positive)]
    pub expect: Option<u32>,
    /// Heed the kernel log only from this time on, such as 1h (ago) [default: all of it]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = past_time)]
    pub since: Option<Timestamp>,
}

#[derive(Args)]
pub struct ServeArgs {
    /// The address and port to listen on; :9845 is every address, in IPv4 and IPv6
    #[arg(long, alias = "port", value_name = "ADDR", default_value = "127.0.0.1:9845", value_parser = listen_address)]
    pub listen: SocketAddr,
    /// Also export dcgm-exporter's series, for its dashboards and alerts
    #[arg(long)]
    pub dcgm_names: bool,
}

#[derive(Args)]
pub struct SpecsArgs {
    /// Say whether the model in this GGUF file fits, and how fast it could run
    #[arg(long, value_name = "FILE", group = "priced", conflicts_with_all = ["params", "kv_cache"])]
    pub model: Option<PathBuf>,
    /// The tokens in each sequence's cache, such as 8192 or 32k [default: 4096]
    #[arg(long, value_name = "N", requires = "model", conflicts_with = "weights", allow_negative_numbers = true, value_parser = quantity::token_count)]
    pub context: Option<u32>,
    /// In place of --model: a dense model whose weights have this size, such as 16GB
    #[arg(long, value_name = "SIZE", group = "priced", value_parser = weights)]
    pub weights: Option<u64>,
    /// With --weights, the model's parameters, such as 8B; without it, arithmetic is not priced
    #[arg(long, value_name = "COUNT", requires = "weights", value_parser = quantity::parameter_count)]
    pub params: Option<f64>,
    /// With --weights, the size of each sequence's KV cache
    #[arg(long, value_name = "SIZE", requires = "weights", value_parser = quantity::size)]
    pub kv_cache: Option<u64>,
    /// Sequences decoded together
    #[arg(long, value_name = "N", requires = "priced", default_value = "1", value_parser = positive)]
    pub batch: u32,
}

#[derive(Args)]
#[command(group = ArgGroup::new("place").required(true))]
pub struct RecordArgs {
    /// The recording, gzipped if the name ends in .gz; it is created if need be
    #[arg(group = "place", value_parser = recording(), value_hint = ValueHint::AnyPath)]
    pub file: Option<PathBuf>,
    /// Write a file a day into this folder, with a sample every 10 s unless --interval is given
    #[arg(long, group = "place", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub dir: Option<PathBuf>,
    /// Delete this machine's files there once they are this old, such as 30d [default: never]
    #[arg(long, value_name = "TIME", requires = "dir", conflicts_with = "file", allow_hyphen_values = true, value_parser = keeping_time)]
    pub keep: Option<Duration>,
}

#[derive(Args)]
pub struct RecordingArgs {
    /// Recordings, or folders of them, in any order; - is stdin [default: the config's history]
    #[arg(value_name = "FILE", value_hint = ValueHint::AnyPath)]
    pub files: Vec<PathBuf>,
    /// Leave out what is before this time, such as 7d (ago), yesterday or '2026-01-31 03:00'
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = bound)]
    pub since: Option<Bound>,
    /// Leave out what is after this time; +1d is a day after --since, or after the start
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = bound)]
    pub until: Option<Bound>,
}

#[derive(Args)]
pub struct ReportArgs {
    #[command(flatten)]
    pub recordings: RecordingArgs,
    /// Give GPU-hours, idle GPU-hours and energy for each user or job
    #[arg(long, value_name = "GROUP", ignore_case = true, value_parser = grouping())]
    pub by: Option<By>,
    /// Set two recordings side by side
    #[arg(long, conflicts_with = "by")]
    pub compare: bool,
}

#[derive(Args)]
pub struct CountersArgs {
    /// List the counters and suites
    #[arg(long)]
    pub list: bool,
    /// Show these suites [default: what each GPU gives for free]
    #[arg(long, value_name = "NAME", value_parser = names)]
    suite: Vec<List<String>>,
    /// Show these counters
    #[arg(long, value_name = "NAME", value_parser = names)]
    metric: Vec<List<String>>,
    /// Sample the rest with CUPTI (experimental; needs privilege, and shuts out other profilers)
    #[arg(long, conflicts_with_all = ["ssh", "demo"])]
    pub cupti: bool,
    /// Load this libcupti instead of the system's
    #[arg(long, value_name = "FILE", requires = "cupti")]
    pub cupti_library: Option<PathBuf>,
    /// With --list, show what CUPTI would sample on this chip, such as GH100; needs no GPU
    #[arg(long, value_name = "NAME", requires_all = ["cupti", "list"])]
    pub chip: Option<String>,
    /// Act as the child process that loads CUPTI
    #[arg(long, hide = true)]
    pub cupti_child: bool,
}

#[derive(Args)]
pub struct NeedArgs {
    /// How many GPUs to take [default: 1]
    #[arg(short = 'n', long, value_name = "N", value_parser = positive)]
    pub number: Option<u32>,
    /// Also take GPUs in use, if their load is low and they have this much free, such as 40GiB
    #[arg(long, value_name = "SIZE", value_parser = quantity::size)]
    pub free: Option<u64>,
    /// Wait in turn until enough are free
    #[arg(long)]
    pub wait: bool,
    /// Wait, but fail after this time, such as 90s or 2h
    #[arg(long, value_name = "TIME", allow_negative_numbers = true, value_parser = longest_wait)]
    pub max_wait: Option<Duration>,
}

#[derive(Args)]
pub struct PickArgs {
    #[command(flatten)]
    pub need: NeedArgs,
    /// Keep other callers off them for this time; --wait alone does so until the job starts
    #[arg(long, value_name = "TIME", allow_negative_numbers = true, value_parser = reservation_time)]
    pub reserve: Option<Duration>,
    /// Choose among MIG instances, or with --amd an Instinct's partitions
    #[arg(long, visible_alias = "mig")]
    pub partition: bool,
    /// Print numbers, and not UUIDs
    #[arg(long)]
    pub indices: bool,
    /// Act as the process that keeps these GPUs reserved
    #[arg(long, hide = true, value_delimiter = ',')]
    pub hold: Vec<String>,
}

#[derive(Args)]
#[command(mut_arg("number", |arg| arg.help("Reserve this many free GPUs, and give it only those")))]
pub struct RunArgs {
    #[command(flatten)]
    pub need: NeedArgs,
    /// Write the report to this file, and not to stderr
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Also append every sample to a recording; gzipped if the name ends in .gz
    #[arg(long, value_name = "FILE", value_parser = recording(), value_hint = ValueHint::AnyPath)]
    pub record: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

impl SourceArgs {
    pub fn is_remote(&self) -> bool {
        !self.ssh.is_empty()
    }

    pub fn is_this_machine(&self) -> bool {
        !self.is_remote() && self.demo.is_none()
    }

    pub fn hosts(&self) -> Vec<String> {
        all(&self.ssh)
    }
}

impl CountersArgs {
    pub fn suites(&self) -> Vec<String> {
        all(&self.suite)
    }

    pub fn metrics(&self) -> Vec<String> {
        all(&self.metric)
    }
}

impl NeedArgs {
    pub fn waits(&self) -> bool {
        self.wait || self.max_wait.is_some()
    }

    pub fn is_given(&self) -> bool {
        self.number.is_some() || self.free.is_some() || self.waits()
    }
}

impl OutputArgs {
    pub fn chosen_interval(&self) -> Option<Duration> {
        self.interval.or(self.delay.map(|tenths| Duration::from_millis(100) * tenths))
    }

    /// Whether the format goes on until it is stopped.
    pub fn is_stream(&self) -> bool {
        self.json || self.csv || self.format.is_some()
    }

    pub fn sample_count(&self) -> Option<u32> {
        if self.once { Some(1) } else { self.count }
    }
}

impl Cli {
    /// Whether a library, a tree or a program of the user's choice will be touched.
    pub fn runs_users_choice(&self) -> bool {
        let source = &self.source;
        let starts_a_program = match &self.command {
            Some(Command::Run(_)) => true,
            Some(Command::Counters(args)) => args.cupti || args.cupti_child,
            _ => false,
        };
        starts_a_program
            || source.is_remote()
            || source.root.is_some()
            || source.nvml_library.is_some()
    }
}

impl FilterArgs {
    pub fn to_filter(&self) -> Filter {
        let vendors =
            [(self.nvidia, Vendor::Nvidia), (self.amd, Vendor::Amd), (self.intel, Vendor::Intel)];
        Filter {
            vendors: vendors
                .into_iter()
                .filter_map(|(chosen, vendor)| chosen.then_some(vendor))
                .collect(),
            gpus: all(&self.gpu),
            users: all(&self.user),
            pids: all(&self.pid),
            no_processes: self.no_processes,
        }
    }
}
