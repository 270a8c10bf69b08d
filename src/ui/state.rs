//! Everything that the screen is drawn from. `app` changes it; nothing here does I/O.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::layout::Rect;
use strum::{Display, EnumIter};

use super::glyphs::Glyphs;
use super::scroll::Scroll;
use super::series::{GpuSeries, HostSeries, Window};
use crate::config::settings::Settings;
use crate::presentation::columns::Column;
use crate::snapshot::counters::Catalogue;
use crate::snapshot::gpu::metrics::{self, Metric};
use crate::snapshot::{Gpu, Snapshot, Text};
use crate::sources::playback::{Control, Playback};
use crate::specs::SpecFile;

/// A recording can name any number of them, and each keeps a history.
const MAX_HOSTS_AND_GPUS: usize = 4096;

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

#[derive(Clone)]
pub struct HostView {
    pub snapshot: Snapshot,
    pub series: HostSeries,
}

/// What the terminal and the flags allow, as opposed to what the user may change.
pub struct Look {
    pub glyphs: Glyphs,
    pub colors: Colors,
    /// As `0xRRGGBB`, if the terminal has said.
    pub background: Option<u32>,
    pub charts: bool,
    pub processes: bool,
    /// Whether the hosts are other machines.
    pub remote: bool,
    pub zone: TimeZone,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Colors {
    None,
    Sixteen,
    True,
}

impl Look {
    pub fn has_light_background(&self) -> bool {
        let [_, red, green, blue] = self.background.unwrap_or(0).to_be_bytes().map(u32::from);
        3 * red + 6 * green + blue >= 10 * 128
    }
}

impl Default for Look {
    fn default() -> Self {
        let zone = TimeZone::UTC;
        Self {
            glyphs: Glyphs::Unicode,
            colors: Colors::Sixteen,
            background: None,
            charts: true,
            processes: true,
            remote: false,
            zone,
        }
    }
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

#[derive(Clone, Debug, PartialEq)]
pub struct Menu {
    pub kind: MenuKind,
    pub cursor: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MenuKind {
    Help,
    Setup,
    Sort,
    Signal(Vec<Recipient>),
    Confirm(Vec<Recipient>, Signal),
}

/// A process that a signal is for, fixed when the menu opens.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipient {
    pub pid: u32,
    pub start_ticks: u64,
    pub user: Text,
    pub command: Text,
    /// Its GPUs, and what it holds there.
    pub holding: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumIter)]
#[strum(serialize_all = "UPPERCASE", prefix = "SIG")]
pub enum Signal {
    Term,
    Kill,
    Int,
    Hup,
    Quit,
    Stop,
    Cont,
    Usr1,
    Usr2,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Prompt {
    /// The text is [`State::filter`], which applies as it is typed.
    Filter,
    Jump(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub text: Text,
    pub is_problem: bool,
}

impl Notice {
    pub fn news(text: impl Into<Text>) -> Self {
        Self { text: text.into(), is_problem: false }
    }

    pub fn problem(text: impl Into<Text>) -> Self {
        Self { text: text.into(), is_problem: true }
    }
}

/// What the last frame turned out to hold: scroll positions, and what lies under the mouse.
#[derive(Clone, Default)]
pub struct Drawn {
    pub targets: Vec<(Rect, Target)>,
    pub gpu_scroll: Scroll,
    pub process_scroll: Scroll,
    /// The selected row's place among those that can be selected, kept after it has ended.
    pub process_row: usize,
    pub sheet_scroll: Scroll,
    pub menu_scroll: Scroll,
    pub dialog_scroll: Scroll,
    pub page: usize,
    /// The metrics that had a chart, and the columns of the process table.
    pub charts: BTreeSet<&'static str>,
    pub columns: Vec<Column>,
}

impl Drawn {
    /// What the next frame starts from.
    pub fn scrolls(&self) -> Self {
        Self { targets: Vec::new(), charts: BTreeSet::new(), columns: Vec::new(), ..*self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Gpu(GpuKey),
    Row(RowKey),
    Column(Column),
    MenuItem(usize),
    Action(Action),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Quit,
    Back,
    Open,
    Help,
    Setup,
    Save,
    Sort,
    Reverse,
    Signal,
    Filter,
    Narrow,
    Group,
    Mark,
    Move(isize),
    Page(isize),
    Sideways(isize),
    StepGpu(isize),
    Show(Pane),
    Window(isize),
    NextChart,
    Pause,
    Replay(Control),
    Jump,
    Unfold,
    Demo,
    Servers,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Grouping {
    #[default]
    Job,
    None,
    User,
    Workload,
}

/// Identifies a job or a process while its row moves.
#[derive(Clone, Debug, PartialEq)]
pub enum RowKey {
    Job(JobKey),
    Process(ProcessKey),
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobKey {
    pub host: Text,
    pub id: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessKey {
    pub gpu: GpuKey,
    pub pid: u32,
    pub start_ticks: Option<u64>,
}

/// A GPU's identity: its host and address, never its index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuKey {
    pub host: Text,
    pub id: Text,
}

/// A GPU together with its host.
#[derive(Clone, Copy)]
pub struct GpuRef<'a> {
    pub host: &'a HostView,
    pub gpu: &'a Gpu,
}

impl<'a> GpuRef<'a> {
    pub fn key(self) -> GpuKey {
        GpuKey { host: self.host.snapshot.host.name.clone(), id: self.gpu.id.clone() }
    }

    pub fn is(self, key: &GpuKey) -> bool {
        self.gpu.id == key.id && self.host.snapshot.host.name == key.host
    }

    pub fn is_same(self, other: GpuRef<'_>) -> bool {
        self.is(&other.key())
    }

    pub fn series(self) -> Option<&'a GpuSeries> {
        self.host.series.gpu(&self.gpu.id)
    }

    pub fn window(self, seconds: u32) -> Window {
        self.host.series.window(seconds)
    }
}

impl State {
    pub fn take_in(&mut self, snapshot: Snapshot) {
        self.forget_hosts_replaced_by(&snapshot);
        let others = self.live.iter().filter(|view| view.snapshot.host.name != snapshot.host.name);
        let rows = others.map(|view| &view.snapshot).chain([&snapshot]).map(|s| s.gpus.len() + 1);
        if rows.sum::<usize>() > MAX_HOSTS_AND_GPUS {
            let name = &snapshot.host.name;
            self.notice = Some(Notice::problem(format!("Too many GPUs; {name} is left out.")));
            return;
        }
        match self.live.iter_mut().find(|view| view.snapshot.host.name == snapshot.host.name) {
            Some(view) => {
                view.series.record(&snapshot);
                view.snapshot = snapshot;
            }
            None => {
                let mut series = self.earlier_series.take().unwrap_or_default();
                series.record(&snapshot);
                self.live.push(HostView { snapshot, series });
                self.look.remote |= self.live.len() > 1;
            }
        }
    }

    fn forget_hosts_replaced_by(&mut self, new: &Snapshot) {
        let is_same = |view: &HostView| view.snapshot.host.name == new.host.name;
        let previous = self.live.iter().find(|view| is_same(view)).map(|view| view.snapshot.time);
        let long_after = |later: Timestamp, earlier: Timestamp| {
            later.duration_since(earlier).as_secs_f64() > 60.0 + 2.0 * new.longest_step_seconds()
        };
        // In a recording, a host that lies ahead or has missed a whole round is of another part.
        let stays = |time: Timestamp| match self.playback {
            Some(_) => {
                !long_after(time, new.time) && previous.is_none_or(|last| !long_after(last, time))
            }
            None => self.look.remote,
        };
        self.live.retain(|view| is_same(view) || stays(view.snapshot.time));
    }

    pub fn hosts(&self) -> &[HostView] {
        self.frozen.as_deref().unwrap_or(&self.live)
    }

    pub fn all_gpu_refs(&self) -> impl Iterator<Item = GpuRef<'_>> {
        self.hosts()
            .iter()
            .flat_map(|host| host.snapshot.gpus.iter().map(move |gpu| GpuRef { host, gpu }))
    }

    /// The GPUs that are not hidden.
    pub fn gpu_refs(&self) -> impl Iterator<Item = GpuRef<'_>> {
        self.all_gpu_refs().filter(|&gpu_ref| !self.is_hidden(gpu_ref))
    }

    /// The name that hides this GPU in the config file. A simulated one must not hide a real one.
    pub fn config_name(&self, gpu_ref: GpuRef<'_>) -> Text {
        let snapshot = &gpu_ref.host.snapshot;
        let elsewhere = self.look.remote || self.playback.is_some() || snapshot.demo;
        if elsewhere {
            format!("{}/{}", snapshot.host.name, gpu_ref.gpu.id).into()
        } else {
            gpu_ref.gpu.id.clone()
        }
    }

    /// "GPU 3", with its host if that is another machine.
    pub fn title_of(&self, gpu_ref: GpuRef<'_>) -> String {
        match self.look.remote {
            true => format!("{} GPU {}", gpu_ref.host.snapshot.host.name, gpu_ref.gpu.index),
            false => format!("GPU {}", gpu_ref.gpu.index),
        }
    }

    /// "3", or "node7:3" on another machine.
    pub fn number_of(&self, gpu_ref: GpuRef<'_>) -> String {
        self.on_host(gpu_ref, gpu_ref.gpu.index.to_string())
    }

    pub fn on_host(&self, gpu_ref: GpuRef<'_>, numbers: String) -> String {
        match self.look.remote {
            true => format!("{}:{numbers}", gpu_ref.host.snapshot.host.name),
            false => numbers,
        }
    }

    pub fn is_hidden(&self, gpu_ref: GpuRef<'_>) -> bool {
        let names_it = |entry: &Text| entry.eq_ignore_ascii_case(&self.config_name(gpu_ref));
        self.settings.hidden_gpus.iter().any(names_it)
    }

    /// The chosen GPU, or the first while that one is away.
    pub fn selected_gpu(&self) -> Option<GpuRef<'_>> {
        let chosen =
            self.gpu.as_ref().and_then(|key| self.gpu_refs().find(|gpu_ref| gpu_ref.is(key)));
        chosen.or_else(|| self.gpu_refs().next())
    }

    pub fn has_several_gpus(&self) -> bool {
        self.gpu_refs().nth(1).is_some()
    }

    /// Whether it is the selected one of several.
    pub fn is_marked(&self, gpu_ref: GpuRef<'_>) -> bool {
        self.has_several_gpus() && self.selected_gpu().is_some_and(|it| it.is_same(gpu_ref))
    }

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

    pub fn has_no_gpus(&self) -> bool {
        !self.live.is_empty() && self.all_gpu_refs().next().is_none()
    }
}
