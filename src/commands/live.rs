//! The live view: works out what the terminal can do, and starts the app.

use std::env;
use std::io::{self, IsTerminal};

use anyhow::Result;
use jiff::tz::TimeZone;

use super::{Context, Exit};
use crate::app::{App, Open, Past, SIMULATED};
use crate::model::units::Units;
use crate::output::notifier::Notifier;
use crate::output::recording::Recorder;
use crate::presentation::settings::Settings;
use crate::sources::periodic::FirstSnapshot;
use crate::ui::glyphs::Glyphs;
use crate::ui::state::{Colors, Look, Notice, State};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Whether the flags and the terminal call for the live view rather than for text.
pub fn is_wanted(context: &Context) -> bool {
    let output = &context.cli.output;
    let asked_for_text = output.is_stream() || output.brief || output.sample_count().is_some();
    !asked_for_text && io::stdout().is_terminal() && variable("TERM") != "dumb"
}

fn look(context: &Context) -> Look {
    let view = &context.cli.view;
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
    // Some terminals give their text and background colours here.
    let is_light = matches!(variable("COLORFGBG").rsplit(';').next(), Some("7" | "15"));
    Look {
        glyphs,
        colors,
        background: is_light.then_some(0xffffff),
        charts: !view.no_plot,
        processes: !context.filter.no_processes,
        remote: context.cli.source.is_remote(),
        zone: TimeZone::UTC,
    }
}

pub fn state(context: &Context) -> State {
    let (cli, saved) = (&context.cli, &context.config.settings);
    let objections = [
        (cli.view.read_only, "gputop was started with --read-only"),
        (cli.source.demo.is_some(), SIMULATED),
        (cli.source.is_remote(), "these processes are on other hosts"),
        (cli.source.root.is_some(), "signals are off under --root"),
    ];
    let look = look(context);
    State {
        settings: Settings {
            interval: cli.output.chosen_interval().unwrap_or(saved.interval),
            units: Units { ascii: look.glyphs == Glyphs::Ascii, ..context.units() },
            servers: context.servers(),
            ..saved.clone()
        },
        look,
        spec_files: context.spec_files.clone(),
        user_counters: context.config.counters.clone(),
        signals_off: objections.into_iter().find_map(|(applies, why)| applies.then_some(why)),
        notice: context.config.problem.clone().map(Notice::problem),
        ..State::default()
    }
}

pub fn show(
    context: &Context,
    mut state: State,
    open: Open<'_>,
    notifier: Option<Notifier>,
    past: Option<Past>,
) -> Result<Exit> {
    let recorder = context.cli.output.record.as_deref().map(Recorder::start).transpose()?;
    state.recording = recorder.is_some();
    let open_demo: Open<'_> =
        Box::new(|demand, waker| context.open_demo(demand, FirstSnapshot::Prompt, waker));
    let app = App {
        state,
        config_path: context.config.path.clone(),
        saving: None,
        filter: context.filter.clone(),
        recorder,
        tee: None,
        past,
        notifier,
        open_demo: Some(open_demo),
    };
    app.run(open).map(Exit)
}

pub fn run(context: &Context) -> Result<Exit> {
    show(
        context,
        state(context),
        Box::new(|demand, waker| {
            context.open(&context.options, demand, FirstSnapshot::Prompt, waker)
        }),
        context.notifier(),
        context.history().map(Past::new),
    )
}
