use std::fs::{self, File};
use std::path::PathBuf;

use super::*;
use crate::backends::{self, Collector, Demand, SampleContext};
use crate::snapshot::{Attempt, Gpu, GpuState, Why};
use crate::sources::local::gpu_sampler::SampleRequest;

const LONG_TIMEOUT: Duration = Duration::from_secs(60);

/// A backend whose GPUs each hold the given folder open, and then behave as their ids say.
struct Scripted(PathBuf);

struct Holder {
    _folder: File,
}

impl Backend for Scripted {
    fn vendor(&self) -> Vendor {
        Vendor::Other
    }

    fn claims(&self, device: &Device) -> bool {
        device.driver_is("scripted")
    }

    fn discover(&self, devices: &[Device], _: &[Device]) -> Discovery {
        Discovery::of_devices(Vendor::Other, devices, "")
    }

    fn describe(&self, _: &Device, _: &mut Gpu) {}

    fn open(&self, found: &FoundGpu) -> Attempt<Box<dyn Collector>> {
        let holder = Holder { _folder: File::open(&self.0).unwrap() };
        if found.id == "never opens" { Err(Device::UNBOUND) } else { Ok(Box::new(holder)) }
    }
}

impl Collector for Holder {
    fn sample(&mut self, _: &SampleContext, gpu: &mut Gpu) -> Attempt<()> {
        assert!(gpu.id != "panics", "boom");
        if gpu.id == "gets lost" { Err(Device::VANISHED) } else { Ok(()) }
    }
}

fn sample(handle: &mut GpuHandle) -> Gpu {
    let (demand, started) = (Demand::gauges(LONG_TIMEOUT), Instant::now());
    handle.ask(SampleRequest { demand, started, files: Err(Why::NOT_SHOWN) });
    handle.answer(Instant::now(), LONG_TIMEOUT)
}

struct Bench {
    probed: ProbedBackend,
    options: Options,
    folder: tempfile::TempDir,
}

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = crate::platform::Root::at(folder.path());
        let options = Options { root, ..Options::default() };
        let scripted: Arc<dyn Backend> = Arc::new(Scripted(folder.path().into()));
        Self { probed: ProbedBackend::new(&scripted), options, folder }
    }

    /// Adds a display device to the PCI bus, and returns its folder.
    fn plug(&self, address: &str, driver: &str) -> PathBuf {
        let device = self.folder.path().join("sys/bus/pci/devices").join(address);
        fs::create_dir_all(&device).unwrap();
        fs::write(device.join("uevent"), format!("DRIVER={driver}\nPCI_ID=1002:744C")).unwrap();
        fs::write(device.join("class"), "0x030000").unwrap();
        device
    }

    /// Discovers these GPUs and samples them.
    fn round(&mut self, ids: &[&str]) -> Vec<Gpu> {
        let found = |id: &&str| FoundGpu {
            id: Text::new(id),
            id_is_made_up: false,
            number: None,
            device: None,
        };
        self.probed.set_gpus(ids.iter().map(found).collect(), &self.options);
        self.probed.gpus.iter_mut().map(sample).collect()
    }

    /// Waits until exactly this many descriptors are open in the folder, as workers close theirs
    /// asynchronously.
    fn settles_at(&self, descriptors: usize) {
        let folder = self.folder.path().canonicalize().unwrap();
        let held = || {
            let links = fs::read_dir("/proc/self/fd").unwrap().flatten();
            links
                .filter(|link| fs::read_link(link.path()).is_ok_and(|to| to.starts_with(&folder)))
                .count()
        };
        let deadline = Instant::now() + LONG_TIMEOUT;
        while held() != descriptors {
            assert!(Instant::now() < deadline, "{} descriptors are held", held());
            std::thread::yield_now();
        }
    }
}

#[test]
fn rediscoveries_leak_no_descriptor_even_when_they_fail_midway() {
    let mut bench = Bench::new();
    for id in ["works", "never opens", "works too", "gets lost"].repeat(500) {
        let gpus = bench.round(&["stays", id]);
        assert_eq!(gpus[1].state == GpuState::Active, id.starts_with("works"));
    }
    bench.settles_at(1);
    bench.round(&[]);
    bench.settles_at(0);
}

