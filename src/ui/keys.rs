//! The table of key bindings, from which the footer and the help are made too.

use crossterm::event::KeyCode::{
    self, BackTab, Char, Down, End, Enter, Esc, F, Home, Insert, Left, PageDown, PageUp, Right,
    Tab, Up,
};
use strum::{Display, EnumIter};

use super::state::{Action, MenuKind, Pane, Screen, State};
use crate::sources::playback::Control;

/// The sections of the help, in their order.
#[derive(Clone, Copy, PartialEq, Display, EnumIter)]
pub enum Topic {
    Moving,
    #[strum(to_string = "GPUs")]
    Gpus,
    Processes,
    Charts,
    General,
    Replay,
}

pub struct Binding {
    pub keys: &'static [KeyCode],
    pub action: Action,
    pub help: Option<(Topic, &'static str)>,
    /// The binding's word in the footer. An empty word keeps it out of the footer.
    pub footer: &'static str,
    pub applies: fn(&State) -> bool,
}

const fn bind(
    keys: &'static [KeyCode],
    action: Action,
    footer: &'static str,
    applies: fn(&State) -> bool,
    help: Option<(Topic, &'static str)>,
) -> Binding {
    Binding { keys, action, help, footer, applies }
}

fn always(_: &State) -> bool {
    true
}

fn browsing(state: &State) -> bool {
    state.menu.is_none() && state.selected_gpu().is_some()
}

fn listing(state: &State) -> bool {
    browsing(state)
        && state.look.processes
        && matches!(state.screen, Screen::Overview | Screen::Gpu(Pane::Charts))
}

fn in_overview(state: &State) -> bool {
    browsing(state) && state.screen == Screen::Overview
}

fn has_process(state: &State) -> bool {
    listing(state) || (browsing(state) && state.screen == Screen::Process)
}

fn can_open(state: &State) -> bool {
    in_overview(state) || (listing(state) && state.row.is_some())
}

fn in_details(state: &State) -> bool {
    browsing(state) && matches!(state.screen, Screen::Gpu(Pane::Details) | Screen::Process)
}

fn can_go_back(state: &State) -> bool {
    state.menu.is_some()
        || state.screen != Screen::Overview
        || !state.filter.is_empty()
        || state.only_selected_gpu
        || state.row.is_some()
        || !state.marked.is_empty()
}

fn choosing(state: &State) -> bool {
    state.menu.as_ref().is_some_and(|menu| {
        matches!(menu.kind, MenuKind::Setup | MenuKind::Sort | MenuKind::Signal(_))
    })
}

fn confirming(state: &State) -> bool {
    state.menu.as_ref().is_some_and(|menu| matches!(menu.kind, MenuKind::Confirm(..)))
}

fn no_menu(state: &State) -> bool {
    state.menu.is_none()
}

fn replaying(state: &State) -> bool {
    no_menu(state) && state.playback.is_some()
}

fn can_demo(state: &State) -> bool {
    no_menu(state) && state.has_no_gpus() && state.is_sampling_here()
}

fn not_in_dialog(state: &State) -> bool {
    state.menu.as_ref().is_none_or(|menu| matches!(menu.kind, MenuKind::Help | MenuKind::Setup))
}

/// A key goes to the first binding that lists it and applies. The footer shows the bindings in this
/// order, as many as fit.
#[rustfmt::skip]
pub static BINDINGS: &[Binding] = &[
    bind(&[Char('d')], Action::Demo, "start the demo", can_demo, None),
    bind(&[Char('y'), Enter], Action::Open, "send", confirming, None),
    bind(&[Char('n')], Action::Back, "cancel", confirming, None),
    bind(&[Enter, Char(' ')], Action::Open, "choose", choosing, None),
    bind(&[Char(' ')], Action::Replay(Control::TogglePause), "pause", replaying, None),
    bind(&[Char('t')], Action::Jump, "jump", replaying, Some((Topic::Replay, "jump to a time"))),
    bind(&[Char('>')], Action::Replay(Control::Faster), "faster", replaying, Some((Topic::Replay, "faster"))),
    bind(&[Char('<')], Action::Replay(Control::Slower), "", replaying, Some((Topic::Replay, "slower"))),
    bind(&[Char('.')], Action::Replay(Control::StepForward), "step", replaying, Some((Topic::Replay, "one sample on"))),
    bind(&[Char(',')], Action::Replay(Control::StepBack), "", replaying, Some((Topic::Replay, "one sample back"))),
    bind(&[Esc], Action::Back, "back", can_go_back, Some((Topic::Moving, "back; clear the filter"))),
    bind(&[Enter], Action::Open, "details", can_open, Some((Topic::Moving, "open the selection"))),
    bind(&[Enter], Action::Unfold, "reasons", in_details, None),
    bind(&[Tab, Char(']')], Action::StepGpu(1), "GPU", browsing, Some((Topic::Gpus, "next GPU; or its number"))),
    bind(&[BackTab, Char('[')], Action::StepGpu(-1), "", browsing, Some((Topic::Gpus, "previous GPU"))),
    bind(&[Char('/')], Action::Filter, "filter", listing, Some((Topic::Processes, "filter as you type"))),
    bind(&[F(9), Char('x')], Action::Signal, "signal", has_process, Some((Topic::Processes, "signal a job or process"))),
    bind(&[F(2), Char('c')], Action::Setup, "setup", not_in_dialog, Some((Topic::General, "settings"))),
    bind(&[F(6), Char('s')], Action::Sort, "sort", listing, Some((Topic::Processes, "sort by a column"))),
    bind(&[Char('z')], Action::Show(Pane::Charts), "zoom", browsing, Some((Topic::Gpus, "zoom the GPU"))),
    bind(&[Char('v'), Insert], Action::Mark, "mark", listing, Some((Topic::Processes, "mark several, to signal"))),
    bind(&[Char('o')], Action::Narrow, "this GPU", in_overview, Some((Topic::Processes, "only this GPU's processes"))),
    bind(&[Char('g')], Action::Group, "group", listing, Some((Topic::Processes, "by job, user, workload, none"))),
    bind(&[Char('i')], Action::Servers, "", browsing, Some((Topic::Processes, "ask inference servers"))),
    bind(&[Char('r')], Action::Reverse, "", listing, Some((Topic::Processes, "reverse the order"))),
    bind(&[Char('d')], Action::Show(Pane::Details), "", browsing, Some((Topic::Gpus, "details; why a value is -"))),
    bind(&[Char('b')], Action::Show(Pane::Specs), "specs", browsing, Some((Topic::Gpus, "spec sheet"))),
    bind(&[Char('n')], Action::Show(Pane::Counters), "counters", browsing, Some((Topic::Gpus, "hardware counters"))),
    bind(&[Char('m')], Action::NextChart, "metric", browsing, Some((Topic::Charts, "chart the next metric"))),
    bind(&[Char('-')], Action::Window(1), "longer", browsing, Some((Topic::Charts, "longer history"))),
    bind(&[Char('+'), Char('=')], Action::Window(-1), "shorter", browsing, Some((Topic::Charts, "shorter history"))),
    bind(&[Char(' '), Char('p')], Action::Pause, "", no_menu, Some((Topic::Charts, "pause"))),
    bind(&[Down, Char('j')], Action::Move(1), "", always, Some((Topic::Moving, "next process; scroll"))),
    bind(&[Up, Char('k')], Action::Move(-1), "", always, Some((Topic::Moving, "previous process"))),
    bind(&[Right, Char('l')], Action::Sideways(1), "", always, Some((Topic::Moving, "scroll commands; next pane"))),
    bind(&[Left, Char('h')], Action::Sideways(-1), "", always, Some((Topic::Moving, "scroll back; previous pane"))),
    bind(&[PageDown], Action::Page(1), "", always, Some((Topic::Moving, "page down; End: last"))),
    bind(&[PageUp], Action::Page(-1), "", always, Some((Topic::Moving, "page up; Home: first"))),
    bind(&[End], Action::Move(isize::MAX), "", always, None),
    bind(&[Home], Action::Move(isize::MIN), "", always, None),
    bind(&[F(12), Char('w')], Action::Save, "save", not_in_dialog, Some((Topic::General, "save the settings"))),
    bind(&[Char('?'), F(1)], Action::Help, "help", not_in_dialog, Some((Topic::General, "this help"))),
    bind(&[Char('q'), F(10)], Action::Quit, "quit", always, Some((Topic::General, "quit"))),
];

pub fn action_for(key: KeyCode, state: &State) -> Option<Action> {
    BINDINGS
        .iter()
        .find(|binding| binding.keys.contains(&key) && (binding.applies)(state))
        .map(|binding| binding.action)
}

pub fn key_name(key: KeyCode) -> String {
    match key {
        Up => "↑".into(),
        Down => "↓".into(),
        Left => "←".into(),
        Right => "→".into(),
        BackTab => "S-Tab".into(),
        Insert => "Ins".into(),
        PageUp => "PgUp".into(),
        PageDown => "PgDn".into(),
        other => other.to_string(),
    }
}
