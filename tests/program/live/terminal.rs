//! Any terminal works, and each is left as it was found.

use std::process::Command;

use rustix::process::Signal;
use vt100::Color;

use super::demo;
use crate::support::gputop;
use crate::support::pty::Pty;

/// The demo with one GPU, which starts sooner than the server does.
fn desktop(columns: u16, rows: u16) -> Pty {
    let mut pty = Pty::start(gputop().arg("--demo=gaming"), columns, rows);
    pty.shows("DEMO");
    pty
}

/// Everything that the demo's live view writes while its help is opened and it is quit.
fn written(command: &mut Command) -> String {
    let mut pty = Pty::start(command.arg("--demo"), 200, 50);
    pty.shows("DEMO").shows("now").press("?").shows("this help");
    assert!(pty.press("q").ends().success());
    String::from_utf8(pty.output.clone()).unwrap()
}

/// The colours that the demo's first screen has.
fn colours(command: &mut Command) -> Vec<Color> {
    let mut pty = Pty::start(command.arg("--demo"), 200, 50);
    pty.shows("q quit");
    let cells = (0..50).flat_map(|y| (0..200).map(move |x| (y, x)));
    let cells = cells.filter_map(|(y, x)| pty.screen().cell(y, x));
    let all = cells.flat_map(|cell| [cell.fgcolor(), cell.bgcolor()]);
    all.filter(|&colour| colour != Color::Default).collect()
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    for key in ["q", "\x03"] {
        let mut pty = desktop(80, 24);
        assert!(!pty.is_restored());
        assert_eq!(pty.press(key).ends().code(), Some(0));
        assert!(pty.is_restored(), "{key:?}");
    }
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT] {
        let mut pty = desktop(80, 24);
        assert_eq!(pty.signal(signal).ends().code(), Some(128 + signal.as_raw()));
        assert!(pty.is_restored(), "{signal:?}");
    }
}

#[test]
fn a_stop_gives_the_terminal_back_and_going_on_redraws_it_all() {
    let stops: [fn(&mut Pty) -> &mut Pty; 2] =
        [|pty| pty.press("\x1a"), |pty| pty.signal(Signal::TSTP)];
    for stop in stops {
        let mut pty = desktop(80, 24);
        stop(&mut pty).until("the stop", |pty| pty.is_stopped() && pty.is_restored());
        pty.signal(Signal::CONT).shows("DEMO").shows("PROGRAM").shows("q quit");
        assert!(pty.press("q").ends().success());
        assert!(pty.is_restored());
    }
}

#[test]
fn it_ends_when_its_terminal_goes_away_even_if_no_signal_says_so() {
    // A shell that ignores the hang-up gets it, and passes nothing on, as under `sudo su`.
    let mut sheltered = Command::new("sh");
    sheltered.env_clear().args(["-c", "trap '' HUP; \"$0\" --demo=gaming; exit $?"]);
    let mut pty = Pty::start(sheltered.arg(gputop().get_program()), 80, 24);
    assert_eq!(pty.shows("DEMO").hang_up().ends().code(), Some(129));
    assert_eq!(desktop(80, 24).hang_up().ends().code(), Some(129));
}

#[test]
fn a_terminal_that_goes_away_during_a_stop_is_a_hang_up_too() {
    let mut pty = desktop(80, 24);
    pty.signal(Signal::TSTP).until("the stop", |pty| pty.is_stopped());
    assert_eq!(pty.hang_up().ends().code(), Some(129));
}

#[test]
fn no_size_means_the_usual_one_and_a_tiny_one_recovers() {
    for (columns, rows) in [(0, 0), (80, 0)] {
        let mut pty = desktop(columns, rows);
        pty.shows("q quit");
        assert!(pty.screen().rows(0, 80).nth(23).unwrap().contains("q quit"));
    }
    for (columns, rows, figure) in [(1, 1, ""), (20, 2, "%")] {
        let mut pty = Pty::start(gputop().arg("--demo"), columns, rows);
        pty.until("the screen taken", |pty| pty.screen().alternate_screen()).shows(figure);
        pty.resize(80, 24).shows("DEMO").shows("PROGRAM");
        assert!(pty.press("q").ends().success());
    }
}

#[test]
fn no_key_waits_for_the_next_one_to_be_read() {
    let mut pty = desktop(80, 24);
    pty.shows("q quit").resize(100, 30);
    assert!(pty.press(&format!("{}q", "r".repeat(1500))).ends().success());
}

#[test]
fn the_locale_decides_between_unicode_and_ascii() {
    assert!(written(gputop().env("LC_ALL", "C")).is_ascii());
    assert!(written(gputop().env_clear()).is_ascii());
    assert!(written(gputop().arg("--ascii")).is_ascii());
    assert!(written(gputop().env("LANG", "C").env("LC_CTYPE", "en_US.UTF-8")).contains('▇'));
}

#[test]
fn the_linux_console_gets_lines_and_no_eighths_of_a_block() {
    let output = written(gputop().env("TERM", "linux"));
    assert!(output.contains('┌') && !output.contains(['▁', '▃', '▇']));
}

#[test]
fn a_dumb_terminal_gets_one_snapshot_as_text() {
    let mut pty = Pty::start(gputop().arg("--demo").env("TERM", "dumb"), 200, 70);
    assert!(pty.ends().success());
    pty.shows("DEMO: simulated data");
    assert!(!pty.output.contains(&0x1b));
}

#[test]
fn colours_are_true_where_offered_else_the_sixteen_and_none_when_refused() {
    let usual = colours(&mut gputop());
    let is_basic = |colour: &Color| matches!(colour, Color::Idx(0..=7 | 9..=15));
    assert!(!usual.is_empty() && usual.iter().all(is_basic), "{usual:?}");
    assert!(!written(&mut gputop()).contains("38;5;"));
    for offer in ["truecolor", "24bit"] {
        let rich = colours(gputop().env("COLORTERM", offer));
        assert!(!rich.is_empty() && rich.iter().all(|colour| matches!(colour, Color::Rgb(..))));
    }
    assert_eq!(colours(gputop().env("NO_COLOR", "1").env("COLORTERM", "truecolor")), []);
    assert_eq!(colours(gputop().arg("-C")), []);
    assert_ne!(colours(gputop().env("NO_COLOR", "1").args(["--color", "always"])), []);
}

#[test]
fn a_terminal_that_says_it_is_light_gets_no_yellow() {
    let yellow = |pty: &mut Pty| {
        let mut cells = (0..24).flat_map(|y| (0..80).map(move |x| (y, x)));
        cells.any(|(y, x)| {
            let cell = pty.screen().cell(y, x).unwrap();
            cell.fgcolor() == Color::Idx(3) && !cell.contents().trim().is_empty()
        })
    };
    let mut pty = demo(80, 24);
    pty.until("yellow", yellow);
    assert!(String::from_utf8_lossy(&pty.output).contains("\x1b]11;?"));
    pty.press("\x1b]11;rgb:fdfd/f6f6/e3e3\x1b\\").until("no yellow", |pty| !yellow(pty));
    pty.press("\x1b]11;rgb:00/2B/36\x07").until("yellow again", yellow);
    // Neither of the terminal's answers was taken for keys, and keys that begin like an answer
    // still count.
    pty.press("0").shows("▶0 ").press("7\x1b]]").shows("▶4 ");
}
