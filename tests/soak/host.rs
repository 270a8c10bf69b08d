//! A tree of Radeons whose processes come and go, for the soak test and the benchmark.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

pub struct Host {
    root: TempDir,
    gpus: u32,
    pub pids: VecDeque<u32>,
    next_pid: u32,
}

impl Host {
    pub fn new(gpus: u32, processes: u32) -> Self {
        // The tree is kept in memory where that is possible, as the real trees are.
        let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let mut host = Self { root, gpus, pids: VecDeque::new(), next_pid: 100 };
        host.put("proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable: 33554432 kB");
        host.put("proc/2/comm", "kthreadd");
        (0..gpus).for_each(|gpu| host.add_card(gpu));
        (0..processes).for_each(|_| host.start_process());
        host
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Ends the oldest process, starts a new one, and changes a GPU's load.
    pub fn churn(&mut self) {
        let oldest = self.pids.pop_front().unwrap();
        fs::remove_dir_all(self.root().join(format!("proc/{oldest}"))).unwrap();
        self.start_process();
        let device = Self::device(oldest % self.gpus);
        self.put(&format!("{device}/gpu_busy_percent"), &(1 + oldest * 7 % 97).to_string());
    }

    fn address(gpu: u32) -> String {
        format!("0000:{:02x}:00.0", gpu + 1)
    }

    fn device(gpu: u32) -> String {
        format!("sys/devices/pci0000:00/{}", Self::address(gpu))
    }

    fn add_card(&self, gpu: u32) {
        let (address, device) = (Self::address(gpu), Self::device(gpu));
        let uevent =
            format!("DRIVER=amdgpu\nPCI_CLASS=30000\nPCI_ID=1002:744C\nPCI_SLOT_NAME={address}");
        for (name, text) in [
            ("uevent", &*uevent),
            ("class", "0x030000"),
            ("gpu_busy_percent", "50"),
            ("mem_info_vram_total", "25753026560"),
            ("mem_info_vram_used", "4294967296"),
            ("hwmon/hwmon0/temp1_input", "61000"),
            ("hwmon/hwmon0/power1_average", "212000000"),
            ("hwmon/hwmon0/freq1_input", "2300000000"),
        ] {
            self.put(&format!("{device}/{name}"), text);
        }
        let target = self.root().join(&device);
        self.link(&format!("sys/bus/pci/devices/{address}"), &target);
        for node in [format!("card{gpu}"), format!("renderD{}", 128 + gpu)] {
            self.link(&format!("{device}/drm/{node}/device"), &target);
            self.link(&format!("sys/class/drm/{node}"), &target.join("drm").join(&node));
        }
    }

    fn start_process(&mut self) {
        let (pid, gpu) = (self.next_pid, self.next_pid % self.gpus);
        let stat = format!("{pid} (job) S 1 1 1 0 -1 0 0 0 0 0 5 5 0 0 20 0 1 0 {pid} 0 100");
        let fdinfo = format!(
            "drm-driver:\tamdgpu\ndrm-client-id:\t{pid}\ndrm-pdev:\t{}\n\
             drm-memory-vram:\t{pid} KiB\ndrm-engine-gfx:\t1000 ns",
            Self::address(gpu)
        );
        for (name, text) in [
            ("stat", stat + &" 0".repeat(28)),
            ("status", "Uid:\t0\t0\t0\t0".into()),
            ("cmdline", format!("job\0--number\0{pid}")),
            ("cgroup", format!("0::/system.slice/job-{pid}.service")),
            ("fdinfo/5", fdinfo),
        ] {
            self.put(&format!("proc/{pid}/{name}"), &text);
        }
        let node = format!("/dev/dri/renderD{}", 128 + gpu);
        self.link(&format!("proc/{pid}/fd/5"), Path::new(&node));
        self.pids.push_back(pid);
        self.next_pid += 1;
    }

    fn place(&self, relative: &str) -> PathBuf {
        let path = self.root().join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn put(&self, relative: &str, text: &str) {
        fs::write(self.place(relative), format!("{text}\n")).unwrap();
    }

    fn link(&self, relative: &str, target: &Path) {
        symlink(target, self.place(relative)).unwrap();
    }
}
