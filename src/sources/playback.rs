//! Where a replay stands, and how to move it.

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Playback {
    pub paused: bool,
    pub speed: u32,
    /// The share of the file that lies behind.
    pub progress: f64,
    pub ended: bool,
    pub seeking: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Control {
    TogglePause,
    StepForward,
    StepBack,
    Faster,
    Slower,
    Jump(Timestamp),
    /// The seconds of the past that the charts show.
    Window(u32),
}
