//! Settings take effect at once, and are saved only when asked.

use std::fs;

use crate::support::Machine;
use crate::support::nvml::{Gpu, Nvml};
use crate::support::pty::{F2, F12, Pty};

const CONFIG: &str = "config/gputop/config.toml";

fn start(machine: &Machine, nvml: &Nvml<'_>, flags: &[&str]) -> Pty {
    Pty::start(nvml.gputop().env("XDG_CONFIG_HOME", machine.path("config")).args(flags), 160, 40)
}

#[test]
fn a_change_shows_at_once_and_after_saving_in_the_next_run() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    let mut pty = start(&machine, &nvml, &[]);
    pty.shows("41°C").press(F2).shows("Celsius").press("jjjl").shows("106°F");
    assert!(!machine.path(CONFIG).exists());
    pty.press(F12).shows(&format!("Saved to {}", machine.path(CONFIG).display()));
    start(&machine, &nvml, &[]).shows("106°F");
}

#[test]
fn saving_keeps_an_edit_by_hand_and_its_notice_goes_by_itself() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    let mut pty = start(&machine, &nvml, &["--interval", "60"]);
    pty.shows("41°C").press("mmw").shows("Saved to");
    machine.put(CONFIG, "interval = 3\ntheme = 'nord'");
    pty.until("no notice", |pty| !pty.screen().contents().contains("Saved to"));
    pty.press("rw").shows("Saved to");
    let saved = fs::read_to_string(machine.path(CONFIG)).unwrap();
    assert_eq!(saved, "interval = 3\ntheme = 'nord'\nreverse = true\n");
}

#[test]
fn a_flag_beats_the_file_and_is_not_saved() {
    let machine = Machine::new();
    machine.put(CONFIG, "interval = 5\ntemperature_unit = 'celsius'");
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    let mut pty = start(&machine, &nvml, &["-f", "-d", "20", "--servers"]);
    pty.shows("106°F").press("rw").shows("Saved to").press("c").shows_line(&["Interval", "2s"]);
    let saved = fs::read_to_string(machine.path(CONFIG)).unwrap();
    assert_eq!(saved, "interval = 5\ntemperature_unit = 'celsius'\nreverse = true\n");
}

#[test]
fn a_hidden_gpu_is_known_by_its_address_and_stays_hidden_while_it_is_away() {
    let machine = Machine::new();
    machine.put(CONFIG, "hidden_gpus = ['0000:02:00.0'] # noisy");
    let nvml = Nvml::without_cards(&machine, [Gpu::h100(0), Gpu::h100(2)]);
    let mut pty = start(&machine, &nvml, &[]);
    pty.shows("0000:01:00.0").press("\t").shows("0000:03:00.0").press("w").shows("Saved to");
    assert!(fs::read_to_string(machine.path(CONFIG)).unwrap().contains("['0000:02:00.0'] # noisy"));

    nvml.edit(|driver| driver.gpus = vec![Gpu::h100(1), Gpu::h100(0)]);
    let mut pty = start(&machine, &nvml, &[]);
    pty.shows("1 hidden").shows("0000:01:00.0");
    assert!(!pty.screen().contents().contains("0000:02:00.0"));
}

#[test]
fn a_broken_file_is_named_on_screen_and_never_written() {
    let machine = Machine::new();
    machine.put(CONFIG, "mouse = false\ncharts = [\"bu");
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    let mut pty = start(&machine, &nvml, &[]);
    pty.shows("41°C").shows("config.toml:2: ").press(F12).shows("Not saved");
    let kept = fs::read_to_string(machine.path(CONFIG)).unwrap();
    assert_eq!(kept, "mouse = false\ncharts = [\"bu\n");
}

#[test]
fn with_nowhere_to_save_it_runs_and_says_why_not() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0)]);
    let mut pty = Pty::start(&mut nvml.gputop(), 160, 40);
    pty.shows("41°C").press(F12).shows("Not saved: neither XDG_CONFIG_HOME nor HOME is set");

    machine.put("config", "a file where the folder should be");
    start(&machine, &nvml, &[]).shows("41°C").press(F12).shows("Not saved: cannot write");
}
