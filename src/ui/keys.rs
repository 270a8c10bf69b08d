//! The table of key bindings, from which the footer and the help are made too.

use crossterm::event::KeyCode::{
    self, BackTab, Char, Down, End, Enter, Esc, F, Home, Insert, Left, PageDown, PageUp, Right,
    Tab, Up,
};
use strum::{Display, EnumIter};

use super::state::{Action, MenuKind, Pane, Screen, State};
use crate::sources::playback::Control;

/// The key that opens a job's page. Verdicts name it.
pub const WHY_KEY: char = 'y';

/// The key that goes to the next host with a problem. The fleet view names it.
pub const PROBLEM_KEY: char = 'n';

/// The sections of the help, in their order.
#[derive(Clone, Copy, PartialEq, Display, EnumIter)]
pub enum Topic {
    Moving,
    #[strum(to_string = "GPUs")]
    Gpus,
    Processes,
    Charts,
    General,
    Hosts,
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

const fn bind(keys: &'static [KeyCode], action: Action, applies: fn(&State) -> bool) -> Binding {
    Binding { keys, action, help: None, footer: "", applies }
}

impl Binding {
    const fn footer(self, footer: &'static str) -> Self {
        Self { footer, ..self }
    }

    const fn help(self, topic: Topic, text: &'static str) -> Self {
        Self { help: Some((topic, text)), ..self }
    }
}

fn always(_: &State) -> bool {
    true
}

fn browsing(state: &State) -> bool {
    state.menu.is_none() && state.selected_gpu().is_some()
}

fn in_fleet(state: &State) -> bool {
    no_menu(state) && state.shows_fleet()
}

fn among_hosts(state: &State) -> bool {
    let is_from_fleet = state.open_host.is_some() && state.screen == Screen::Overview;
    in_fleet(state) || (no_menu(state) && is_from_fleet)
}

fn on_host(state: &State) -> bool {
    browsing(state) && !state.shows_fleet()
}

fn listing(state: &State) -> bool {
    on_host(state)
        && state.look.processes
        && matches!(state.screen, Screen::Overview | Screen::Gpu(Pane::Charts))
}

fn in_overview(state: &State) -> bool {
    on_host(state) && state.screen == Screen::Overview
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

fn in_specs(state: &State) -> bool {
    browsing(state) && state.screen == Screen::Gpu(Pane::Specs)
}

fn on_job_page(state: &State) -> bool {
    browsing(state) && state.screen == Screen::Job
}

fn has_jobs(state: &State) -> bool {
    browsing(state) && state.hosts().iter().any(|host| !host.snapshot.jobs.is_empty())
}

fn can_go_back(state: &State) -> bool {
    state.menu.is_some()
        || state.screen != Screen::Overview
        || state.open_host.is_some()
        || !state.filter.is_empty()
        || state.only_selected_gpu
        || state.row.is_some()
        || (state.gpu.is_some() && !state.shows_fleet())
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

fn replay_stands(state: &State) -> bool {
    no_menu(state) && state.playback.is_some_and(|playback| playback.paused || playback.ended)
}

fn can_demo(state: &State) -> bool {
    no_menu(state) && state.has_no_gpus() && state.is_sampling_here()
}

fn not_in_dialog(state: &State) -> bool {
    state.menu.as_ref().is_none_or(|menu| matches!(menu.kind, MenuKind::Help | MenuKind::Setup))
}

/// A key goes to the first binding that lists it and applies. The footer shows the bindings in this
/// order, as many as fit.
pub static BINDINGS: &[Binding] = &[
    bind(&[Char('d')], Action::Demo, can_demo).footer("start the demo"),
    bind(&[Char('y'), Enter], Action::Open, confirming).footer("send"),
    bind(&[Char('n')], Action::Back, confirming).footer("cancel"),
    bind(&[Enter, Char(' ')], Action::Open, choosing).footer("choose"),
    bind(&[Char(' ')], Action::Replay(Control::TogglePause), replay_stands).footer("play"),
    bind(&[Char(' ')], Action::Replay(Control::TogglePause), |it| {
        replaying(it) && !replay_stands(it)
    })
    .footer("pause"),
    bind(&[Char('t')], Action::Jump, replaying)
        .footer("jump")
        .help(Topic::Replay, "jump to a time"),
    bind(&[Char('>')], Action::Replay(Control::Faster), replaying)
        .footer("faster")
        .help(Topic::Replay, "faster"),
    bind(&[Char('<')], Action::Replay(Control::Slower), replaying).help(Topic::Replay, "slower"),
    bind(&[Char('.')], Action::Replay(Control::StepForward), replaying)
        .footer("step")
        .help(Topic::Replay, "one sample on"),
    bind(&[Char(',')], Action::Replay(Control::StepBack), replaying)
        .help(Topic::Replay, "one sample back"),
    bind(&[Esc], Action::Back, can_go_back)
        .footer("back")
        .help(Topic::Moving, "back; clear the filter"),
    bind(&[Char(PROBLEM_KEY)], Action::NextProblem, among_hosts)
        .footer("next problem")
        .help(Topic::Hosts, "next host with a problem"),
    bind(&[Enter], Action::Open, in_fleet).footer("open").help(Topic::Hosts, "open the host"),
    bind(&[Char('/')], Action::Filter, in_fleet)
        .footer("find")
        .help(Topic::Hosts, "find a host, user or job"),
    bind(&[Tab, Char(']')], Action::Move(1), in_fleet),
    bind(&[BackTab, Char('[')], Action::Move(-1), in_fleet),
    bind(&[Enter], Action::Open, can_open)
        .footer("details")
        .help(Topic::Moving, "open the selection"),
    bind(&[Enter], Action::Unfold, in_details).footer("reasons"),
    bind(&[Enter], Action::Unfold, in_specs).footer("sources"),
    bind(&[Enter], Action::WholeStacks, on_job_page).footer("whole stacks"),
    bind(&[Char(WHY_KEY)], Action::Why, has_jobs)
        .footer("why")
        .help(Topic::Processes, "where a job is in its code"),
    bind(&[Tab, Char(']')], Action::StepGpu(1), on_host)
        .footer("GPU")
        .help(Topic::Gpus, "next GPU; or its number"),
    bind(&[BackTab, Char('[')], Action::StepGpu(-1), on_host).help(Topic::Gpus, "previous GPU"),
    bind(&[Char('/')], Action::Filter, listing)
        .footer("filter")
        .help(Topic::Processes, "filter as you type"),
    bind(&[F(9), Char('x')], Action::Signal, has_process)
        .footer("signal")
        .help(Topic::Processes, "signal a job or process"),
    bind(&[F(2), Char('c')], Action::Setup, not_in_dialog)
        .footer("setup")
        .help(Topic::General, "settings"),
    bind(&[F(6), Char('s')], Action::Sort, listing)
        .footer("sort")
        .help(Topic::Processes, "sort by a column"),
    bind(&[Char('z')], Action::Show(Pane::Charts), browsing)
        .footer("zoom")
        .help(Topic::Gpus, "zoom the GPU"),
    bind(&[Char('v'), Insert], Action::Mark, listing)
        .footer("mark")
        .help(Topic::Processes, "mark several, to signal"),
    bind(&[Char('o')], Action::Narrow, in_overview)
        .footer("this GPU")
        .help(Topic::Processes, "only this GPU's processes"),
    bind(&[Char('g')], Action::Group, listing)
        .footer("group")
        .help(Topic::Processes, "by job, user, workload, none"),
    bind(&[Char('i')], Action::Servers, browsing).help(Topic::Processes, "ask inference servers"),
    bind(&[Char('r')], Action::Reverse, listing).help(Topic::Processes, "reverse the order"),
    bind(&[Char('d')], Action::Show(Pane::Details), browsing)
        .help(Topic::Gpus, "details; why a value is -"),
    bind(&[Char('b')], Action::Show(Pane::Specs), browsing)
        .footer("specs")
        .help(Topic::Gpus, "spec sheet"),
    bind(&[Char('n')], Action::Show(Pane::Counters), |state| on_host(state) && !among_hosts(state))
        .footer("counters")
        .help(Topic::Gpus, "hardware counters"),
    bind(&[Char('m')], Action::NextChart, on_host)
        .footer("metric")
        .help(Topic::Charts, "add the next metric's chart"),
    bind(&[Char('-')], Action::Window(1), on_host)
        .footer("longer")
        .help(Topic::Charts, "longer history"),
    bind(&[Char('+'), Char('=')], Action::Window(-1), on_host)
        .footer("shorter")
        .help(Topic::Charts, "shorter history"),
    bind(&[Char(' '), Char('p')], Action::Pause, no_menu).help(Topic::Charts, "pause"),
    bind(&[Down, Char('j')], Action::Move(1), always).help(Topic::Moving, "next process; scroll"),
    bind(&[Up, Char('k')], Action::Move(-1), always).help(Topic::Moving, "previous process"),
    bind(&[Right, Char('l')], Action::Sideways(1), always)
        .help(Topic::Moving, "scroll commands; next pane"),
    bind(&[Left, Char('h')], Action::Sideways(-1), always)
        .help(Topic::Moving, "scroll back; previous pane"),
    bind(&[PageDown], Action::Page(1), always).help(Topic::Moving, "page down; End: last"),
    bind(&[PageUp], Action::Page(-1), always).help(Topic::Moving, "page up; Home: first"),
    bind(&[End], Action::Move(isize::MAX), always),
    bind(&[Home], Action::Move(isize::MIN), always),
    bind(&[F(12), Char('w')], Action::Save, not_in_dialog)
        .footer("save")
        .help(Topic::General, "save the settings"),
    bind(&[Char('?'), F(1)], Action::Help, not_in_dialog)
        .footer("help")
        .help(Topic::General, "this help"),
    bind(&[Char('q'), F(10)], Action::Quit, always).footer("quit").help(Topic::General, "quit"),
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
