//! Applies an action to the state. Work that needs I/O is returned as an effect.

use super::navigation::{go_back, move_sideways, move_vertically, select_gpu, show, toggle_menu};
use super::{fleet, selection, setup, signals};
use crate::presentation::columns::Column;
use crate::snapshot::gpu::metrics::{METRICS, Metric};
use crate::snapshot::units::span;
use crate::sources::playback::Control;
use crate::ui::menus::{self, Item};
use crate::ui::state::{
    Action, GpuKey, GpuRef, Grouping, MenuKind, Notice, Pane, Prompt, Recipient, RowKey, Screen,
    Signal, State,
};

/// Work that an action leaves to the loop, because it needs I/O.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Quit,
    Suspend,
    Repaint,
    Save,
    StartDemo,
    Send(Vec<Recipient>, Signal),
    Replay(Control),
}

pub fn perform(state: &mut State, action: Action) -> Option<Effect> {
    if state.shows_fleet() && state.row.is_none() && matches!(action, Action::Why | Action::Show(_))
    {
        fleet::step(state, 0);
        state.gpu.as_ref()?;
    }
    match action {
        Action::Quit => return Some(Effect::Quit),
        Action::Save => return Some(Effect::Save),
        Action::Demo => return Some(Effect::StartDemo),
        Action::Replay(control) => return Some(Effect::Replay(control)),
        Action::Pause if state.playback.is_some() => {
            return Some(Effect::Replay(Control::TogglePause));
        }
        Action::Open if state.menu.is_some() => return choose(state),
        Action::Open => match state.row {
            Some(RowKey::Job(_)) => selection::open_or_close(state),
            Some(RowKey::Process(_)) => show(state, Screen::Process),
            None if state.shows_fleet() => fleet::open_host(state),
            None => show(state, Screen::Gpu(Pane::Details)),
        },
        Action::NextProblem => fleet::next_problem(state),
        Action::Mark => selection::mark(state),
        Action::Back => go_back(state),
        Action::Help => toggle_menu(state, MenuKind::Help, 0),
        Action::Setup => toggle_menu(state, MenuKind::Setup, 0),
        Action::Sort => toggle_menu(
            state,
            MenuKind::Sort,
            Column::sortable().position(|column| column == state.settings.sort)?,
        ),
        Action::Signal => match signals::recipients(state) {
            Ok(recipients) => {
                // A second signal must not follow the selection to another job, once this has
                // ended.
                state.gpu = state.selected_gpu().map(GpuRef::key);
                toggle_menu(state, MenuKind::Signal(recipients), 0)
            }
            Err(why) => {
                state.notice = Some(Notice::problem(format!("No signal can be sent: {why}.")))
            }
        },
        Action::Servers => state.notice = Some(toggle_servers(state)),
        Action::Unfold => state.unfolded = !state.unfolded,
        Action::Why if state.screen == Screen::Job => go_back(state),
        Action::Why => match state.selected_job() {
            Some(job) => {
                state.job = Some(job);
                show(state, Screen::Job);
            }
            None => state.notice = Some(Notice::news("Select a compute job first, or its GPU.")),
        },
        Action::WholeStacks => state.whole_stacks = !state.whole_stacks,
        Action::Reverse => state.settings.reverse = !state.settings.reverse,
        Action::Filter => state.prompt = Some(Prompt::Filter),
        Action::Jump => state.prompt = Some(Prompt::Jump(String::new())),
        Action::Narrow => {
            state.only_selected_gpu = !state.only_selected_gpu;
            state.row = None;
        }
        Action::Group => next_grouping(state),
        Action::Pause => state.frozen = state.frozen.is_none().then(|| state.live.clone()),
        Action::Window(direction) => change_window(state, direction),
        Action::Show(pane) => show(
            state,
            if state.screen == Screen::Gpu(pane) { Screen::Overview } else { Screen::Gpu(pane) },
        ),
        Action::NextChart if !state.look.charts => {
            state.notice = Some(Notice::news("Charts are off, by -p."))
        }
        Action::NextChart => next_chart(state),
        Action::Page(direction) => {
            return perform(state, Action::Move(direction * state.drawn.page.max(1) as isize));
        }
        Action::Move(distance) => move_vertically(state, distance),
        Action::Sideways(direction) => move_sideways(state, direction),
        Action::StepGpu(direction) => {
            let keys: Vec<GpuKey> = state.gpu_refs().map(|gpu_ref| gpu_ref.key()).collect();
            let next = setup::cycle(&keys, &state.selected_gpu()?.key(), direction).clone();
            select_gpu(state, next);
        }
    }
    None
}

