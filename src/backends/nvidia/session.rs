//! Loads and unloads NVML. An open session keeps the cards awake, so it lasts only as long as a
//! collector uses it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::errors::explain;
use crate::backends::Options;
use crate::platform::logging::timed;
use crate::platform::native::capabilities;
use crate::platform::worker::lock;
use crate::snapshot::{Attempt, BackendStatus, Reason, Text, Vendor, Why};

/// Where NVML is looked for. A host with only the driver installed has just the versioned name. The
/// two full paths are where WSL2 and NixOS keep the library.
const USUAL_LIBRARIES: [&str; 3] = [
    "libnvidia-ml.so.1",
    "/usr/lib/wsl/lib/libnvidia-ml.so.1",
    "/run/opengl-driver/lib/libnvidia-ml.so.1",
];
const NO_LIBRARY: Why = Why::new(
    Reason::NoDriver,
    "libnvidia-ml.so.1 was not found; install NVIDIA's driver, start a container with `--gpus all`, or give --nvml-library",
);
const NOT_UNDER_ROOT: Why =
    Why::new(Reason::NoDriver, "under --root, NVML is loaded only if --nvml-library names it");
const RESTARTING: Why =
    Why::new(Reason::WarmingUp, "NVML is starting again, as a GPU has come or gone");
/// For this long after a failed start, every collector gets the same error without another try.
const RETRY_DELAY: Duration = Duration::from_millis(900);

pub struct Session {
    pub nvml: Nvml,
    pub driver_version: Option<Text>,
    /// The CUDA version. It is asked for only once, as NVML loads libcuda to answer.
    cuda_version: Option<Text>,
    last_need: Mutex<Option<Instant>>,
    retired: AtomicBool,
}

impl Session {
    fn open(library: &Path) -> Result<Arc<Self>, NvmlError> {
        log::info!("starting NVML from {}", library.display());
        let nvml = timed("NVML's start", || Nvml::builder().lib_path(library.as_os_str()).init())
            .inspect_err(|error| log::warn!("NVML did not start: {error}"))?;
        let dotted = |version| format!("{}.{}", version / 1000, version % 1000 / 10).into();
        Ok(Arc::new(Self {
            driver_version: nvml.sys_driver_version().ok().map(Text::from),
            cuda_version: nvml.sys_cuda_driver_version().ok().map(dotted),
            last_need: Mutex::default(),
            retired: AtomicBool::default(),
            nvml,
        }))
    }

    /// Fails once the session is retired, which makes the collectors let go of it.
    pub fn ensure_current(&self) -> Attempt<()> {
        if self.retired.load(Ordering::Relaxed) { Err(RESTARTING) } else { Ok(()) }
    }

    pub fn status(&self) -> BackendStatus {
        BackendStatus {
            driver_version: self.driver_version.clone(),
            cuda_version: self.cuda_version.clone(),
            ..BackendStatus::available(Vendor::Nvidia)
        }
    }

    /// Notes that a GPU stays awake, and so needs the session to stay open.
    pub fn note_need(&self) {
        *lock(&self.last_need) = Some(Instant::now());
    }

    /// Whether no GPU has needed the session within the last `time`.
    pub fn quiet_for(&self, time: Duration) -> bool {
        lock(&self.last_need).is_none_or(|last| last.elapsed() > time)
    }
}

pub struct Loader {
    options: Options,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    session: Weak<Session>,
    /// Keeps the session open from discovery until the first collector, as a start can take
    /// seconds.
    held: Option<Arc<Session>>,
    failure: Option<(Instant, Why)>,
}

impl Loader {
    pub fn new(options: &Options) -> Self {
        Self { options: options.clone(), state: Mutex::default() }
    }

    /// The session that collectors have open, if any.
    pub fn current(&self) -> Option<Arc<Session>> {
        let mut state = lock(&self.state);
        state.held = None;
        state.session.upgrade()
    }

    /// Asks the collectors to close the open session. Returns false if there is none.
    pub fn retire(&self) -> bool {
        let Some(session) = self.current() else { return false };
        lock(&self.state).session = Weak::new();
        session.retired.store(true, Ordering::Relaxed);
        true
    }

    pub fn start_for_collectors(&self) -> Attempt<Arc<Session>> {
        let session = self.acquire()?;
        lock(&self.state).held = Some(Arc::clone(&session));
        Ok(session)
    }

    pub fn acquire(&self) -> Attempt<Arc<Session>> {
        let mut state = lock(&self.state);
        if let Some(session) = state.held.take().or_else(|| state.session.upgrade()) {
            return Ok(session);
        }
        if let Some((_, why)) =
            state.failure.as_ref().filter(|(time, _)| time.elapsed() < RETRY_DELAY)
        {
            return Err(why.clone());
        }
        let session =
            self.load().inspect_err(|why| state.failure = Some((Instant::now(), why.clone())))?;
        state.session = Arc::downgrade(&session);
        Ok(session)
    }

    fn load(&self) -> Attempt<Arc<Session>> {
        // Capabilities belong to a thread. Only NVIDIA's workers run this, so Intel's keep the
        // right to open perf counters.
        capabilities::give_up_all().map_err(|error| {
            Reason::Failed.because(format!("cannot give up capabilities to load NVML: {error}"))
        })?;
        if let Some(named) = &self.options.nvml_library {
            // An existing file gets a `./`, as the loader searches its own folders for a bare name.
            let path = if named.exists() { PathBuf::from(".").join(named) } else { named.clone() };
            return Session::open(&path).map_err(explain_start);
        }
        if !self.options.root.is_live() {
            return Err(NOT_UNDER_ROOT);
        }
        let mut attempts = USUAL_LIBRARIES.iter().map(|name| Session::open(Path::new(name)));
        let loaded =
            attempts.find(|attempt| !matches!(attempt, Err(NvmlError::LibloadingError(_))));
        loaded.ok_or(NO_LIBRARY)?.map_err(explain_start)
    }
}

/// Explains a failed start. A driver that never started has lost no GPU, so `Lost` becomes
/// `NoDriver`.
fn explain_start(error: NvmlError) -> Why {
    match explain(error) {
        why @ Why { reason: Reason::Lost, .. } => Why { reason: Reason::NoDriver, ..why },
        other => other,
    }
}
