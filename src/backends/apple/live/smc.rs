//! The GPU's temperature sensors, from the System Management Controller.
#![allow(unsafe_code)]

use std::collections::BTreeMap;

use objc2_io_kit::{IOConnectCallStructMethod, IOServiceClose, IOServiceOpen, io_connect_t};

use super::registry::Entry;

const METHOD: u32 = 2;
const READ: u8 = 5;
const KEY_AT_INDEX: u8 = 8;
const KEY_INFO: u8 = 9;
/// The most keys that are searched. A Mac has a few thousand.
const MAX_KEYS: u32 = 20_000;

unsafe extern "C" {
    /// What C's `mach_task_self()` expands to.
    safe static mach_task_self_: u32;
}

/// A request to the SMC, or its reply. A key and a type are each four letters, with the first
/// letter in the top byte.
#[derive(Default)]
#[repr(C)]
struct Message {
    key: u32,
    versions_and_limits: [u32; 6],
    size: u32,
    kind: u32,
    attributes: u32,
    result: u8,
    status: u8,
    command: u8,
    index: u32,
    value: [u8; 4],
    rest_of_value: [u8; 28],
}

const _: () = assert!(size_of::<Message>() == 80);

pub struct Smc {
    connection: io_connect_t,
    /// The keys of the GPU's sensors, which differ from chip to chip.
    gpu_keys: Vec<u32>,
}

impl Drop for Smc {
    fn drop(&mut self) {
        IOServiceClose(self.connection);
    }
}

impl Smc {
    pub fn open() -> Option<Self> {
        let (service, mut connection) = (Entry::named(c"AppleSMCKeysEndpoint").next()?, 0);
        // SAFETY: the call writes only to `connection`.
        if unsafe { IOServiceOpen(service.port(), mach_task_self_, 0, &raw mut connection) } != 0 {
            return None;
        }
        let mut smc = Self { connection, gpu_keys: Vec::new() };
        let count = u32::from_be_bytes(smc.read(u32::from_be_bytes(*b"#KEY"))?);
        smc.gpu_keys = (0..count.min(MAX_KEYS)).filter_map(|index| smc.gpu_key_at(index)).collect();
        Some(smc)
    }

    pub fn gpu_temperatures(&self) -> BTreeMap<String, f32> {
        let sensor = |&key: &u32| {
            let celsius = Some(f32::from_le_bytes(self.read(key)?)).filter(|it| it.is_finite())?;
            Some((String::from_utf8_lossy(&key.to_be_bytes()).into_owned(), celsius))
        };
        self.gpu_keys.iter().filter_map(sensor).collect()
    }

    fn gpu_key_at(&self, index: u32) -> Option<u32> {
        let found = self.ask(&Message { command: KEY_AT_INDEX, index, ..Message::default() })?;
        let key = Some(found.key).filter(|key| key.to_be_bytes().starts_with(b"Tg"))?;
        let info = self.ask(&Message { command: KEY_INFO, key, ..Message::default() })?;
        (info.kind.to_be_bytes() == *b"flt ").then_some(key)
    }

    fn read(&self, key: u32) -> Option<[u8; 4]> {
        Some(self.ask(&Message { command: READ, key, size: 4, ..Message::default() })?.value)
    }

    fn ask(&self, question: &Message) -> Option<Message> {
        let (mut answer, mut size) = (Message::default(), size_of::<Message>());
        let (input, output) = ((&raw const *question).cast(), (&raw mut answer).cast());
        // SAFETY: both pointers lead to `size` bytes, and any bytes are a valid `Message`.
        let status = unsafe {
            IOConnectCallStructMethod(self.connection, METHOD, input, size, output, &raw mut size)
        };
        (status == 0 && answer.result == 0).then_some(answer)
    }
}
