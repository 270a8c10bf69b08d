//! Reads IOReport, a private library of macOS. It is loaded at run time, so that a Mac without it
//! loses only its values.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::{self, NonNull};

use libloading::Library;
use objc2_core_foundation::{
    CFArray, CFDictionary, CFMutableDictionary, CFRetained, CFString, CFType,
};

use crate::backends::apple::raw::Channel;

const LIBRARY: &str = "/usr/lib/libIOReport.dylib";
const GROUPS: [(&str, Option<&str>); 4] = [
    ("GPU Stats", Some("GPU Performance States")),
    ("GPU Stats", Some("CLTM-induced GPU Performance States")),
    ("GPU Stats", Some("PPM Target as % of Max GPU Power")),
    ("Energy Model", None),
];
/// `kIOReportFormatSimple` and `kIOReportFormatState` in xnu's `IOReportTypes.h`.
const SIMPLE: u8 = 1;
const STATE: u8 = 2;

/// A reference that the caller must release, or null.
type Created<T> = Option<NonNull<T>>;
/// A string that the channel owns, or null.
type Name = *const CFString;
type Null = *const c_void;

struct Functions {
    copy_channels:
        unsafe extern "C" fn(&CFString, Option<&CFString>, u64, u64, u64) -> Created<CFDictionary>,
    subscribe: unsafe extern "C" fn(
        Null,
        &CFMutableDictionary,
        &mut Created<CFDictionary>,
        u64,
        Null,
    ) -> Created<CFType>,
    sample: unsafe extern "C" fn(&CFType, &CFDictionary, Null) -> Created<CFDictionary>,
    delta: unsafe extern "C" fn(&CFDictionary, &CFDictionary, Null) -> Created<CFDictionary>,
    name: unsafe extern "C" fn(&CFType) -> Name,
    unit: unsafe extern "C" fn(&CFType) -> Name,
    format: unsafe extern "C" fn(&CFType) -> u8,
    value: unsafe extern "C" fn(&CFType, i32) -> i64,
    state_count: unsafe extern "C" fn(&CFType) -> i32,
    state_name: unsafe extern "C" fn(&CFType, i32) -> Name,
    state_time: unsafe extern "C" fn(&CFType, i32) -> i64,
}

/// A subscription to one group of channels. Each group has its own, because a group can refuse.
struct Group {
    subscription: CFRetained<CFType>,
    channels: CFRetained<CFDictionary>,
    last: Option<CFRetained<CFDictionary>>,
}

pub struct Subscription {
    functions: Functions,
    groups: Vec<Group>,
}

impl Subscription {
    pub fn open() -> Option<Self> {
        let functions = Functions::load()?;
        let groups = GROUPS.into_iter().filter_map(|group| functions.subscribe_to(group)).collect();
        Some(Self { functions, groups })
    }

    /// Returns how each of the GPU's channels has changed since the last call.
    pub fn changes(&mut self) -> BTreeMap<String, Channel> {
        let changes = self.groups.iter_mut().filter_map(|group| self.functions.changes(group));
        changes.flatten().filter(|(name, _)| name.starts_with("GPU")).collect()
    }
}

impl Functions {
    fn load() -> Option<Self> {
        // SAFETY: the library is the system's own, and stays loaded. Apple publishes no header, so
        // these are the types that other monitors call it with.
        unsafe {
            let library = Box::leak(Box::new(Library::new(LIBRARY).ok()?));
            Some(Self {
                copy_channels: *library.get(b"IOReportCopyChannelsInGroup").ok()?,
                subscribe: *library.get(b"IOReportCreateSubscription").ok()?,
                sample: *library.get(b"IOReportCreateSamples").ok()?,
                delta: *library.get(b"IOReportCreateSamplesDelta").ok()?,
                name: *library.get(b"IOReportChannelGetChannelName").ok()?,
                unit: *library.get(b"IOReportChannelGetUnitLabel").ok()?,
                format: *library.get(b"IOReportChannelGetFormat").ok()?,
                value: *library.get(b"IOReportSimpleGetIntegerValue").ok()?,
                state_count: *library.get(b"IOReportStateGetCount").ok()?,
                state_name: *library.get(b"IOReportStateGetNameForIndex").ok()?,
                state_time: *library.get(b"IOReportStateGetResidency").ok()?,
            })
        }
    }

    fn subscribe_to(&self, (group, subgroup): (&str, Option<&str>)) -> Option<Group> {
        let (group, subgroup) = (CFString::from_str(group), subgroup.map(CFString::from_str));
        // SAFETY: each object that a call copies or creates is taken over once.
        unsafe {
            let listed = (self.copy_channels)(&group, subgroup.as_deref(), 0, 0, 0)?;
            let wanted =
                CFMutableDictionary::new_copy(None, 0, Some(&CFRetained::from_raw(listed)))?;
            let mut granted = None;
            let subscription =
                (self.subscribe)(ptr::null(), &wanted, &mut granted, 0, ptr::null())?;
            let subscription = CFRetained::from_raw(subscription);
            Some(Group { subscription, channels: CFRetained::from_raw(granted?), last: None })
        }
    }

    fn changes(&self, group: &mut Group) -> Option<Vec<(String, Channel)>> {
        let before = group.last.take();
        // SAFETY: each object that a call creates is taken over once. A sample is a dictionary
        // with strings for keys, and its channels are an array of objects.
        unsafe {
            let now = (self.sample)(&group.subscription, &group.channels, ptr::null())?;
            let now = group.last.insert(CFRetained::from_raw(now));
            let delta = CFRetained::from_raw((self.delta)(before.as_deref()?, now, ptr::null())?);
            let delta = delta.cast_unchecked::<CFString, CFType>();
            let list = delta.get(&CFString::from_str("IOReportChannels"))?;
            let list = list.downcast_ref::<CFArray>()?.cast_unchecked::<CFType>();
            Some(list.iter().map(|channel| self.read(&channel)).collect())
        }
    }

    /// # Safety
    /// `channel` must be a channel from an IOReport sample.
    unsafe fn read(&self, channel: &CFType) -> (String, Channel) {
        // SAFETY: each getter is used on its own format, and names are copied while `channel`
        // lives.
        unsafe {
            let text = |name: Name| name.as_ref().map(CFString::to_string).unwrap_or_default();
            let format = (self.format)(channel);
            let count = if format == STATE { (self.state_count)(channel) } else { 0 };
            let state = |n| (text((self.state_name)(channel, n)), (self.state_time)(channel, n));
            let content = Channel {
                unit: text((self.unit)(channel)),
                value: (format == SIMPLE).then(|| (self.value)(channel, 0)),
                states: (0..count).map(state).collect(),
            };
            (text((self.name)(channel)), content)
        }
    }
}
