//! Picks the frames whose lines of source are shown.

use crate::snapshot::Reading;
use crate::snapshot::stack::origin::own_place;
use crate::snapshot::stack::{Frame, StackGroup, Wait};

/// Returns the frame that is shown first of each group, of each group's workers, and of each wait.
pub fn shown_frames<'a>(
    groups: &'a mut [StackGroup],
    waits: &'a mut Reading<Vec<Wait>>,
) -> Vec<&'a mut Frame> {
    let of_groups = groups.iter_mut().flat_map(|StackGroup { frames, workers, .. }| {
        let of_workers = workers.iter_mut().filter_map(|worker| own_frame(&mut worker.frames));
        own_frame(frames).into_iter().chain(of_workers)
    });
    of_groups.chain(waits.items_mut().iter_mut().map(|wait| &mut wait.frame)).collect()
}

fn own_frame(frames: &mut [Frame]) -> Option<&mut Frame> {
    frames.get_mut(own_place(frames)?)
}
