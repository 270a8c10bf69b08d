//! Works out what the terminal can do, and starts the live view.

use std::env;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::Result;
use jiff::tz::TimeZone;

use super::{App, Open, Past, SIMULATED};
use crate::command::flags::SampleCount;
use crate::command::{Context, Exit};
use crate::config::settings::Settings;
use crate::export::{Format, Notifier};
use crate::history::{HistoryFolder, Recorder, ReplayArgs, replay};
use crate::snapshot::counters::Catalogue;
use crate::snapshot::units::Units;
use crate::sources::periodic::FirstSnapshot;
use crate::ui::glyphs::Glyphs;
use crate::ui::state::{Colors, Look, Notice, State};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Whether the flags and the terminal call for the live view rather than for text.
pub fn is_wanted(format: &Format, count: &SampleCount) -> bool {
    let asked_for_text = format.is_given() || count.get().is_some();
    !asked_for_text && io::stdout().is_terminal() && variable("TERM") != "dumb"
}

fn look(context: &Context) -> Look {
    let view = &context.flags.common;
    let glyphs = match &*variable("TERM") {
        _ if context.ascii() => Glyphs::Ascii,
        "vt100" | "vt102" | "vt220" => Glyphs::Ascii,
        term if term.split(['-', '.']).any(|part| part == "linux") => Glyphs::Console,
        _ => Glyphs::Unicode,
    };
    let offers_true_color =
        ["truecolor", "24bit"].contains(&&*variable("COLORTERM").to_lowercase());
    let colors = match context.color() {
        false => Colors::None,
        true if offers_true_color && glyphs != Glyphs::Console => Colors::True,
        true => Colors::Sixteen,
    };
    // Some terminals set COLORFGBG to their text and background colours. 7 and 15 are white.
    let is_light = matches!(variable("COLORFGBG").rsplit(';').next(), Some("7" | "15"));
    Look {
        glyphs,
        colors,
        background: is_light.then_some(0xffffff),
        charts: !view.no_plot,
        processes: !context.filter.no_processes,
        remote: context.flags.is_remote(),
        is_in_slurm_job: context.flags.allocation.is_some(),
        has_all_gpus: context.flags.job.name.is_none(),
        zone: TimeZone::UTC,
    }
}

fn state(context: &Context) -> State {
    let (flags, saved) = (&context.flags, &context.config.settings);
    let objections = [
        (flags.common.read_only, "gputop was started with --read-only"),
        (flags.machine.demo.is_some(), SIMULATED),
        (flags.is_remote(), "these processes are on other hosts"),
        (flags.machine.root.is_some(), "signals are off under --root"),
    ];
    let look = look(context);
    State {
        settings: Settings {
            interval: flags.interval.get().unwrap_or(saved.interval),
            units: Units { ascii: look.glyphs == Glyphs::Ascii, ..context.units() },
            servers: context.servers(),
            ..saved.clone()
        },
        look,
        spec_files: context.spec_files.clone(),
        counters: Catalogue::with(&context.config.counters),
        signals_off: objections.into_iter().find_map(|(applies, why)| applies.then_some(why)),
        notice: context.config.problem.clone().map(Notice::problem),
        ..State::default()
    }
}

fn show(
    context: &Context,
    record: Option<&Path>,
    mut state: State,
    open: Open<'_>,
    notifier: Option<Notifier>,
    past: Option<Past>,
) -> Result<Exit> {
    let recorder = record.map(Recorder::start).transpose()?;
    state.recording = recorder.is_some();
    let open_demo: Open<'_> =
        Box::new(|demand, waker| context.open_demo(demand, FirstSnapshot::Prompt, waker));
    let app = App {
        at_start: state.settings.clone(),
        state,
        config_path: context.config.path.clone(),
        saving: None,
        filter: context.filter.clone(),
        until_end: context.flags.until_end,
        recorder,
        tee: None,
        past,
        notifier,
        open_demo: Some(open_demo),
    };
    app.run(open).map(Exit)
}

/// Shows the source that the flags name, and appends it to the file `record`.
pub fn watch(context: &Context, record: Option<&Path>) -> Result<Exit> {
    let open: Open<'_> = Box::new(|demand, waker| {
        context.open(&context.options, demand, FirstSnapshot::Prompt, waker)
    });
    let past = HistoryFolder::of(context).map(Past::new);
    show(context, record, state(context), open, Notifier::of(context), past)
}

/// Plays the recordings of `gputop replay`.
pub fn replay(context: &Context, args: &ReplayArgs) -> Result<Exit> {
    let start = replay::player(context, args)?;
    let mut state = state(context);
    state.signals_off = Some("this is a recording");
    state.look.zone = TimeZone::system();
    show(context, None, state, Box::new(|_, waker| start(waker)), None, None)
}
