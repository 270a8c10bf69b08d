//! The state of a replay, and the controls that change it.

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Playback {
    pub paused: bool,
    pub speed: u32,
    /// The share of the recording that has been played, from 0 to 1.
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
    /// Sets how many seconds of the past the charts show.
    Window(u32),
}
