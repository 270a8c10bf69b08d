//! Entries of the I/O Registry, and their properties as plain data.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::io::Cursor;
use std::ptr;

use objc2_core_foundation::{
    CFMutableDictionary, CFPropertyListCreateData, CFPropertyListFormat, CFRetained, CFString,
};
use objc2_io_kit::{
    IOIteratorNext, IOObjectRelease, IORegistryEntryCreateCFProperty,
    IORegistryEntryGetChildIterator, IORegistryEntryGetRegistryEntryID,
    IOServiceGetMatchingServices, IOServiceMatching, IOServiceNameMatching, io_object_t,
};
use serde::de::DeserializeOwned;

/// `kIOMainPortDefault`, whose symbol macOS 11 lacks.
const DEFAULT_PORT: u32 = 0;

/// An IOKit object, which is released when this value is dropped.
pub struct Entry(io_object_t);

impl Drop for Entry {
    fn drop(&mut self) {
        IOObjectRelease(self.0);
    }
}

/// Yields the entries of an IOKit iterator. A call that fails leaves its iterator at 0, which
/// yields nothing.
fn each(iterator: Entry) -> impl Iterator<Item = Entry> {
    std::iter::from_fn(move || {
        Some(IOIteratorNext(iterator.port())).filter(|&it| it != 0).map(Entry)
    })
}

fn matching(pattern: Option<CFRetained<CFMutableDictionary>>) -> impl Iterator<Item = Entry> {
    let mut iterator = Entry(0);
    // SAFETY: a mutable dictionary is a dictionary, and the call writes only to `iterator`.
    unsafe {
        let pattern = pattern.map(|pattern| CFRetained::cast_unchecked(pattern));
        IOServiceGetMatchingServices(DEFAULT_PORT, pattern, &raw mut iterator.0);
    }
    each(iterator)
}

impl Entry {
    pub fn of_class(class: &CStr) -> impl Iterator<Item = Self> + use<> {
        // SAFETY: the name ends in a NUL.
        matching(unsafe { IOServiceMatching(class.as_ptr()) })
    }

    pub fn named(name: &CStr) -> impl Iterator<Item = Self> + use<> {
        // SAFETY: the name ends in a NUL.
        matching(unsafe { IOServiceNameMatching(name.as_ptr()) })
    }

    pub fn port(&self) -> io_object_t {
        self.0
    }

    pub fn children(&self) -> impl Iterator<Item = Self> + use<> {
        let (mut iterator, mut plane) = (Self(0), [0; 128]);
        plane.iter_mut().zip(b"IOService").for_each(|(to, &from)| *to = from as c_char);
        // SAFETY: `plane` ends in a NUL, and the call writes only to `iterator`.
        unsafe { IORegistryEntryGetChildIterator(self.0, &raw mut plane, &raw mut iterator.0) };
        each(iterator)
    }

    pub fn id(&self) -> Option<u64> {
        let mut id = 0;
        // SAFETY: the call writes only to `id`.
        (unsafe { IORegistryEntryGetRegistryEntryID(self.0, &raw mut id) } == 0).then_some(id)
    }

    /// Reads a property. The value is converted through JSON, so that it is parsed exactly as in a
    /// capture.
    pub fn property<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let (key, format) = (CFString::from_str(key), CFPropertyListFormat::BinaryFormat_v1_0);
        // SAFETY: a property is a property list, and the pointer for an error may be null.
        let bytes = unsafe {
            let property = IORegistryEntryCreateCFProperty(self.0, Some(&key), None, 0)?;
            CFPropertyListCreateData(None, Some(&property), format, 0, ptr::null_mut())?
        };
        let value = plist::Value::from_reader(Cursor::new(bytes.to_vec())).ok()?;
        serde_json::from_value(serde_json::to_value(value).ok()?).ok()
    }
}
