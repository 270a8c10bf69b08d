//! Finds who has each GPU open, in one pass over `/proc` for all GPUs. It calls into no driver.

use std::collections::HashMap;
use std::time::Instant;

use super::descriptors::Descriptors;
use super::devices::Device;
use super::gpu_file::{GpuFile, Node};
use super::namespace;
use super::sysfs::{Dir, Root};
use crate::platform::native::OpenWatch;
use crate::snapshot::{Attempt, Text};

pub struct Target {
    pub device: Device,
    /// Whether the card's open files are wanted. An unwanted card is listed only so that its
    /// descriptors are not attributed to another.
    pub wanted: bool,
}

/// The open files that the scan found for one GPU.
pub struct OpenFiles {
    pub own: Vec<GpuFile>,
    /// The files open on a DRM node that sysfs assigns to no card, such as an MI300's partitions.
    pub ownerless: Vec<GpuFile>,
    /// The processes that have another GPU open.
    pub elsewhere: Vec<u32>,
    /// Whether some processes could not be looked at.
    pub hidden: bool,
    /// Whether `/proc` is a container's, which leaves out the GPU's other users.
    pub contained: bool,
}

pub struct Scanner {
    descriptors: Descriptors,
    /// The watch for opened GPUs. The first scan starts it, as many machines never need a scan.
    opens: Option<OpenWatch>,
    dev: Dir,
    contained: bool,
}

impl Scanner {
    pub fn new(root: &Root) -> Self {
        let proc = root.dir("proc");
        let descriptors = Descriptors::new(&proc, Instant::now());
        Self {
            descriptors,
            opens: None,
            dev: root.dir("dev"),
            contained: namespace::is_nested(&proc),
        }
    }

    pub fn scan(&mut self, targets: &[Target]) -> Attempt<HashMap<Text, OpenFiles>> {
        let watch = || {
            OpenWatch::of_files_in(&[self.dev.join("dri").path(), self.dev.join("accel").path()])
        };
        let was_opened = self.opens.get_or_insert_with(watch).saw_one();
        self.descriptors.refresh(Instant::now(), was_opened)?;
        let is_owned = |file: &GpuFile| {
            file.node == Node::Nvidia || targets.iter().any(|target| is_on(file, &target.device))
        };
        let (owned, mut ownerless): (Vec<_>, Vec<_>) =
            self.descriptors.gpu_files().partition(is_owned);
        ownerless.retain(|file| matches!(file.node, Node::Drm { .. }));
        let hidden = self.descriptors.some_are_hidden();
        let share = |Target { device, .. }: &Target| {
            let (own, others): (Vec<_>, Vec<_>) =
                owned.iter().partition(|file| is_on(file, device));
            let files = OpenFiles {
                own,
                ownerless: ownerless.clone(),
                elsewhere: others.iter().map(|file: &GpuFile| file.pid).collect(),
                hidden,
                contained: self.contained,
            };
            (device.id.clone(), files)
        };
        Ok(targets.iter().filter(|target| target.wanted).map(share).collect())
    }
}

fn is_on(file: &GpuFile, device: &Device) -> bool {
    match file.node {
        Node::Drm { minor } => device.has_minor(minor),
        Node::Accel { minor } => device.accel_minor == Some(minor),
        Node::Nvidia => device.driver_is("nvidia"),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_gpu_that_is_opened_under_a_reused_number_shows_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let [node, link] = ["dev/dri/renderD128", "proc/7/fd/3"].map(|it| folder.path().join(it));
        [&node, &link].iter().for_each(|it| fs::create_dir_all(it.parent().unwrap()).unwrap());
        symlink("/dev/null", &link).unwrap();
        let mut scanner = Scanner::new(&Root::at(folder.path()));
        let mut found = || scanner.scan(&[]).map(|_| scanner.descriptors.gpu_files().count());
        assert_eq!(found(), Ok(0));
        fs::remove_file(&link).and_then(|()| symlink(&node, &link)).unwrap();
        assert_eq!(found(), Ok(0));
        File::create(&node).unwrap();
        assert_eq!(found(), Ok(1));
    }
}
