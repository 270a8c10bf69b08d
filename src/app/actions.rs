//! What each key and click does to the state. Whatever needs I/O is returned as an effect.

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use strum::IntoEnumIterator;
use unicode_segmentation::UnicodeSegmentation;

use super::{jump, selection, setup, signals};
use crate::presentation::columns::Column;
use crate::snapshot::Text;
use crate::snapshot::gpu::metrics::METRICS;
use crate::sources::playback::Control;
use crate::ui::keys::action_for;
use crate::ui::menus::{self, Item};
use crate::ui::rows::Row;
use crate::ui::scroll::Scroll;
use crate::ui::state::{
    Action, GpuKey, Grouping, Menu, MenuKind, Notice, Pane, Prompt, Recipient, RowKey, Screen,
    Signal, State, Target,
};

const COMMAND_SCROLL_STEP: isize = 12;
const MAX_PROMPT: usize = 200;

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

pub fn on_input(state: &mut State, input: &Event) -> Option<Effect> {
    match input {
        Event::Key(key) => on_key(state, key),
        Event::Mouse(mouse) => on_mouse(state, *mouse),
        _ => None,
    }
}

fn on_key(state: &mut State, key: &KeyEvent) -> Option<Effect> {
    state.notice = None;
    let typed_digit = state.typed_digit.take();
    if key.modifiers.contains(KeyModifiers::CONTROL) {
        return match key.code {
            KeyCode::Char('c') => Some(Effect::Quit),
            KeyCode::Char('z') => Some(Effect::Suspend),
            KeyCode::Char('l') => Some(Effect::Repaint),
            KeyCode::Char('h') => on_key(state, &KeyCode::Backspace.into()),
            KeyCode::Char('j') => on_key(state, &KeyCode::Enter.into()),
            _ => None,
        };
    }
    // Escape and a quick next key reach us as one key with Alt.
    if key.modifiers.contains(KeyModifiers::ALT) {
        on_key(state, &KeyCode::Esc.into());
    }
    match key.code {
        KeyCode::Char(_) | KeyCode::Backspace | KeyCode::Enter | KeyCode::Esc
            if state.prompt.is_some() =>
        {
            type_in(state, key.code)
        }
        KeyCode::Char(digit @ '0'..='9') if state.menu.is_none() => {
            let (host, digit) = (state.selected_gpu()?.host, digit.to_digit(10)?);
            let numbered = |index: u32| {
                state
                    .gpu_refs()
                    .find(|gpu_ref| std::ptr::eq(gpu_ref.host, host) && gpu_ref.gpu.index == index)
            };
            let continued = typed_digit.and_then(|tens| numbered(tens * 10 + digit));
            let key = continued.or_else(|| numbered(digit)).map(|gpu_ref| gpu_ref.key());
            state.typed_digit = continued.is_none().then_some(digit);
            select_gpu(state, key?);
            None
        }
        code => {
            state.prompt = None;
            perform(state, action_for(code, state)?)
        }
    }
}

fn type_in(state: &mut State, key: KeyCode) -> Option<Effect> {
    let text = match state.prompt.as_mut()? {
        Prompt::Filter => &mut state.filter,
        Prompt::Jump(text) => text,
    };
    match key {
        KeyCode::Char(c) if text.len() < MAX_PROMPT => {
            text.push_str(&Text::new(c.encode_utf8(&mut [0; 4])))
        }
        KeyCode::Backspace => drop(text.pop()),
        KeyCode::Esc => {
            *text = String::new();
            state.prompt = None;
        }
        KeyCode::Enter => return submit(state),
        _ => {}
    }
    None
}

fn submit(state: &mut State) -> Option<Effect> {
    let Prompt::Jump(text) = state.prompt.take()? else {
        // The first match is most likely what the user was looking for.
        state.row = None;
        selection::step(state, 1);
        return None;
    };
    let now = state.hosts().iter().map(|host| host.snapshot.time).max()?;
    let time = jump::parse(&text, now, &state.look.zone);
    state.notice = time.is_none().then(|| {
        Notice::problem(format!("'{text}' is no time. Try 03:00, 2026-01-31 03:00, +10m or -1h."))
    });
    Some(Effect::Replay(Control::Jump(time?)))
}

fn on_mouse(state: &mut State, mouse: MouseEvent) -> Option<Effect> {
    let under = state
        .drawn
        .targets
        .iter()
        .rfind(|(area, _)| area.contains((mouse.column, mouse.row).into()));
    let target = under.map(|(_, target)| target.clone());
    let turn = match mouse.kind {
        MouseEventKind::ScrollDown => 1,
        MouseEventKind::ScrollUp => -1,
        MouseEventKind::Down(MouseButton::Left) => return click(state, target?),
        _ => return None,
    };
    perform(
        state,
        if matches!(target, Some(Target::Gpu(_))) {
            Action::StepGpu(turn)
        } else {
            Action::Move(turn)
        },
    )
}

/// A first click selects, and a second opens.
fn click(state: &mut State, target: Target) -> Option<Effect> {
    state.notice = None;
    match target {
        Target::Action(action) => return perform(state, action),
        Target::Column(column) => setup::sort_by(&mut state.settings, column),
        Target::MenuItem(number) => {
            state.menu.as_mut()?.cursor = number;
            return perform(state, Action::Open);
        }
        Target::Gpu(key) if state.row.is_some() || state.gpu.as_ref() != Some(&key) => {
            select_gpu(state, key)
        }
        Target::Row(key) if state.row.as_ref() != Some(&key) => state.row = Some(key),
        Target::Gpu(_) | Target::Row(_) => return perform(state, Action::Open),
    }
    None
}

