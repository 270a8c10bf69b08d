//! What the tests of the AMD, Intel and other DRM drivers share.

use std::fs::{self, File, Permissions};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use serde_json::Value;

use crate::support::{Machine, Run, gputop};

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const NOBODY: u32 = 65534;
/// The render node of card 0.
pub const NODE: &str = "/dev/dri/renderD128";

/// The only GPU of a snapshot.
pub fn only(snapshot: &Value) -> Value {
    assert_eq!(snapshot["gpus"].as_array().unwrap().len(), 1, "{snapshot}");
    snapshot["gpus"][0].clone()
}

/// Streams until the only GPU passes the test.
pub fn watch(command: &mut Command, what: &str, test: impl Fn(&Value) -> bool) -> Value {
    only(&command.stream("200ms").until(what, |snapshot| test(&snapshot["gpus"][0])))
}

/// Whether a value is within a tenth of the expected number.
pub fn near(value: &Value, expected: f64) -> bool {
    value.as_f64().is_some_and(|value| (value - expected).abs() <= expected / 10.0)
}

/// Collects one field from each item of a list.
pub fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

fn find<'a>(list: &'a Value, key: &str, name: &str) -> &'a Value {
    list.as_array().into_iter().flatten().find(|item| item[key] == name).unwrap_or(&Value::Null)
}

/// The load of a GPU's or a process's engine.
pub fn load<'a>(owner: &'a Value, engine: &str) -> &'a Value {
    &find(&owner["engines"], "name", engine)["busy_percent"]
}

pub fn detail<'a>(gpu: &'a Value, section: &str, label: &str) -> &'a Value {
    &find(&find(&gpu["detail"], "title", section)["rows"], "label", label)["value"]
}

/// The words that go with a `missing` or a `partial` value.
pub fn note<'a>(owner: &'a Value, map: &str, path: &str) -> &'a str {
    owner[map][path]["detail"].as_str().unwrap_or_else(|| panic!("{path} is not {map}: {owner}"))
}

/// The keys that every PCI client's fdinfo starts with, and then `rest`.
pub fn fdinfo(driver: &str, address: &str, client: u32, rest: &str) -> String {
    format!("drm-driver:\t{driver}\ndrm-client-id:\t{client}\ndrm-pdev:\t{address}\n{rest}")
}

/// Sets a device's present and best link, each as gigatransfers per second and lanes.
pub fn set_link(machine: &Machine, device: &str, now: (&str, u32), best: (&str, u32)) {
    for (which, (speed, width)) in [("current", now), ("max", best)] {
        machine.put(&format!("{device}/{which}_link_speed"), format!("{speed} GT/s PCIe"));
        machine.put(&format!("{device}/{which}_link_width"), width);
    }
}

/// A PCI bridge whose link is at its best.
pub fn bridge(machine: &Machine, route: &str, vendor: &str, link: (&str, u32)) {
    let dir = format!("sys/devices/pci0000:00/{route}");
    machine.put(&format!("{dir}/vendor"), format!("0x{vendor}"));
    set_link(machine, &dir, link, link);
}

/// Runs `test` while `advance` is called over and over with the nanoseconds since the start.
pub fn while_counting<T>(advance: impl Fn(u64) + Sync, test: impl FnOnce() -> T) -> T {
    let (start, advance) = (Instant::now(), &advance);
    advance(0);
    thread::scope(|scope| {
        let (_running, stop) = mpsc::channel::<()>();
        scope.spawn(move || {
            while stop.recv_timeout(Duration::from_millis(4)) == Err(RecvTimeoutError::Timeout) {
                advance(start.elapsed().as_nanos() as u64);
            }
        });
        test()
    })
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Lets anyone read a tree.
pub fn publish(path: &Path) {
    if !path.is_symlink() {
        set_mode(path, 0o755);
        fs::read_dir(path).into_iter().flatten().for_each(|entry| publish(&entry.unwrap().path()));
    }
}

/// Calls `run` with a gputop that has no privilege, and may read all but the `closed` paths.
pub fn unprivileged<T>(
    machine: &Machine,
    closed: &[&str],
    run: impl FnOnce(&mut Command) -> T,
) -> T {
    publish(machine.root());
    closed.iter().for_each(|path| set_mode(&machine.path(path), 0));
    let mut command = machine.gputop();
    if rustix::process::geteuid().is_root() {
        // Through a descriptor, the binary is in reach even under a folder that only root may enter.
        let mut lowered = Command::new("/proc/self/fd/0");
        lowered.stdin(File::open(command.get_program()).unwrap()).args(command.get_args());
        lowered.env_clear().envs(command.get_envs().filter_map(|(key, value)| Some((key, value?))));
        lowered.uid(NOBODY).gid(NOBODY);
        command = lowered;
    }
    let outcome = run(&mut command);
    closed.iter().for_each(|path| set_mode(&machine.path(path), 0o755));
    outcome
}

/// gputop opens no device and no perf event under `--root`, so here the tree is mounted over the
/// real one, which needs root. The binary is the tree's `gputop`, if it has one.
pub fn mounted(machine: &Machine, user: u32) -> Command {
    fs::create_dir_all(machine.path("dev")).unwrap();
    machine.put("binary", "");
    publish(machine.root());
    let script = r#"set -e; tree=$1 binary=$2 user=$3; shift 3
        if [ -e "$tree/gputop" ]; then binary=$tree/gputop; fi
        mount --bind "$binary" "$tree/binary"
        for folder in dev sys proc; do mount --bind "$tree/$folder" "/$folder"; done
        exec setpriv --reuid "$user" --regid "$user" --clear-groups "$tree/binary" "$@""#;
    let (plain, mut command) = (gputop(), Command::new("unshare"));
    command.env_clear().envs(plain.get_envs().filter_map(|(key, value)| Some((key, value?))));
    command.args(["--mount", "sh", "-c", script, "sh"]).arg(machine.root());
    command.arg(plain.get_program()).arg(user.to_string());
    command
}

/// Counts how often a file, or a folder or anything in it, is opened.
pub struct Opens(OwnedFd);

impl Opens {
    pub fn of(machine: &Machine, relative: &str) -> Self {
        let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        // The kernel merges equal events in a row, so closings are watched to keep the openings
        // apart.
        let flags = WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE;
        inotify::add_watch(&events, machine.path(relative), flags).unwrap();
        Self(events)
    }

    /// The number of openings since the last call.
    pub fn count(&self) -> usize {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut reader, mut count) = (inotify::Reader::new(&self.0, &mut buffer), 0);
        while let Ok(event) = reader.next() {
            count += usize::from(event.events().contains(ReadFlags::OPEN));
        }
        count
    }
}
