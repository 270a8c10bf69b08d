//! What the flags, the config file and the environment add up to.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::ColorChoice;

use super::{Exit, UsageError, emit, warn};
use crate::backends::{Demand, Options};
use crate::cli::Cli;
use crate::config::{self, Config};
use crate::model::Snapshot;
use crate::model::filter::Filter;
use crate::model::judge::Judge;
use crate::model::specs::SpecFile;
use crate::model::text::join;
use crate::model::units::Units;
use crate::output::notifier::Notifier;
use crate::platform::Root;
use crate::presentation::text::to_ascii;
use crate::sources::demo::{Demo, Scene};
use crate::sources::history::HistoryFolder;
use crate::sources::local::Local;
use crate::sources::periodic::{FirstSnapshot, Periodic};
use crate::sources::ssh::{Binary, Remote, Ssh};
use crate::sources::{Source, Waker};

pub struct Context {
    pub cli: Cli,
    pub config: Config,
    pub filter: Filter,
    pub spec_files: Vec<SpecFile>,
    pub options: Options,
}

impl Context {
    pub fn new(cli: Cli) -> Result<Self> {
        let config = Config::load(cli.view.config.as_deref());
        config.problem.iter().for_each(warn);
        let spec_files = cli.source.card.iter().map(|path| config::spec_file::load(path));
        let spec_files = spec_files.collect::<Result<_, _>>().map_err(UsageError)?;
        let filter = cli.filters.to_filter();
        let options = Options {
            root: cli.source.root.as_deref().map_or_else(Root::default, Root::at),
            vendors: filter.vendors.clone(),
            nvml_library: cli.source.nvml_library.clone(),
            wake: cli.source.wake,
            timeout: cli.source.timeout,
        };
        Ok(Self { cli, config, filter, spec_files, options })
    }

    /// For everything but the live view. A saved setting must not change what a script gets.
    pub fn interval(&self) -> Duration {
        self.cli.output.chosen_interval().unwrap_or(Duration::from_secs(1))
    }

    /// Whether inference servers are asked, by the commands that show them.
    pub fn servers(&self) -> bool {
        self.cli.source.servers || self.config.settings.servers
    }

    /// It is of this machine, so other sources have none.
    pub fn history(&self) -> Option<HistoryFolder> {
        let is_local = self.cli.source.is_this_machine();
        let folder = self.config.history.as_ref().filter(|_| is_local)?;
        Some(HistoryFolder::new(folder, &self.options.root))
    }

    pub fn units(&self) -> Units {
        let saved = self.config.settings.units;
        let fahrenheit = saved.fahrenheit || self.cli.view.fahrenheit;
        Units { fahrenheit, ascii: self.ascii(), ..saved }
    }

    /// Whether to keep to ASCII: if asked, or if the locale is not UTF-8.
    pub fn ascii(&self) -> bool {
        let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
        self.cli.view.ascii || !locale.to_lowercase().replace('-', "").contains("utf8")
    }

    pub fn color(&self) -> bool {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        match self.cli.view.color {
            _ if self.cli.view.no_color => false,
            ColorChoice::Auto => {
                io::stdout().is_terminal()
                    && variable("TERM") != "dumb"
                    && variable("NO_COLOR").is_empty()
            }
            choice => choice == ColorChoice::Always,
        }
    }

    /// The terminal's, if stdout is one and knows it.
    pub fn width(&self) -> Option<u16> {
        let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
        Some(size.ws_col).filter(|&columns| columns > 0)
    }

    /// Text for people, in the characters that their terminal has.
    pub fn legible(&self, text: impl Display) -> String {
        let text = text.to_string();
        if self.ascii() { text.chars().map(to_ascii).collect() } else { text }
    }

    pub fn print(&self, text: impl Display) -> Result<Exit> {
        emit(self.legible(text).as_bytes())
    }

    /// Simulated events reach only a command that was asked for by the flag.
    pub fn notifier(&self) -> Option<Notifier> {
        let saved = self.config.on_event.as_ref().filter(|_| self.cli.source.demo.is_none());
        let command = self.cli.output.on_event.as_ref().or(saved)?;
        (!command.trim().is_empty()).then(|| Notifier::new(command))
    }

    /// Starts the source that the flags name.
    pub fn open(
        &self,
        options: &Options,
        demand: Demand,
        first_snapshot: FirstSnapshot,
        waker: Waker,
    ) -> Result<Box<dyn Source>> {
        let source = &self.cli.source;
        if source.is_remote() {
            let vendors = self.filter.vendors.iter().map(|vendor| format!("--{vendor}"));
            // Released versions know no scenes.
            let demo = source.demo.map(|scene| match scene {
                Scene::Server => "--demo".into(),
                scene => format!("--demo={scene}"),
            });
            // The config file there may be this one, and would tell each event a second time.
            let no_config = self.config.on_event.as_ref().map(|_| "--config /dev/null".into());
            let wake = source.wake.then(|| "--wake".into());
            let servers = source.servers.then(|| "--servers".into());
            let flags = vendors.chain(wake).chain(servers).chain(demo).chain(no_config);
            let remote = Ssh::start(
                &source.hosts(),
                Remote {
                    flags: join(flags, " "),
                    copy: source.ssh_copy.then(Binary::own).transpose()?,
                },
                demand.interval,
                source.timeout,
                first_snapshot,
                waker,
            )?;
            return Ok(Box::new(remote));
        }
        if source.demo.is_some() {
            return self.open_demo(demand, first_snapshot, waker);
        }
        let local = Local::new(options, Judge::new(self.spec_files.clone()), self.history());
        Ok(Box::new(Periodic::start(local, demand, first_snapshot, waker)?))
    }

    pub fn open_demo(
        &self,
        demand: Demand,
        first_snapshot: FirstSnapshot,
        waker: Waker,
    ) -> Result<Box<dyn Source>> {
        let scene = self.cli.source.demo.unwrap_or_default();
        let demo = Demo::new(scene, Judge::new(self.spec_files.clone()))?;
        Ok(Box::new(Periodic::start(demo, demand, first_snapshot, waker)?))
    }

    /// Fails, with every reason known, if the filtered snapshots have no GPU.
    pub fn require_gpus(&self, snapshots: &[Snapshot]) -> Result<()> {
        if snapshots.iter().any(|snapshot| !snapshot.gpus.is_empty()) {
            return Ok(());
        }
        let reasons = snapshots.iter().flat_map(|snapshot| {
            let unreachable = snapshot
                .host
                .unreachable
                .as_ref()
                .map(|why| format!("{}: {why}", snapshot.host.name));
            unreachable.into_iter().chain(snapshot.backend_problems())
        });
        let found_some = snapshots
            .iter()
            .flat_map(|snapshot| &snapshot.backends)
            .any(|backend| backend.available);
        let reasons = join(reasons, "\n");
        // On a Mac, a filter by vendor leaves no backend.
        Err(if found_some || reasons.is_empty() {
            anyhow!("no GPU matches the filters; `gputop --once` lists them all")
        } else if snapshots.iter().all(|snapshot| snapshot.host.unreachable.is_some()) {
            anyhow!("no host gave data\n{reasons}")
        } else {
            anyhow!(
                "no GPU found\n{reasons}\n`gputop doctor` says more, and `gputop --demo` needs no GPU"
            )
        })
    }
}