fn perform(state: &mut State, action: Action) -> Option<Effect> {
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
            None => show(state, Screen::Gpu(Pane::Details)),
        },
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
            Ok(recipients) => toggle_menu(state, MenuKind::Signal(recipients), 0),
            Err(why) => {
                state.notice = Some(Notice::problem(format!("No signal can be sent: {why}.")))
            }
        },
        Action::Servers => state.notice = Some(toggle_servers(state)),
        Action::Unfold => state.unfolded = !state.unfolded,
        Action::Reverse => state.settings.reverse = !state.settings.reverse,
        Action::Filter => state.prompt = Some(Prompt::Filter),
        Action::Jump => state.prompt = Some(Prompt::Jump(String::new())),
        Action::Narrow => {
            state.only_selected_gpu = !state.only_selected_gpu;
            state.row = None;
        }
        Action::Group => {
            let has_jobs = state.hosts().iter().any(|host| !host.snapshot.jobs.is_empty());
            state.grouping = match state.grouping {
                Grouping::Job => Grouping::User,
                Grouping::User => Grouping::Workload,
                Grouping::Workload if has_jobs => Grouping::None,
                Grouping::Workload | Grouping::None => Grouping::Job,
            };
            // A row stands for a job in one grouping, and for a process in another.
            state.marked.clear();
            state.row.take_if(|key| matches!(key, RowKey::Job(_)));
        }
        Action::Pause => state.frozen = state.frozen.is_none().then(|| state.live.clone()),
        Action::Window(direction) => setup::change(&mut state.settings, Item::Window, direction),
        Action::Show(pane) => show(
            state,
            if state.screen == Screen::Gpu(pane) { Screen::Overview } else { Screen::Gpu(pane) },
        ),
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

fn select_gpu(state: &mut State, key: GpuKey) {
    state.gpu = Some(key);
    state.row = None;
    if state.screen == Screen::Process {
        show(state, Screen::Overview);
    }
}

fn show(state: &mut State, screen: Screen) {
    if let (Screen::Gpu(_), Some(RowKey::Process(process))) = (screen, &state.row) {
        state.gpu = Some(process.gpu.clone());
    }
    state.screen = screen;
    state.drawn.sheet_scroll = Scroll::TOP;
}

fn toggle_menu(state: &mut State, kind: MenuKind, cursor: usize) {
    let was_open = state.menu.as_ref().is_some_and(|menu| menu.kind == kind);
    state.menu = (!was_open).then_some(Menu { kind, cursor });
    state.drawn.dialog_scroll = Scroll::TOP;
}

/// Undoes one thing, the most recent kind first.
fn go_back(state: &mut State) {
    if state.menu.take().is_some() {
    } else if state.screen != Screen::Overview {
        show(state, Screen::Overview);
    } else if !state.filter.is_empty() || state.only_selected_gpu {
        state.filter = String::new();
        state.only_selected_gpu = false;
    } else {
        state.marked.clear();
        state.row = None;
    }
}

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

/// Puts the next metric that this GPU has in first place. If it has a later place too, it keeps
/// that for when the next one comes.
fn next_chart(state: &mut State) {
    let Some(gpu_ref) = state.selected_gpu() else { return };
    let charts = &state.settings.charts;
    let after = METRICS
        .iter()
        .position(|metric| charts.first() == Some(&metric.name))
        .map_or(0, |place| place + 1);
    let mut candidates = METRICS.iter().cycle().skip(after).take(METRICS.len());
    let Some(next) = candidates.find(|metric| (metric.get)(gpu_ref.gpu).number().is_some()) else {
        return;
    };
    state.settings.charts.splice(..state.settings.charts.len().min(1), [next.name]);
    state.notice =
        Some(Notice::news(format!("Charting {}. F2 chooses several.", next.plain_name())));
}

fn move_vertically(state: &mut State, distance: isize) {
    let items = state.menu.as_ref().map(|menu| menus::items(state, &menu.kind).len());
    match (&mut state.menu, items) {
        (Some(menu), Some(count @ 1..)) => {
            menu.cursor = menu.cursor.saturating_add_signed(distance).min(count - 1)
        }
        (Some(_), _) => state.drawn.dialog_scroll.move_by(distance),
        (None, _) if matches!(state.screen, Screen::Overview | Screen::Gpu(Pane::Charts)) => {
            selection::step(state, distance)
        }
        _ => state.drawn.sheet_scroll.move_by(distance),
    }
}

fn move_sideways(state: &mut State, direction: isize) {
    match (&state.menu, state.screen) {
        (Some(Menu { kind: kind @ MenuKind::Setup, cursor }), _) => {
            let item = menus::items(state, kind).into_iter().nth(*cursor);
            item.into_iter().for_each(|item| setup::change(&mut state.settings, item, direction));
        }
        (None, Screen::Gpu(pane)) => {
            show(state, Screen::Gpu(setup::cycle(Pane::iter(), pane, direction)))
        }
        (None, Screen::Overview) => {
            let longest = state
                .rows()
                .iter()
                .filter_map(Row::process_ref)
                .map(|process_ref| process_ref.process.short_label().graphemes(true).count())
                .max();
            let furthest = longest.unwrap_or(0).saturating_sub(COMMAND_SCROLL_STEP.unsigned_abs());
            state.command_scroll = state
                .command_scroll
                .saturating_add_signed(direction * COMMAND_SCROLL_STEP)
                .min(furthest);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests;
