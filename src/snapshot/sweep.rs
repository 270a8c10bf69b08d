//! Tells the runs of one program apart, by the arguments in which they differ.

use std::collections::{HashMap, HashSet};

use super::{Job, Process, Reading, Text};

/// The most characters of arguments that are shown.
const MAX_WIDTH: usize = 60;
/// A path that is longer than this is shown by its last two parts.
const LONG_PATH: usize = 32;
/// Launchers add these options, which differ among the ranks of one run.
const OF_RANKS: [&str; 2] = ["--local-rank", "--local_rank"];

/// A program as one user started it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Launch {
    user: Option<Text>,
    pub program: Text,
    pub arguments: Text,
}

impl Launch {
    pub fn of_process(process: &Process) -> Option<Self> {
        let call = process.invocation()?;
        let (user, arguments) = (process.user.value().cloned(), Text::new(call.arguments));
        Some(Self { user, program: call.program.into(), arguments })
    }

    /// Returns the launch of the job that `process` is in. A worker's own command line often has
    /// none of the job's arguments.
    pub fn of_job(job: Option<&Job>, process: &Process) -> Option<Self> {
        let Some(command) = job.and_then(|job| job.command.clone()) else {
            return Self::of_process(process);
        };
        let (user, command) = (process.user.clone(), Reading::Value(command));
        Self::of_process(&Process { user, command, ..Process::default() })
    }

    fn whose_program(&self) -> Program {
        (self.user.clone(), self.program.clone())
    }

    /// Splits the arguments into settings: an option with its values, or a word that stands alone.
    fn settings(&self) -> Vec<String> {
        let is_option = |word: &str| word.starts_with('-') && word.parse::<f64>().is_err();
        let (mut settings, mut takes_values) = (Vec::<String>::new(), false);
        for word in self.arguments.split_whitespace() {
            let is_value = takes_values && !is_option(word) && !word.contains('=');
            match settings.last_mut().filter(|_| is_value) {
                Some(setting) => setting.extend([" ", word]),
                None => {
                    takes_values = is_option(word) && !word.contains('=');
                    settings.push(word.into());
                }
            }
        }
        settings.retain(|setting| !OF_RANKS.iter().any(|name| setting.starts_with(name)));
        settings
    }
}

/// For each user and program, how many different launches there are, and how many of them have
/// each setting.
pub struct Sweeps(HashMap<Program, (usize, HashMap<String, usize>)>);

/// A user and a program's name.
type Program = (Option<Text>, Text);

impl<'a> FromIterator<&'a Launch> for Sweeps {
    fn from_iter<I: IntoIterator<Item = &'a Launch>>(launches: I) -> Self {
        let mut sweeps = Self(HashMap::new());
        for launch in HashSet::<&Launch>::from_iter(launches) {
            let (count, settings) = sweeps.0.entry(launch.whose_program()).or_default();
            *count += 1;
            for setting in HashSet::<String>::from_iter(launch.settings()) {
                *settings.entry(setting).or_default() += 1;
            }
        }
        sweeps
    }
}

impl Sweeps {
    /// Returns the settings of a launch that some other launch of its program lacks. If those are
    /// too many to show, the rarest are kept.
    pub fn difference(&self, launch: &Launch) -> Option<Text> {
        let (launches, counts) = self.0.get(&launch.whose_program())?;
        let counted = launch.settings().into_iter().enumerate().map(|(place, setting)| {
            (counts.get(&setting).copied().unwrap_or(0), place, shortened(setting))
        });
        let mut own = Vec::from_iter(counted.filter(|(count, ..)| count < launches));
        own.sort();
        let (mut width, all) = (0, own.len());
        own.retain(|(.., setting)| {
            let is_first = width == 0;
            width += setting.len() + 1;
            is_first || width <= MAX_WIDTH + 1
        });
        own.sort_by_key(|&(_, place, _)| place);
        let more = (own.len() < all).then(|| "…".into());
        let shown = Vec::from_iter(own.into_iter().map(|(.., setting)| setting).chain(more));
        let mut text = Text::from(shown.join(" "));
        text.truncate(2 * MAX_WIDTH);
        (!text.is_empty()).then_some(text)
    }
}

/// Drops the start of a long path, as the paths of a sweep differ at their ends.
fn shortened(setting: String) -> String {
    let value = setting.rfind([' ', '=']).map_or(0, |gap| gap + 1);
    let (name, path) = setting.split_at(value);
    match path.trim_end_matches('/').rmatch_indices('/').nth(1) {
        Some((slash, _)) if path.len() > LONG_PATH && slash > 0 => {
            format!("{name}…{}", &path[slash..])
        }
        _ => setting,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differences<const N: usize>(commands: [&str; N]) -> [String; N] {
        let launches = commands.map(|command| {
            let command = Reading::Value(Text::new(command));
            Launch::of_process(&Process { command, ..Process::default() }).unwrap()
        });
        let sweeps = Sweeps::from_iter(&launches);
        launches.each_ref().map(|it| sweeps.difference(it).unwrap_or_default().to_string())
    }

    #[test]
    fn only_what_differs_within_one_program_is_shown() {
        let shown = differences([
            "python train.py --bf16 --lr 3e-4 --shift -1 --local-rank=0",
            "python train.py --lr 1e-3 --bf16 --shift -2 --local-rank=1",
            "python eval.py --lr 1",
        ]);
        assert_eq!(shown, ["--lr 3e-4 --shift -1", "--lr 1e-3 --shift -2", ""]);
        let hydra =
            differences(["python t.py --multirun a=1 b=2", "python t.py --multirun a=1 b=3"]);
        assert_eq!(hydra, ["b=2", "b=3"]);
        assert_eq!(differences(["python t.py --fast", "python t.py"]), ["--fast", ""]);
        assert_eq!(differences(["python t.py -s 1", "python t.py -s 1"]), ["", ""]);
    }

    #[test]
    fn the_telling_part_of_a_long_command_is_kept() {
        let shared = format!("python t.py --model {} --notes {}", "m".repeat(40), "n".repeat(40));
        let [a, b] =
            ["a", "b"].map(|it| format!("{shared} --out=/scratch/ml/experiments/2026/{it}/log"));
        let shown = differences([&a, &b, "python t.py"]);
        assert_eq!(shown, ["--out=…/a/log …", "--out=…/b/log …", ""]);
    }

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(
            &["t --a é=/ü/b/cccccccccccccccccccccccccccccccc/d/ -1"],
            |text| {
                drop(differences([text, "t"]));
            },
        );
    }
}
