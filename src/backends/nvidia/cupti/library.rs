//! Finds and loads CUPTI, which comes with the CUDA toolkit or a Python wheel, not with the driver.

use std::env;
use std::path::{Path, PathBuf};

use super::ffi::{CuptiLibrary, Loaded};
use crate::snapshot::{Attempt, Reason, Why};

const NAMES: [&str; 3] = ["libcupti.so.13", "libcupti.so.12", "libcupti.so"];
const NOT_FOUND: Why = Why::new(
    Reason::NoDriver,
    "libcupti was not found; install the CUDA toolkit, 12.6 or later, or give --cupti-library",
);

pub fn cupti(named: Option<&Path>) -> Attempt<CuptiLibrary> {
    let named = named.map(|path| Path::new(".").join(path));
    let Some(path) = named.or_else(in_a_toolkit) else {
        let by_the_linker = NAMES.iter().find_map(|name| Loaded::open(Path::new(name)).ok());
        return by_the_linker.map(CuptiLibrary).ok_or(NOT_FOUND);
    };
    // CUPTI asks for these libraries by bare name, which finds them only if they are already
    // loaded.
    for companion in ["libnvperf_host.so", "libnvperf_target.so"] {
        let _ = Loaded::open(&path.with_file_name(companion));
    }
    Loaded::open(&path).map(CuptiLibrary).map_err(|error| {
        Reason::NoDriver.because(format!("cannot load CUPTI: {error}; check --cupti-library"))
    })
}

fn in_a_toolkit() -> Option<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    named
        .chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from))
        // An empty variable must not mean the current folder, least of all for root.
        .filter(|toolkit| toolkit.is_absolute())
        .flat_map(|toolkit| ["extras/CUPTI/lib64", "lib64", "lib"].map(|dir| toolkit.join(dir)))
        .flat_map(|dir| NAMES.map(|name| dir.join(name)))
        .find(|path| path.is_file())
}

pub fn cuda() -> Attempt<Loaded> {
    Loaded::open(Path::new("libcuda.so.1")).map_err(|error| {
        Reason::NoDriver.because(format!("CUPTI needs the driver's CUDA library: {error}"))
    })
}
