//! The device files under `/dev`, and what to do when one may not be opened.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

use rustix::fs::Access;
use rustix::io::Errno;

use super::devices::Device;
use super::sysfs::Root;
use crate::snapshot::fix::{Command, shell_word};
use crate::snapshot::{Attempt, Fix, Reason, Why};

/// Returns the path of the device's render node, relative to the root.
pub fn render_node(device: &Device) -> Option<String> {
    device.render_minor.map(|minor| format!("dev/dri/renderD{minor}"))
}

/// Opens the device's render node, which wakes the card.
pub fn open_render_node(root: &Root, device: &Device) -> Attempt<File> {
    let node = render_node(device).ok_or(Reason::Unsupported.because("it has no render node"))?;
    if !root.is_live() {
        return Err(Reason::Unsupported.because(format!("/{node} is not opened under --root")));
    }
    File::open(root.dir(&node).path()).map_err(|error| explain(root, &node, &error))
}

/// Checks whether the user's programs could open a node. The check leaves the card asleep.
pub fn check_access(root: &Root, node: &str) -> Attempt<()> {
    match rustix::fs::access(root.dir(node).path(), Access::READ_OK | Access::WRITE_OK) {
        Err(Errno::NOENT) if !root.is_live() => Ok(()),
        outcome => outcome.map_err(|errno| explain(root, node, &errno.into())),
    }
}

fn explain(root: &Root, node: &str, error: &io::Error) -> Why {
    let cause = format!("cannot open /{node}");
    let advising = |advice: &str| Reason::Permission.because(format!("{cause}; {advice}"));
    match Errno::from_io_error(error) {
        // A container lacks the file, or its device cgroup forbids it.
        Some(Errno::NOENT | Errno::PERM) => advising(&format!(
            "a container needs `--device /{node}`, and a job must be given the GPU"
        )),
        Some(Errno::ACCESS) => match root.dir(node).path().metadata().map(|file| file.gid()) {
            Ok(0) | Err(_) => Why { fix: Some(Fix::RunAsRoot), ..advising("run as root") },
            Ok(gid) => match uzers::get_group_by_gid(gid) {
                Some(group) => {
                    let group = shell_word(&group.name().to_string_lossy());
                    let join = Command::new(cause, format!("sudo usermod -aG {group} $USER"));
                    Reason::Permission.fixed_by(Command { then: Some("log in again"), ..join })
                }
                None => advising(&format!("a container needs `--group-add {gid}`")),
            },
        },
        _ => Reason::Failed.because(format!("{cause}: {error}")),
    }
}
