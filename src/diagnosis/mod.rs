//! Works out who uses each GPU, and what holds their work back.
//!
//! A sampler passes each snapshot to its [`judge::Judge`]. The judge first has `jobs` sort the
//! compute processes into jobs, by their launchers, their environment and their workloads. It then
//! adds the snapshot to each GPU's recent samples, and fills in a verdict for each GPU and each
//! job. `idleness` carries idle times from recordings into those verdicts. `stacks` works out where
//! in its code a job is, and `pauses` how long it has done nothing. `alike` compares hosts with
//! each other. No file here reads the machine or the clock: the snapshot supplies both.
//! `docs/verdicts.md` explains the verdicts.

pub mod alike;
pub mod idleness;
pub mod jobs;
pub mod judge;
pub mod pauses;
pub mod stacks;

#[cfg(test)]
mod tests {
    use super::judge::Judge;
    use crate::snapshot::{Reading, Text};
    use crate::testing::{demo_snapshot, fuzz_text};

    /// A verdict's advice rests on the flags and the model's name in a command line.
    #[test]
    fn fuzz() {
        let mut sound = demo_snapshot(0);
        sound.gpus.truncate(1);
        let seeds = ["python t.py --bf16 --model é-AWQ", "vllm serve m -tp 2 --dtype=half"];
        fuzz_text(&seeds, |text| {
            let (mut snapshot, command) = (sound.clone(), Text::new(text));
            snapshot.jobs.iter_mut().for_each(|job| job.command = Some(command.clone()));
            for process in snapshot.gpus[0].processes.items_mut() {
                process.command = Reading::Value(command.clone());
            }
            Judge::default().judge(&mut snapshot);
        });
    }
}
