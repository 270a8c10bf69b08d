//! Reads one GPU's DRM clients. Reading can wake the GPU or block on it, so the GPU's own worker
//! does it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Instant;

use super::clients::{Client, Clients, SESSION_MANAGERS};
use super::fdinfo::{Fdinfo, Usage};
use super::gpu_file::{GpuFile, Node};
use super::scan::OpenFiles;
use super::sysfs::{Dir, Root};
use crate::snapshot::{Fix, Reason, Text, Why};

pub const HIDDEN: Why = Why::with_fix(
    Reason::Permission,
    "other users' processes are hidden; run as root to see them",
    Fix::SeeOtherUsers,
);

/// Identifies a DRM client, which any number of descriptors and processes may share.
#[derive(PartialEq, Eq, Hash)]
enum ClientKey {
    Id(u64),
    /// The PID that holds the descriptor, under a driver that gives no client id.
    Holder(u32),
}

struct ClientReading {
    pid: u32,
    info: Fdinfo,
    read_at: Instant,
}

pub struct ClientReader {
    proc: Dir,
    gpu: Text,
    previous: Option<HashMap<ClientKey, ClientReading>>,
    /// The ownerless DRM nodes that have turned out to belong to another device.
    others: Vec<Node>,
}

impl ClientReader {
    pub fn new(root: &Root, gpu: &Text) -> Self {
        Self { proc: root.dir("proc"), gpu: gpu.clone(), previous: None, others: Vec::new() }
    }

    pub fn read(&mut self, files: &OpenFiles) -> Clients {
        let mut readings: HashMap<ClientKey, ClientReading> = HashMap::new();
        let mut hidden = files.hidden;
        let own = files.own.iter().map(|file| (file, true));
        for (file, is_own) in own.chain(files.ownerless.iter().map(|file| (file, false))) {
            if !is_own && self.others.contains(&file.node) {
                continue;
            }
            let GpuFile { pid, fd, node } = *file;
            let text = match self.proc.bytes(&format!("{pid}/fdinfo/{fd}")) {
                Err(why) if why.reason == Reason::Permission => {
                    hidden = true;
                    continue;
                }
                read => read.unwrap_or_default(),
            };
            let (info, read_at) = (Fdinfo::parse(&String::from_utf8_lossy(&text)), Instant::now());
            let is_client = match &info.pci_address {
                Some(address) => **address == *self.gpu,
                None => is_own && (info.is_drm || file.is_unchanged(&self.proc)),
            };
            if !is_client {
                if !is_own && info.is_drm && file.is_unchanged(&self.proc) {
                    self.others.push(node);
                }
                continue;
            }
            match readings.entry(info.client_id.map_or(ClientKey::Holder(pid), ClientKey::Id)) {
                Entry::Vacant(vacant) => _ = vacant.insert(ClientReading { pid, info, read_at }),
                Entry::Occupied(mut shared) => {
                    shared.get_mut().pid = self.likelier_user(shared.get().pid, pid);
                }
            }
        }
        let previous = self.previous.take();
        let measure = |(key, reading): (&ClientKey, &mut ClientReading)| {
            reading.measure(previous.as_ref().and_then(|previous| previous.get(key)))
        };
        let mut list: Vec<Client> =
            self.previous.insert(readings).iter_mut().map(measure).collect();
        // ROCm, Vulkan and Level Zero open every GPU, whichever they go on to use.
        list.retain(|client| !(client.is_unused() && files.elsewhere.contains(&client.pid)));
        Clients {
            list,
            warm: previous.is_some(),
            hidden: hidden.then_some(HIDDEN),
            contained: files.contained,
        }
    }

    fn likelier_user(&self, one: u32, other: u32) -> u32 {
        let keeps_it_for_others = |pid: u32| {
            let name = self.proc.text(&format!("{pid}/comm")).unwrap_or_default();
            pid == 1 || SESSION_MANAGERS.contains(&&*name)
        };
        if one == other {
            one
        } else {
            std::cmp::min_by_key(one, other, |&pid| (keeps_it_for_others(pid), pid))
        }
    }
}

impl ClientReading {
    fn measure(&mut self, previous: Option<&Self>) -> Client {
        let read_at = self.read_at;
        let load = |(name, usage): &mut (String, Usage)| {
            let before = previous.map(|previous| {
                // amdgpu leaves an engine out until it has been used.
                let known = previous.info.engines.iter().find(|(known, _)| known == name);
                (known.map(|(_, usage)| *usage).unwrap_or_default(), read_at - previous.read_at)
            });
            (name.clone(), usage.percent_since(before))
        };
        let totals = self.info.engines.iter().map(|(name, usage)| (name.clone(), usage.total()));
        Client {
            pid: self.pid,
            reports: self.info.is_drm,
            regions: self.info.held(),
            totals: totals.collect(),
            engines: self.info.engines.iter_mut().map(load).collect(),
        }
    }
}
