//! The state that the screen is drawn from. `app` changes it, and nothing here does I/O.

mod action;
mod dialogs;
mod drawn;
mod gpus;
mod hosts;
mod identity;
mod jobs;
mod look;

use strum::{Display, EnumIter};

pub use self::action::Action;
pub use self::dialogs::{Menu, MenuKind, Notice, Prompt, Recipient, Signal};
pub use self::drawn::{Drawn, Target};
pub use self::gpus::GpuRef;
pub use self::hosts::HostView;
use self::hosts::Intake;
pub use self::identity::{GpuKey, JobKey, ProcessKey, RowKey};
pub use self::look::{Colors, Look};
use super::series::HostSeries;
use crate::config::settings::Settings;
use crate::snapshot::Text;
use crate::snapshot::counters::Catalogue;
use crate::sources::Phase;
use crate::sources::playback::Playback;
use crate::specs::SpecFile;

#[derive(Default)]
pub struct State {
    /// The hosts, in the order of their first appearance.
    pub live: Vec<HostView>,
    /// The hosts as they were when the view was paused. Sampling goes on into `live`.
    pub frozen: Option<Vec<HostView>>,
    /// The series from the history folder, if they were read before the first snapshot came.
    pub earlier_series: Option<HostSeries>,
    pub intake: Intake,
    /// How far the job has come that the source follows.
    pub phase: Phase,
    pub settings: Settings,
    pub look: Look,
    pub spec_files: Vec<SpecFile>,
    /// The built-in counters, with those of the config file added.
    pub counters: Catalogue,
    /// Why signals cannot be sent, if they cannot.
    pub signals_off: Option<&'static str>,
    pub playback: Option<Playback>,
    pub recording: bool,

    pub screen: Screen,
    pub menu: Option<Menu>,
    pub prompt: Option<Prompt>,
    pub notice: Option<Notice>,
    /// The host that the user has chosen in the fleet view.
    pub host: Option<Text>,
    /// The host that was opened from the fleet view, and is shown alone.
    pub open_host: Option<Text>,
    /// The GPU that the user has chosen.
    pub gpu: Option<GpuKey>,
    /// The GPU that most needs attention, which is selected until the user chooses one.
    pub suggested_gpu: Option<GpuKey>,
    /// The name of a chart that the user is only looking at, and that is not saved.
    pub extra_chart: Option<&'static str>,
    /// The previous key, if it may be the first of the two digits of a GPU's index.
    pub typed_digit: Option<u32>,
    /// The selected job or process.
    pub row: Option<RowKey>,
    /// The rows that are marked for a signal.
    pub marked: Vec<RowKey>,
    /// The jobs that show their processes.
    pub opened: Vec<RowKey>,
    pub filter: String,
    pub only_selected_gpu: bool,
    pub grouping: Grouping,
    /// How many characters of each command have been scrolled out to the left.
    pub command_scroll: usize,
    /// Whether a page gives the reason for each value that a card does not offer, and the source of
    /// each spec.
    pub unfolded: bool,
    /// The job whose page was last opened.
    pub job: Option<JobKey>,
    pub whole_stacks: bool,
    /// Whether the GPUs of all hosts do not fit on the screen.
    pub is_crowded: bool,
    pub drawn: Drawn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Screen {
    #[default]
    Overview,
    Gpu(Pane),
    Process,
    /// Where a job is in its code.
    Job,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumIter)]
pub enum Pane {
    Charts,
    Details,
    Specs,
    Counters,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Grouping {
    #[default]
    Job,
    None,
    User,
    Workload,
}

impl State {
    /// The names of the charts to draw: those of the settings, with the extra one in second place.
    pub fn charts(&self) -> Vec<&'static str> {
        let mut names = if self.look.charts { self.settings.charts.clone() } else { Vec::new() };
        if let Some(extra) = self.extra_chart.filter(|_| self.look.charts) {
            names.retain(|&name| name != extra);
            names.insert(names.len().min(1), extra);
        }
        names
    }

    pub fn filter_words(&self) -> Vec<String> {
        self.filter.split_whitespace().map(str::to_lowercase).collect()
    }

    /// Whether the screen has a line for each host, which it does if their GPUs do not fit.
    pub fn shows_fleet(&self) -> bool {
        self.is_crowded && self.screen == Screen::Overview && self.hosts().len() > 1
    }

    /// Whether the snapshots come live from this machine, so that the view can change what is read.
    pub fn is_sampling_here(&self) -> bool {
        !self.look.remote && self.playback.is_none()
    }
}
