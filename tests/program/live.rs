//! The live view, on a pseudo-terminal.

mod settings;
mod signals;
mod terminal;

use rustix::process::Signal;

use crate::drm::kit::{NODE, fdinfo};
use crate::support::nvml::{Gpu, Nvml};
use crate::support::pty::{END, F10, Pty};
use crate::support::{Machine, gputop};

fn demo(columns: u16, rows: u16) -> Pty {
    let mut pty = Pty::start(gputop().arg("--demo"), columns, rows);
    pty.shows("DEMO");
    pty
}

#[test]
fn with_no_gpu_it_says_why_and_one_key_starts_the_demo() {
    let machine = Machine::new();
    let mut pty = Pty::start(&mut machine.gputop(), 80, 24);
    pty.shows("No GPU found").shows("NVIDIA").shows("AMD").shows("Intel");
    pty.press("d").shows("DEMO").shows("simulated data").shows("PROGRAM");
    assert!(pty.press(F10).ends().success());
}

#[test]
fn it_follows_the_gpu_and_says_why_a_value_is_missing() {
    let machine = Machine::new();
    machine.process(42, "python train.py");
    let nvml = Nvml::new(&machine, [Gpu::h100(0).running(42, 3 << 30, 37)]);
    let mut pty = Pty::start(nvml.gputop().args(["--interval", "50ms"]), 100, 40);
    pty.shows_line(&["Busy", "37%"]).shows_line(&["42", "3.0 GiB", "python train.py"]);
    nvml.edit_gpu(0, |gpu| gpu.busy = 81);
    pty.shows_line(&["Busy", "81%"]);
    pty.press("d").shows("Sensors");
    // The page grows when the first sample with the vendor's details arrives.
    pty.until("the last line", |pty| {
        pty.press(END).screen().contents().contains("Not offered here: ")
    });
    assert!(!pty.screen().contents().contains("no fan"));
    pty.press("\r").press(END).shows("no fan");
}

#[test]
fn keys_answer_and_quit_works_while_a_driver_hangs() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1)]);
    nvml.edit_gpu(0, |gpu| gpu.hang("*"));
    let mut pty = Pty::start(nvml.gputop().args(["--interval", "50ms"]), 80, 24);
    pty.shows("stale").shows("the driver has not answered");
    nvml.edit_gpu(1, |gpu| gpu.busy = 77);
    pty.shows("77%").press("?").shows("Verdicts");
    assert!(pty.press("q").ends().success());
    assert!(pty.is_restored());
}

#[test]
fn costly_values_are_read_only_while_a_pane_shows_them() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, (0..8).map(Gpu::h100));
    let mut pty = Pty::start(nvml.gputop().args(["--interval", "50ms"]), 80, 24);
    pty.shows("free").until("five refreshes", |_| nvml.count("GetUtilizationRates") > 40);
    // Each GPU's first link is asked once, at start-up.
    assert_eq!([nvml.count("PcieThroughput"), nvml.count("NvLinkState")], [0, 8]);
    pty.press("d").until("the costly calls", |_| nvml.count("NvLinkState") > 8);
}

#[test]
fn a_command_line_never_steers_the_terminal_or_leaves_its_row() {
    let machine = Machine::new();
    machine.card(0, "0000:03:00.0", "madeup", "1234:5678");
    let hostile = [&b"evil\n\r\t\x1b[2J\x1b]0;title\x07\xff\xc2\x9b"[..], "日本語🙂".as_bytes()];
    let commands = [hostile.concat(), "日".repeat(44_000).into_bytes(), Vec::new()];
    for (pid, command) in (42..).zip(commands) {
        machine.process(pid, "a)R(b");
        machine.put_bytes(&format!("proc/{pid}/cmdline"), &command);
        let held = fdinfo("madeup", "0000:03:00.0", pid, "drm-resident-vram:\t1 MiB");
        machine.open(pid, 5, NODE, &held);
    }
    let mut pty = Pty::start(&mut machine.gputop(), 100, 24);
    pty.shows_line(&[" 42 ", "evil", "本語🙂"]).shows_line(&[" 43 ", "日日", "…"]);
    pty.shows_line(&[" 44 ", "a)R(b"]).shows("q quit");
    assert_eq!(pty.screen().contents().lines().filter(|line| line.contains("日日")).count(), 1);
    pty.signal(Signal::TERM).ends();
    let output = String::from_utf8(pty.output.clone()).unwrap();
    assert!(output.chars().all(|c| c == '\x1b' || !c.is_control()));
    assert!(!output.contains("\x1b]0"));
    assert!(!output.contains("\x1b[2J"));
}

#[test]
fn combining_marks_reach_the_terminal() {
    let machine = Machine::new();
    machine.card(0, "0000:03:00.0", "madeup", "1234:5678");
    let names = ["ที่นี่", "cafe\u{301}"];
    for (pid, name) in (42..).zip(names) {
        machine.process(pid, &format!("{name} --flag"));
        let held = fdinfo("madeup", "0000:03:00.0", pid, "drm-resident-vram:\t1 MiB");
        machine.open(pid, 5, NODE, &held);
    }
    let mut pty = Pty::start(&mut machine.gputop(), 100, 24);
    for name in names {
        pty.shows(&format!("{name} --flag"));
    }
}

#[test]
fn a_click_selects_a_gpu_and_a_second_opens_it() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, (0..8).map(|index| Gpu { busy: 90, ..Gpu::h100(index) }));
    let mut pty = Pty::start(&mut nvml.gputop(), 80, 24);
    let click_on_row_six = "\x1b[<0;10;6M\x1b[<0;10;6m";
    pty.shows("▶0 ").press(click_on_row_six).shows("▶3 ");
    pty.press(click_on_row_six).shows("0000:04:00.0");
}
