//! Writes and reads a Mac's raw samples as files: `apple/chip.json`, `apple/0.json` and so on.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::raw::{Chip, Probe, Sample};
use crate::platform::Root;
use crate::platform::linux::capture_log;
use crate::platform::linux::sysfs::Dir;
use crate::snapshot::process::is_python;
use crate::snapshot::{Attempt, Reason};

const FOLDER: &str = "apple";
const CHIP: &str = "chip.json";

pub fn is_in(root: &Root) -> bool {
    !root.is_system() && root.dir(FOLDER).path().join(CHIP).exists()
}

pub fn open(root: &Root) -> Attempt<Box<dyn Probe>> {
    let folder = root.dir(FOLDER);
    Ok(Box::new(Captured { chip: read(&folder, CHIP)?, folder, next: 0 }))
}

/// A probe that replays the captured samples in turn, and then repeats the last one.
struct Captured {
    folder: Dir,
    chip: Chip,
    next: u64,
}

impl Probe for Captured {
    fn chip(&self) -> &Chip {
        &self.chip
    }

    fn sample(&mut self) -> Attempt<Sample> {
        let sample = read(&self.folder, &file_name(self.next))?;
        self.next += u64::from(self.folder.path().join(file_name(self.next + 1)).exists());
        Ok(sample)
    }
}

fn file_name(sample: u64) -> String {
    format!("{sample}.json")
}

/// Reads a captured file. It bypasses the capture log, which must receive only what [`note`] has
/// made anonymous.
fn read<T: DeserializeOwned>(folder: &Dir, name: &str) -> Attempt<T> {
    let text = std::fs::read(folder.path().join(name));
    text.and_then(|text| Ok(serde_json::from_slice(&text)?))
        .map_err(|error| Reason::Failed.because(format!("{FOLDER}/{name}: {error}")))
}

/// Adds a sample to the log for `doctor --capture`. Each program's name is replaced, and tells only
/// whether the program is Python.
pub fn note(root: &Root, chip: &Chip, number: u64, sample: &Sample) {
    if !capture_log::is_kept() {
        return;
    }
    let mut sample = sample.clone();
    for client in sample.clients.values_mut().chain(sample.clients_before.values_mut()) {
        let anonymous = |(pid, name)| {
            format!("pid {pid}, {}", if is_python(name) { "python" } else { "process" })
        };
        client.creator = client.pid_and_name().map(anonymous).unwrap_or_default();
    }
    note_file(root, CHIP, chip);
    note_file(root, &file_name(number), &sample);
}

fn note_file(root: &Root, name: &str, content: &impl Serialize) {
    capture_log::note(
        &root.dir(FOLDER).path().join(name),
        serde_json::to_vec(content).ok().as_deref(),
    );
}