#[test]
#[cfg(feature = "amd")]
fn a_radeon_that_comes_and_goes_leaves_no_descriptor_or_thread() {
    let bench = Bench::new();
    let (root, address) = (&bench.options.root, "0000:03:00.0");
    let (found, slots) = (root.dir(address), root.dir("sys/bus/pci/devices"));
    for dir in [&found, &slots] {
        fs::create_dir_all(dir.path()).unwrap();
    }
    // `pcie_bw` gives the collector a thread of its own.
    let uevent = "DRIVER=amdgpu\nPCI_ID=1002:687F";
    for (name, text) in [("uevent", uevent), ("class", "0x030000"), ("pcie_bw", "1 2 256")] {
        fs::write(found.join(name).path(), text).unwrap();
    }
    let options = Options { vendors: vec![Vendor::Amd], ..bench.options.clone() };
    let mut registry = GpuRegistry::new(backends::all(&options), &options);
    let mut now = Instant::now();
    let mut states = || {
        now += REDISCOVERY_GAP;
        registry.refresh(now, LONG_TIMEOUT);
        registry.handles_mut().map(|handle| sample(handle).state).collect::<Vec<_>>()
    };
    for _ in 0..200 {
        std::os::unix::fs::symlink(found.path(), slots.join(address).path()).unwrap();
        assert_eq!(states(), [GpuState::Active]);
        fs::remove_file(slots.join(address).path()).unwrap();
        assert_eq!(states(), []);
    }
    bench.settles_at(0);
    let threads = crate::platform::Root::default().dir("proc/self/task");
    let deadline = Instant::now() + LONG_TIMEOUT;
    while threads.numbered("").iter().any(|(_, thread)| thread.is("comm", "pcie_bw")) {
        assert!(Instant::now() < deadline, "a collector's thread is left");
        std::thread::yield_now();
    }
}

#[test]
fn a_panic_in_a_collector_costs_only_its_gpu() {
    let mut bench = Bench::new();
    for _ in 0..2 {
        let gpus = bench.round(&["works", "panics", "works too"]);
        let states: Vec<GpuState> = gpus.iter().map(|gpu| gpu.state).collect();
        assert_eq!(states, [GpuState::Active, GpuState::Unavailable, GpuState::Active]);
        assert!(gpus[1].busy_percent.attempt().unwrap_err().detail.contains("boom"));
    }
    bench.settles_at(2);
}

#[test]
fn a_new_backend_gets_the_devices_that_it_claims_and_no_other_does() {
    let bench = Bench::new();
    bench.plug("0000:03:00.0", "scripted");
    bench.plug("0000:04:00.0", "vfio-pci");
    let mut backends = backends::all(&bench.options);
    backends.insert(0, Arc::clone(&bench.probed.backend));
    let mut registry = GpuRegistry::new(backends, &bench.options);
    registry.refresh(Instant::now(), LONG_TIMEOUT);
    let gpus: Vec<_> =
        registry.handles_mut().map(sample).map(|gpu| (gpu.index, gpu.state)).collect();
    assert_eq!(gpus, [(0, GpuState::Active), (1, GpuState::Unavailable)]);
}

#[test]
fn changes_are_noticed_every_five_seconds_and_indices_hold_still() {
    let bench = Bench::new();
    let [first, ..] =
        ["0000:02:00.0", "0000:03:00.0", "0000:04:00.0"].map(|id| bench.plug(id, "scripted"));
    let mut registry = GpuRegistry::new(vec![Arc::clone(&bench.probed.backend)], &bench.options);
    let start = Instant::now();
    let mut listed_at = |milliseconds| -> Vec<String> {
        registry.refresh(start + Duration::from_millis(milliseconds), LONG_TIMEOUT);
        registry.handles().map(|gpu| format!("{} {}", gpu.index, gpu.found.id)).collect()
    };
    let at_first = ["0 0000:02:00.0", "1 0000:03:00.0", "2 0000:04:00.0"];
    assert_eq!(listed_at(0), at_first);
    fs::remove_dir_all(first).unwrap();
    assert_eq!(listed_at(4_999), at_first);
    assert_eq!(listed_at(5_000), at_first[1..]);
    bench.plug("0000:01:00.0", "scripted");
    assert_eq!(listed_at(9_999), at_first[1..]);
    assert_eq!(listed_at(10_000), ["3 0000:01:00.0", at_first[1], at_first[2]]);
}
