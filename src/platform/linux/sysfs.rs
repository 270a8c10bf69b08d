//! Reads small kernel files, and turns every failure into a reason.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::capture_log;
use crate::platform::logging::timed;
use crate::snapshot::{Attempt, Fix, Reason, Why};

const PAGE: usize = 4096;
const MAX_FILE: u64 = 64 * 1024;
const MAX_LIST: u64 = 4 << 20;
/// The file system type of sysfs, from the kernel's `include/uapi/linux/magic.h`.
const SYSFS_MAGIC: i128 = 0x6265_6572;

/// The folder that holds `sys`, `proc` and `dev`: `/` by default, or the one given with `--root`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Root(Option<Arc<Path>>);

impl Root {
    pub fn at(folder: &Path) -> Self {
        Self(Some(folder.into()))
    }

    pub fn is_system(&self) -> bool {
        self.0.is_none()
    }

    /// Whether the root's devices belong to the running kernel, so that they can really be opened.
    pub fn is_live(&self) -> bool {
        let mounted = || rustix::fs::statfs(self.dir("sys").path());
        self.is_system() || mounted().is_ok_and(|fs| i128::from(fs.f_type) == SYSFS_MAGIC)
    }

    pub fn has_process(&self, pid: u32) -> bool {
        // Signal 0 is never delivered, and it also finds a process that `/proc` hides.
        match i32::try_from(pid).ok().and_then(Pid::from_raw).filter(|_| self.is_system()) {
            Some(pid) => test_kill_process(pid) != Err(Errno::SRCH),
            None => self.dir(format!("proc/{pid}")).path().exists(),
        }
    }

    pub fn dir(&self, relative: impl AsRef<Path>) -> Dir {
        Dir(self.0.as_deref().unwrap_or(Path::new("/")).join(relative).into())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dir(Arc<Path>);

impl Dir {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn name(&self) -> &str {
        self.0.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn join(&self, relative: impl AsRef<Path>) -> Self {
        Self(self.0.join(relative).into())
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.parent().map(|parent| Self(parent.into()))
    }

    fn visit(&self, relative: &str) -> PathBuf {
        let path = self.0.join(relative);
        capture_log::note(&path, None);
        path
    }

    /// The same folder with its links resolved.
    pub fn resolved(&self) -> Option<Self> {
        self.visit("").canonicalize().ok().map(|path| Self(path.into()))
    }

    pub fn has(&self, relative: &str) -> bool {
        self.visit(relative).exists()
    }

    pub fn link_target(&self, name: &str) -> Option<PathBuf> {
        fs::read_link(self.visit(name)).ok()
    }

    /// Lists the names in the folder, with `card2` before `card10`.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.visit("")).into_iter().flatten().flatten();
        let mut names: Vec<String> =
            entries.filter_map(|e| e.file_name().into_string().ok()).collect();
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        names
    }

    /// The entries named `prefix` and a number, with that number.
    pub fn numbered(&self, prefix: &str) -> Vec<(u32, Self)> {
        let entry =
            |name: String| Some((name.strip_prefix(prefix)?.parse().ok()?, self.join(&name)));
        self.names().into_iter().filter_map(entry).collect()
    }

    pub fn bytes(&self, name: &str) -> Attempt<Vec<u8>> {
        self.bytes_up_to(name, MAX_FILE)
    }

    fn bytes_up_to(&self, name: &str, limit: u64) -> Attempt<Vec<u8>> {
        let path = self.0.join(name);
        timed(path.display(), || read_up_to(&path, limit)).map_err(|error| explain(name, &error))
    }

    /// Returns the file's text, trimmed. A blank file counts as unsupported.
    pub fn text(&self, name: &str) -> Attempt<String> {
        let bytes = self.bytes(name)?;
        match String::from_utf8_lossy(&bytes).trim_matches(|c: char| c == '\0' || c.is_whitespace())
        {
            "" => Err(Reason::Unsupported.because(format!("the driver leaves {name} blank"))),
            text => Ok(text.into()),
        }
    }

    /// Returns the lines of a file that may be much longer than the usual attribute.
    pub fn lines(&self, name: &str) -> Attempt<Vec<String>> {
        let bytes = self.bytes_up_to(name, MAX_LIST)?;
        Ok(String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect())
    }

    /// Reads a property of the device tree, which is a list of strings that each end in a NUL.
    pub fn strings(&self, name: &str) -> Vec<String> {
        self.text(name).iter().flat_map(|text| text.split('\0')).map(str::to_owned).collect()
    }

    pub fn is(&self, name: &str, expected: &str) -> bool {
        self.text(name).is_ok_and(|text| text == expected)
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Attempt<T> {
        let text = self.text(name)?;
        text.parse().map_err(|_| {
            Reason::Failed.because(format!("{name} holds {text:.20}, not a valid number"))
        })
    }

    pub fn hex(&self, name: &str) -> Option<u32> {
        u32::from_str_radix(self.text(name).ok()?.trim_start_matches("0x"), 16).ok()
    }
}

/// Reads a kernel file, for callers that need the raw I/O error.
pub fn read_small(path: &Path) -> io::Result<Vec<u8>> {
    read_up_to(path, MAX_FILE)
}

fn read_up_to(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    // Some kernel files answer only their first read, so that read needs room for the whole value.
    let mut bytes = Vec::with_capacity(PAGE);
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    capture_log::note(path, Some(&bytes));
    Ok(bytes)
}

fn explain(name: &str, error: &io::Error) -> Why {
    let (reason, detail) = match Errno::from_io_error(error) {
        Some(Errno::NOENT | Errno::NOTDIR) => {
            (Reason::Unsupported, format!("the driver has no {name}"))
        }
        Some(Errno::OPNOTSUPP | Errno::INVAL | Errno::NODATA) => {
            (Reason::Unsupported, format!("this card does not support {name}"))
        }
        Some(Errno::ACCESS) => {
            let why = Reason::Permission.because(format!("reading {name} needs root"));
            return Why { fix: Some(Fix::RunAsRoot), ..why };
        }
        // amdgpu gives these errors while it resets or suspends. Neither is about privilege.
        Some(Errno::PERM | Errno::BUSY) => {
            (Reason::Failed, format!("{name} is unreadable while the card resets or sleeps"))
        }
        Some(Errno::NODEV) => (Reason::Lost, format!("the device behind {name} is gone")),
        _ => (Reason::Failed, format!("cannot read {name}: {error}")),
    };
    reason.because(detail)
}

/// The rest of the line that starts with `key` and then `separator`.
pub fn field<'a>(text: &'a str, key: &str, separator: char) -> Option<&'a str> {
    text.lines()
        .find_map(|line| Some(line.trim_start().strip_prefix(key)?.strip_prefix(separator)?.trim()))
}
