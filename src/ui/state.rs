//! Everything that the screen is drawn from. `app` changes it; nothing here does I/O.

mod action;
mod dialogs;
mod drawn;
mod gpus;
mod hosts;
mod identity;
mod look;

use strum::{Display, EnumIter};

pub use self::action::Action;
pub use self::dialogs::{Menu, MenuKind, Notice, Prompt, Recipient, Signal};
pub use self::drawn::{Drawn, Target};
pub use self::gpus::GpuRef;
pub use self::hosts::HostView;
pub use self::identity::{GpuKey, JobKey, ProcessKey, RowKey};
pub use self::look::{Colors, Look};
use super::series::HostSeries;
use crate::config::settings::Settings;
use crate::snapshot::counters::Catalogue;
use crate::snapshot::gpu::metrics::{self, Metric};
use crate::sources::playback::Playback;
use crate::specs::SpecFile;

#[derive(Default)]
pub struct State {
    /// The newest snapshot of each host, in the order of their first appearance.
    pub live: Vec<HostView>,
    /// What was on screen when the view was paused. Sampling goes on behind it.
    pub frozen: Option<Vec<HostView>>,
    /// What the first host's history starts from, if that came before its first snapshot.
    pub earlier_series: Option<HostSeries>,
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
    pub gpu: Option<GpuKey>,
    /// The last key, if it was the first digit of a GPU's index.
    pub typed_digit: Option<u32>,
    /// The selected job or process, those marked for a signal, and the jobs that are open.
    pub row: Option<RowKey>,
    pub marked: Vec<RowKey>,
    pub opened: Vec<RowKey>,
    pub filter: String,
    pub only_selected_gpu: bool,
    pub grouping: Grouping,
    pub command_scroll: usize,
    /// Whether each value that a card does not offer is listed with its reason.
    pub unfolded: bool,
    pub drawn: Drawn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Screen {
    #[default]
    Overview,
    Gpu(Pane),
    Process,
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
    /// The metrics to chart, each once.
    pub fn charts(&self) -> Vec<&'static Metric> {
        let names: &[&str] = if self.look.charts { &self.settings.charts } else { &[] };
        let firsts = names.iter().enumerate().filter(|&(n, name)| !names[..n].contains(name));
        firsts.filter_map(|(_, name)| metrics::by_name(name)).collect()
    }

    /// Whether the snapshots are taken here and now, so that what is read can be changed.
    pub fn is_sampling_here(&self) -> bool {
        !self.look.remote && self.playback.is_none()
    }
}
