//! What every call goes through.

use std::ffi::{CStr, c_char};
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, process, thread};

use crate::{BREACH, Fault, LOG_EXTENSION, SCENARIO_VARIABLE, Scenario};

pub const INVALID_PARAMETER: u32 = 1;
const INVALID_OPERATION: u32 = 7;

pub enum Refusal {
    /// The error that the real library would give for a call that breaks no rule.
    Code(u32),
    /// The caller broke this rule.
    Breach(&'static str),
}

pub type Outcome = Result<(), Refusal>;

pub fn require(kept: bool, rule: &'static str) -> Outcome {
    if kept { Ok(()) } else { Err(Refusal::Breach(rule)) }
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Stage {
    #[default]
    Loaded,
    Cuda,
    Profiler,
    Enabled,
    Configured,
    Started,
}

#[derive(Default)]
pub struct State {
    pub stage: Stage,
    /// The metrics of each live host object. An object's handle is its index plus one.
    pub hosts: Vec<Option<Vec<String>>>,
    pub device: usize,
    /// The address and the bytes of the config, which the real library keeps a pointer to.
    pub config: (usize, Vec<u8>),
    /// How many samples have been given out, and how many of the current burst are still to give.
    pub taken: usize,
    pub waiting: usize,
}

impl State {
    pub fn step(&mut self, from: Stage, to: Stage) -> Outcome {
        require(self.stage == from, "calls come in order")?;
        self.stage = to;
        Ok(())
    }
}

static STATE: Mutex<Option<State>> = Mutex::new(None);

pub fn call(name: &str, body: impl FnOnce(&mut State, &Scenario) -> Outcome) -> u32 {
    let path = PathBuf::from(env::var_os(SCENARIO_VARIABLE).unwrap());
    let read = || serde_json::from_slice::<Scenario>(&fs::read(&path).unwrap()).unwrap();
    let scenario = read();
    let log = |what: &str| {
        let file =
            OpenOptions::new().create(true).append(true).open(path.with_extension(LOG_EXTENSION));
        file.unwrap().write_all(format!("{} {what}\n", process::id()).as_bytes()).unwrap();
    };
    log(name);
    match scenario.fault.as_ref().filter(|(call, _)| call == name) {
        Some((_, Fault::Code(code))) => return *code,
        Some((_, Fault::Crash)) => process::abort(),
        Some((_, Fault::Hang)) => {
            while read().fault.is_some() {
                thread::sleep(Duration::from_millis(10));
            }
        }
        None => {}
    }
    match body(STATE.lock().unwrap().get_or_insert_default(), &scenario) {
        Ok(()) => 0,
        Err(Refusal::Code(code)) => code,
        Err(Refusal::Breach(rule)) => {
            log(&format!("{BREACH} in {name}: {rule}"));
            INVALID_OPERATION
        }
    }
}

/// A parameter block, read and written by byte offset.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Block(*mut u8);

impl Block {
    pub fn call(
        self,
        name: &str,
        size: usize,
        body: impl FnOnce(&mut State, &Scenario) -> Outcome,
    ) -> u32 {
        call(name, |state, scenario| {
            require(self.word(0) == size, "structSize is the end of the last field")?;
            require(self.word(8) == 0, "pPriv is null")?;
            body(state, scenario)
        })
    }

    pub fn get<T: Copy>(self, offset: usize) -> T {
        unsafe { self.0.add(offset).cast::<T>().read() }
    }

    pub fn word(self, offset: usize) -> usize {
        self.get(offset)
    }

    pub fn set<T>(self, offset: usize, value: T) {
        unsafe { self.0.add(offset).cast::<T>().write(value) }
    }

    /// The array whose address and length are at these offsets.
    pub fn array<'a, T>(self, address: usize, length: usize) -> &'a mut [T] {
        unsafe { std::slice::from_raw_parts_mut(self.get(address), self.word(length)) }
    }

    pub fn names(self, address: usize, length: usize) -> Vec<String> {
        self.array(address, length).iter().map(|&name| string(name)).collect()
    }
}

pub fn string(pointer: *const c_char) -> String {
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap().into()
}
