//! A `sys` and `proc` tree, laid out as the kernel lays them out, for `--root`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Run, gputop};

pub struct Machine {
    root: TempDir,
}

impl Machine {
    /// A host with 64 GiB of RAM and no GPU, seen from the first PID namespace.
    pub fn new() -> Self {
        let machine = Self { root: tempfile::tempdir().unwrap() };
        machine.put("proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable: 33554432 kB");
        machine.put("proc/stat", "cpu  100 0 100 800 0 0 0 0 0 0\nbtime 1700000000");
        machine.put("proc/sys/kernel/hostname", "testhost");
        machine.process(1, "systemd");
        machine.process(2, "kthreadd");
        machine
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Writes a line of text.
    pub fn put(&self, relative: &str, text: impl std::fmt::Display) {
        self.put_bytes(relative, format!("{text}\n").as_bytes());
    }

    /// Replaces a file all at once, so that a running gputop never sees half of it. Anyone may
    /// read it, as in sysfs.
    pub fn put_bytes(&self, relative: &str, bytes: &[u8]) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        let draft = tempfile::NamedTempFile::new_in(self.root()).unwrap();
        fs::write(&draft, bytes).unwrap();
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o644)).unwrap();
        draft.persist(self.path(relative)).unwrap();
    }

    /// Writes several files of one folder.
    pub fn fill(&self, folder: &str, files: &[(&str, &str)]) {
        for (name, text) in files {
            self.put(&format!("{folder}/{name}"), text);
        }
    }

    pub fn link(&self, relative: &str, target: impl AsRef<Path>) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        symlink(target, self.path(relative)).unwrap();
    }

    pub fn remove(&self, relative: &str) {
        let path = self.path(relative);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
    }

    /// Puts a pipe in a file's place. Opening it blocks, as a read of a hung driver does.
    pub fn block(&self, relative: &str) {
        let draft = self.path("pipe");
        rustix::fs::mkfifoat(rustix::fs::CWD, &draft, rustix::fs::Mode::RWXU).unwrap();
        fs::rename(draft, self.path(relative)).unwrap();
    }

    /// A display device on PCI. `route` is its address, after those of any bridges and a slash.
    /// Returns its folder.
    pub fn pci(&self, route: &str, driver: &str, id: &str) -> String {
        let (dir, slot) =
            (format!("sys/devices/pci0000:00/{route}"), route.rsplit('/').next().unwrap());
        let (vendor, device) = id.split_once(':').unwrap();
        let bound = if driver.is_empty() { String::new() } else { format!("DRIVER={driver}\n") };
        let uevent =
            format!("{bound}PCI_CLASS=30000\nPCI_ID={}\nPCI_SLOT_NAME={slot}", id.to_uppercase());
        self.fill(
            &dir,
            &[("uevent", &uevent), ("class", "0x030000"), ("power/runtime_status", "active")],
        );
        self.fill(&dir, &[("vendor", &format!("0x{vendor}")), ("device", &format!("0x{device}"))]);
        if !driver.is_empty() {
            self.link(
                &format!("{dir}/driver"),
                self.path(&format!("sys/bus/pci/drivers/{driver}")),
            );
        }
        self.link(&format!("sys/bus/pci/devices/{slot}"), self.path(&dir));
        dir
    }

    /// Gives a device `card{number}` and `renderD{128 + number}`.
    pub fn drm(&self, device: &str, number: u32) {
        for node in [format!("card{number}"), format!("renderD{}", 128 + number)] {
            self.link(&format!("{device}/drm/{node}/device"), self.path(device));
            self.link(&format!("sys/class/drm/{node}"), self.path(&format!("{device}/drm/{node}")));
        }
    }

    /// A PCI card with its DRM nodes. Returns its folder.
    pub fn card(&self, number: u32, route: &str, driver: &str, id: &str) -> String {
        let device = self.pci(route, driver, id);
        self.drm(&device, number);
        device
    }

    /// A process of root's, with 100 pages resident.
    pub fn process(&self, pid: u32, command: &str) {
        self.child(1, pid, command);
    }

    pub fn child(&self, parent: u32, pid: u32, command: &str) {
        let (dir, name) = (format!("proc/{pid}"), command.split(' ').next().unwrap());
        let stat = format!(
            "{pid} ({name}) S {parent} 1 1 0 -1 0 0 0 0 0 5 5 0 0 20 0 1 0 {pid} 0 100{}",
            " 0".repeat(28)
        );
        self.fill(
            &dir,
            &[("stat", &stat), ("comm", name), ("status", "Uid:\t0\t0\t0\t0"), ("cgroup", "0::/")],
        );
        self.put_bytes(
            &format!("{dir}/cmdline"),
            format!("{}\0", command.replace(' ', "\0")).as_bytes(),
        );
        fs::create_dir_all(self.path(&format!("{dir}/fd"))).unwrap();
    }

    /// Has a process hold a device open, with this fdinfo.
    pub fn open(&self, pid: u32, fd: u32, device: &str, fdinfo: &str) {
        self.put(
            &format!("proc/{pid}/fdinfo/{fd}"),
            format!("pos:\t0\nflags:\t02100002\n{fdinfo}"),
        );
        self.link(&format!("proc/{pid}/fd/{fd}"), device);
    }

    /// Copies the binary to `gputop` in the tree, where another user can run it.
    pub fn install_gputop(&self) {
        // If this process wrote the copy, another test's fork could hold it open, and its exec
        // would fail.
        Command::new("cp").arg(gputop().get_program()).arg(self.path("gputop")).text();
    }

    pub fn gputop(&self) -> Command {
        let mut command = gputop();
        command.arg("--root").arg(self.root());
        command
    }

    pub fn once(&self) -> Value {
        self.gputop().once()
    }
}
