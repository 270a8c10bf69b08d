//! The rule for a game: whether the GPU, the CPU or a cap sets its frame rate.

use std::ops::Range;

use super::busy::NEARLY_FULL_PERCENT;
use super::{bottleneck, busy};
use crate::diagnosis::judge::advice::GPU_BOUND_GAME;
use crate::diagnosis::judge::purpose::Purpose;
use crate::diagnosis::judge::sample::FULL_LOAD_PERCENT;
use crate::diagnosis::judge::window::GpuWindow;
use crate::snapshot::verdict::Cause;
use crate::snapshot::{Gpu, Process, Verdict, VerdictKind as Kind};

/// The loads at which a game's threads are timed. Below them, a terminal or an editor is as likely
/// as a game.
const PARTIAL_LOAD: Range<f64> = 20.0..95.0;
/// How far the load must pass the full load for the verdict to change, in percentage points.
const HYSTERESIS: f64 = 2.0;
/// From this share of a core on, a thread sets the frame rate.
const SATURATED_THREAD_PERCENT: f64 = 75.0;

/// Returns the processes whose threads the rule may need. The sampler asks before it has read the
/// processes' names, so a compositor may be among them.
pub fn processes_to_time(gpu: &Gpu) -> impl Iterator<Item = &Process> {
    gpu.processes.items().iter().filter(|process| {
        process.drawing_percent() >= Some(PARTIAL_LOAD.start)
            && gpu.busy_percent.get() < Some(PARTIAL_LOAD.end)
    })
}

pub fn frame_rate(window: &GpuWindow<'_>) -> Option<Verdict> {
    if window.subject.purpose != Purpose::Game
        || !window.reaches(Kind::FrameCapped, window.busy, PARTIAL_LOAD.start)
    {
        return None;
    }
    let full = match window.previous_verdict {
        // A card at its power limit has little to spare, whatever its load says.
        _ if window.draws_its_limit() => NEARLY_FULL_PERCENT,
        Some(Kind::FrameCapped | Kind::Underused) => FULL_LOAD_PERCENT + HYSTERESIS,
        _ => FULL_LOAD_PERCENT - HYSTERESIS,
    };
    Some(if window.busy >= full { gpu_bound(window) } else { with_spare_gpu(window) })
}

fn gpu_bound(window: &GpuWindow<'_>) -> Verdict {
    let found =
        bottleneck::by_counters(window).or_else(|| bottleneck::by_memory_load_and_power(window));
    let verdict = found.unwrap_or_else(|| Verdict::new(Kind::Busy, "").advising(GPU_BOUND_GAME));
    Verdict { evidence: busy::figures(window).into(), game: true, ..verdict }
}

fn with_spare_gpu(window: &GpuWindow<'_>) -> Verdict {
    let load = format!("GPU {:.0}% busy", window.busy);
    let thread =
        window.mean(|sample| sample.game_thread.filter(|_| sample.busy < PARTIAL_LOAD.end));
    let verdict = match thread {
        Some(percent) if window.reaches(Kind::Underused, percent, SATURATED_THREAD_PERCENT) => {
            let evidence = format!("one thread takes {percent:.0}% of a core, {load}");
            Verdict { cause: Some(Cause::Cpu), ..Verdict::new(Kind::Underused, evidence) }
                .advising("lower the draw distance or the crowds; a higher resolution costs little")
        }
        Some(percent) if window.has_steady_work() => {
            let evidence = format!("{load}, busiest thread {percent:.0}% of a core");
            Verdict::new(Kind::FrameCapped, evidence)
                .advising("for more frames, lift the frame cap or turn vsync off")
        }
        Some(_) => {
            return Verdict::new(Kind::Busy, busy::figures(window))
                .advising("its load varies, so the GPU sets the frame rate only at times");
        }
        None => {
            return Verdict::new(
                Kind::Busy,
                format!("{load}, and the game's threads are not timed"),
            )
            .advising("the GPU is not the limit; a longer watch tells the CPU from a cap");
        }
    };
    Verdict { game: true, ..verdict.likely_if(true) }
}
