//! Finds the descriptors of a process that are open on a GPU.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::path::Arg;

use super::sysfs::Dir;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Node {
    Drm { minor: u32 },
    Accel { minor: u32 },
    Nvidia,
}

/// A descriptor that was open on a GPU when its process was last looked at.
#[derive(Clone, Copy)]
pub struct GpuFile {
    pub pid: u32,
    pub fd: u32,
    pub node: Node,
}

impl GpuFile {
    /// Whether the descriptor is still open on the same node, and was neither closed nor reused.
    pub fn is_unchanged(&self, proc: &Dir) -> bool {
        let link = proc.path().join(format!("{}/fd/{}", self.pid, self.fd));
        node_behind(rustix::fs::CWD, &*link) == Ok(Some(self.node))
    }
}

pub fn open_folder(parent: BorrowedFd<'_>, path: impl Arg) -> Result<OwnedFd, Errno> {
    rustix::fs::openat(
        parent,
        path,
        OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
    )
}

/// Lists the entries of `folder` whose names are numbers.
pub fn numbers_in(folder: &OwnedFd) -> impl Iterator<Item = u32> + use<> {
    let entries = rustix::fs::Dir::read_from(folder).into_iter().flatten().map_while(Result::ok);
    entries.filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok())
}

/// Returns the given descriptors that are open on a GPU. `folder` is a process's `fd` folder.
pub fn gpu_files_among(
    folder: &OwnedFd,
    descriptors: impl IntoIterator<Item = u32>,
) -> Result<Vec<(u32, Node)>, Errno> {
    let gpu_file = |fd: u32| match node_behind(folder.as_fd(), &fd.to_string()) {
        Err(Errno::ACCESS) => Some(Err(Errno::ACCESS)),
        node => Some(Ok((fd, node.ok()??))),
    };
    descriptors.into_iter().filter_map(gpu_file).collect()
}

/// Returns the GPU node that a descriptor's link leads to. The link is read before it is followed,
/// because `stat` would hang on a file of a dead network mount.
fn node_behind(folder: BorrowedFd<'_>, link: impl Arg + Copy) -> Result<Option<Node>, Errno> {
    let target = rustix::fs::readlinkat(folder, link, Vec::new())?;
    let named = node_named(&target.to_string_lossy());
    let Some(Node::Drm { minor }) = named else { return Ok(named) };
    // A container may know a node by another name, so the device number decides.
    let status = rustix::fs::statat(folder, link, AtFlags::empty()).ok();
    let device = status.filter(|s| FileType::from_raw_mode(s.st_mode) == FileType::CharacterDevice);
    Ok(Some(Node::Drm { minor: device.map_or(minor, |s| rustix::fs::minor(s.st_rdev)) }))
}

fn node_named(target: &str) -> Option<Node> {
    let (_, name) = target.rsplit_once("/dev/")?;
    let number = |prefix: &str| name.strip_prefix(prefix)?.parse::<u32>().ok();
    let drm = number("dri/renderD").or_else(|| number("dri/card")).map(|minor| Node::Drm { minor });
    let accel = || number("accel/accel").map(|minor| Node::Accel { minor });
    drm.or_else(accel).or_else(|| number("nvidia").map(|_| Node::Nvidia))
}
