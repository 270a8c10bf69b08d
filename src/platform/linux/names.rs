//! Names for cards, from the system's PCI database.

use std::fs::File;
use std::io::{BufRead, BufReader};

use super::devices::{Device, PciId};
use super::sysfs::Root;
use super::{board_names, known_names};
use crate::snapshot::{Text, Vendor};

const PCI_DATABASES: [&str; 3] =
    ["usr/share/hwdata/pci.ids", "usr/share/misc/pci.ids", "usr/share/pci.ids"];

/// Returns the lines of the first of these files that exists under `root`, or else on this system.
pub fn database(root: &Root, paths: &[&str]) -> impl Iterator<Item = String> + use<> {
    let open = |root: &Root| paths.iter().find_map(|path| File::open(root.dir(path).path()).ok());
    let file = open(root).or_else(|| open(&Root::default()));
    let lines =
        file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    lines.map(|line| String::from_utf8_lossy(&line).into_owned())
}

pub fn of_device(root: &Root, device: &Device) -> Text {
    if let Some(name) = known_names::of_device(device) {
        return name.into();
    }
    let driver = device.driver.as_deref().unwrap_or("Unknown");
    let Some(id) = device.pci else {
        return board_names::of_device(device).unwrap_or_else(|| format!("{driver} GPU")).into();
    };
    if device.is_npu() {
        return format!("{} NPU {id}", device.vendor().brand()).into();
    }
    let maker = match device.vendor() {
        Vendor::Other => driver,
        vendor => vendor.brand(),
    };
    match look_up(database(root, &PCI_DATABASES), id) {
        Some(model) if model.starts_with(maker) => model.into(),
        Some(model) => format!("{maker} {model}").into(),
        None => format!("{maker} GPU {id}").into(),
    }
}

/// Finds a card's name in the lines of pci.ids. Of an entry such as `AD103 [GeForce RTX 4080]`, it
/// returns the part in brackets, which is the name that people know.
fn look_up(lines: impl Iterator<Item = String>, id: PciId) -> Option<String> {
    let (vendor, device) = (format!("{:04x}  ", id.vendor), format!("\t{:04x}  ", id.device));
    let entry = lines
        .skip_while(|line| !line.starts_with(&vendor))
        .skip(1)
        .take_while(|line| line.starts_with(['\t', '#']))
        .find(|line| line.starts_with(&device))?;
    let name = entry[device.len()..].trim();
    let bracketed = name.split_once('[').and_then(|(_, rest)| rest.rsplit_once(']'));
    Some(bracketed.map_or(name, |(inside, _)| inside).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(
            &["1002  AMD\n\t744c  Navi 31 [Radeon RX 7900]\n\t\t1002 0e3b  Card\n"],
            |text| {
                drop(look_up(
                    text.lines().map(String::from),
                    PciId { vendor: 0x1002, device: 0x744c },
                ));
            },
        );
    }

    #[test]
    fn a_line_in_another_encoding_is_kept() {
        let folder = crate::testing::Folder::new();
        folder.put("pci.ids", b"1002  AMD \xae\n");
        let first = database(&Root::at(folder.dir().path()), &["pci.ids"]).next();
        assert!(first.unwrap().starts_with("1002  AMD"));
    }
}
