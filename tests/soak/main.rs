//! gputop's use of memory, descriptors and threads does not grow with time. This test is a program
//! of its own, since it counts the whole process's heap.
#![cfg(all(feature = "amd", feature = "nvidia"))]
#![allow(clippy::unwrap_used, unsafe_code)]

mod host;
mod nvml;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gputop::bench::View;

use self::host::Host;

/// The time that a refresh stands for.
const STEP_SECONDS: u32 = 3;
/// After this many refreshes the charts have their hour of history, and the judge has the 1200
/// samples that it keeps at most.
const UNTIL_FULL: usize = 1340;

static BYTES: AtomicUsize = AtomicUsize::new(0);
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;

// SAFETY: each call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES.fetch_add(layout.size(), Relaxed);
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[derive(Debug)]
struct Footprint {
    bytes: usize,
    descriptors: usize,
    threads: usize,
    /// This count stands in for the time of a refresh, which depends on the machine.
    allocations_per_refresh: usize,
}

fn draw(view: &mut View, tick: usize) {
    view.frame(30 + (tick % 61) as u16, 8 + (tick % 19) as u16).unwrap();
}

/// Every fourth refresh is drawn, each time at another size.
fn run(host: &mut Host, view: &mut View, refreshes: usize) -> Footprint {
    let before = ALLOCATIONS.load(Relaxed);
    // Counting down, every run ends with the same sizes, and so with the same layouts in the cache.
    for tick in (0..refreshes).rev() {
        host.churn();
        nvml::follow(host);
        assert_eq!(view.refresh(STEP_SECONDS), 4 + 4);
        if tick % 4 == 0 {
            draw(view, tick);
        }
    }
    // The screen's buffers are counted too, so they must be of one size each time.
    view.frame(80, 24).unwrap();
    let entries = |folder| std::fs::read_dir(folder).unwrap().count();
    Footprint {
        bytes: BYTES.load(Relaxed),
        descriptors: entries("/proc/self/fd"),
        threads: entries("/proc/self/task"),
        allocations_per_refresh: (ALLOCATIONS.load(Relaxed) - before) / refreshes,
    }
}

fn stays_flat(refreshes: usize) {
    let _alone = ONE_AT_A_TIME.lock();
    let mut host = Host::new(2, 4);
    // SAFETY: this test is running alone, and has started no worker yet.
    let library = unsafe { nvml::install(&host) };
    let mut view = View::of_root(host.root(), Some(library)).unwrap();
    // The table of ratatui's layout cache doubles once, after some 400 frames of different sizes.
    view.refresh(STEP_SECONDS);
    (0..800).for_each(|frame| draw(&mut view, frame * 4));
    let early = run(&mut host, &mut view, UNTIL_FULL);
    let late = run(&mut host, &mut view, refreshes);
    println!("{early:?}\n{late:?}");
    // A hash table may double once, at a random time. A byte lost at each refresh is far more.
    assert!(late.bytes <= early.bytes + 8192 + refreshes / 4);
    assert!(late.descriptors <= early.descriptors && late.threads <= early.threads);
    assert!(late.allocations_per_refresh <= early.allocations_per_refresh * 11 / 10);
}

#[test]
fn nothing_grows_while_processes_come_and_go_and_the_window_changes() {
    stays_flat(2000);
}

#[test]
#[ignore = "takes minutes"]
fn nothing_grows_over_100_000_refreshes() {
    stays_flat(100_000);
}