fn next_grouping(state: &mut State) {
    let has_jobs = state.hosts().iter().any(|host| !host.snapshot.jobs.is_empty());
    state.grouping = match state.grouping {
        Grouping::Job => Grouping::User,
        Grouping::User => Grouping::Workload,
        Grouping::Workload if has_jobs => Grouping::None,
        Grouping::Workload | Grouping::None => Grouping::Job,
    };
    // Marks cannot carry over, because a row stands for a job in one grouping and for a process in
    // another.
    state.marked.clear();
    state.row.take_if(|key| matches!(key, RowKey::Job(_)));
}

fn toggle_servers(state: &mut State) -> Notice {
    if state.playback.is_some() {
        return Notice::problem("A recording has rates only if it was made with --servers.");
    }
    if !state.is_sampling_here() {
        return Notice::problem("For other hosts, start gputop with --servers.");
    }
    state.settings.servers = !state.settings.servers;
    Notice::news(match state.settings.servers {
        true => "Asking inference servers. i stops it, and F12 saves the setting.",
        false => "No longer asking inference servers.",
    })
}

/// Acts on the item under the cursor of the open menu.
fn choose(state: &mut State) -> Option<Effect> {
    let menu = state.menu.take()?;
    let item = menus::items(state, &menu.kind).into_iter().nth(menu.cursor);
    match (menu.kind.clone(), item) {
        (MenuKind::Confirm(recipients, signal), _) => {
            state.marked.clear();
            return Some(Effect::Send(recipients, signal));
        }
        (MenuKind::Signal(recipients), Some(Item::Send(signal))) => {
            toggle_menu(state, MenuKind::Confirm(recipients, signal), 0)
        }
        (kind, Some(item)) => {
            setup::change(&mut state.settings, item, 1);
            state.menu = (kind == MenuKind::Setup).then_some(menu);
        }
        (_, None) => {}
    }
    None
}

/// Changes how far the charts reach. A chart does not reach beyond its data, so where that would
/// hide the change, a notice tells of it.
fn change_window(state: &mut State, direction: isize) {
    let shown =
        |state: &State| Some(state.selected_gpu()?.window(state.settings.window_seconds).seconds);
    let before = shown(state);
    if direction < 0 {
        state.settings.window_seconds = before.unwrap_or(state.settings.window_seconds);
    }
    setup::change(&mut state.settings, Item::Window, direction);
    let seconds = state.settings.window_seconds;
    if shown(state) < Some(seconds) {
        state.notice = Some(Notice::news(format!("The charts grow to {}.", span(seconds.into()))));
    }
}

/// Makes the extra chart that of the next metric that the selected GPU reports, and that is not on
/// the screen. After the last such metric there is no extra chart.
fn next_chart(state: &mut State) {
    let Some(GpuRef { gpu, .. }) = state.selected_gpu() else { return };
    let place = METRICS.iter().position(|metric| state.extra_chart == Some(metric.name));
    let is_new = |metric: &&Metric| {
        let is_shown = state.drawn.charts.contains(metric.name)
            || state.settings.charts.first() == Some(&metric.name);
        !is_shown && !metric.is_fixed() && (metric.get)(gpu).number().is_some()
    };
    let next = METRICS.iter().skip(place.map_or(0, |place| place + 1)).find(is_new);
    state.extra_chart = next.map(|metric| metric.name);
    state.notice = Some(Notice::news(match next {
        Some(metric) => {
            format!("Also charting {}. z makes room, and F2 keeps it.", metric.plain_name())
        }
        None => "Charting only what F2 has chosen.".into(),
    }));
}
