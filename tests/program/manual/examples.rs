//! Runs the examples of the README and the manual. `CONTRIBUTING.md` says how to write one.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use super::page::{PROJECT, Page, manual};
use super::shell::calls_of_gputop;
use crate::support::gguf::Gguf;
use crate::support::nvml::{Gpu, Nvml};
use crate::support::{Background, Machine, Run, eventually, gputop, side_by_side};

/// A call with one of these words needs other hosts, NVIDIA's CUPTI, a store of models or a capture.
const ONLY_PARSED: [&str; 5] =
    ["--ssh", "--cupti", "qwen3:30b", "capture", "capture/snapshot.json"];
/// The recordings that examples may read. Each is one of the demo.
const RECORDINGS: [&str; 5] = ["day.jsonl.gz", "game.gz", "before.gz", "after.gz", "history/a.gz"];
/// The words that stand for something else in a test.
const REPLACED: [(&str, &str); 2] = [("/var/lib/gputop", "history"), ("COMMAND", "report")];

#[derive(PartialEq, Eq, PartialOrd, Ord, Debug)]
enum Example {
    /// A call's arguments, and what the manual shows it to print.
    Compared(Vec<String>, String),
    Run(Vec<String>),
    Parsed(Vec<String>),
    Toml(String),
}

fn examples(page: &Page) -> Vec<Example> {
    let mut scripts = Vec::from_iter(page.code_spans());
    let mut found = Vec::new();
    for block in &page.blocks {
        match &*block.language {
            "console" => {
                let (line, shown) = block.text.split_once('\n').unwrap();
                let [call] = calls_of_gputop(line.strip_prefix("$ ").unwrap()).try_into().unwrap();
                found.push(Example::Compared(call, shown.into()));
            }
            "sh" => scripts.push(block.text.clone()),
            "toml" => found.push(Example::Toml(block.text.clone())),
            // The recipes for Python and for status bars have tests of their own.
            "python" | "tmux" | "json" | "yaml" | "text" => {}
            other => panic!("{} has a block in the unknown language {other:?}", page.name),
        }
    }
    found.extend(scripts.iter().flat_map(|script| calls_of_gputop(script)).map(|call| {
        match call.iter().any(|word| ONLY_PARSED.contains(&&**word)) {
            true => Example::Parsed(call),
            false => Example::Run(call),
        }
    }));
    found
}

/// A folder with the files that the examples name.
fn folder(call: &[String]) -> Machine {
    static RECORDING: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let folder = Machine::new();
        let flags = ["record", "--demo", "--count", "2", "--interval", "50ms"];
        gputop().args(flags).arg(folder.path("demo.gz")).text();
        std::fs::read(folder.path("demo.gz")).unwrap()
    });
    let folder = Machine::new();
    RECORDINGS.iter().for_each(|name| folder.put_bytes(name, &RECORDING));
    for (name, kind) in [("Q4_0", (2, 18)), ("Q5_0", (6, 22)), ("Q8_0", (8, 34))] {
        Gguf::qwen(kind).write(&folder.path(&format!("Qwen3-30B-A3B-{name}.gguf")));
    }
    ["bin/python", "bin/torchrun"].iter().for_each(|name| folder.link(name, "/bin/true"));
    // The project's files are copied, as a report may leave summaries beside them.
    for path in call.iter().filter(|word| word.starts_with("tests/") || word.starts_with("docs/")) {
        let mut copy = Command::new("cp");
        copy.current_dir(PROJECT).args(["-r", "--parents", path]).arg(folder.root()).text();
    }
    folder
}

/// Keeps a command to its folder. The `PATH` has no other programs, so no example sends mail.
fn within(folder: &Machine, mut command: Command) -> Command {
    command.current_dir(folder.root()).env("HOME", folder.root()).env("PATH", folder.path("bin"));
    command
}

/// Returns the words of each line, without the figures, which in the demo follow the clock.
fn without_figures(text: &str) -> String {
    let mask = |word: &str| match word.split_once(|it: char| it.is_ascii_digit()) {
        Some((before, _)) => format!("{before}#"),
        None => word.into(),
    };
    let line = |line: &str| Vec::from_iter(line.replace('■', "").split_whitespace().map(mask));
    text.lines().map(|it| line(it).join(" ") + "\n").collect()
}

/// Whether the lines are those that are shown, where `…` stands for any lines.
fn is_as_shown(printed: &[&str], shown: &[&str]) -> bool {
    match shown {
        [] => printed.is_empty(),
        ["…", rest @ ..] => (0..=printed.len()).any(|skip| is_as_shown(&printed[skip..], rest)),
        [line, rest @ ..] => printed.first() == Some(line) && is_as_shown(&printed[1..], rest),
    }
}

fn compare(call: &[String], shown: &str) -> Result<(), String> {
    let folder = folder(call);
    let is_simulated = call.iter().any(|word| word.starts_with("--demo"));
    let is_about_a_model = call[0] == "specs" && !is_simulated;
    // A model's example must not see the GPUs of the machine that runs the tests.
    let command = if is_about_a_model { folder.gputop() } else { gputop() };
    let (_, stdout, stderr) = within(&folder, command).args(call).outcome();
    let printed = stdout + &stderr;
    let varies = is_simulated && call[0] != "specs";
    let [ours, theirs] =
        [&printed, shown].map(|text| if varies { without_figures(text) } else { text.into() });
    let is_same = is_as_shown(&Vec::from_iter(ours.lines()), &Vec::from_iter(theirs.lines()));
    if is_same { Ok(()) } else { Err(printed) }
}

/// Runs a call on simulated GPUs, with the flags that make it end soon.
fn run(call: &[String]) -> Result<(), String> {
    let folder = folder(call);
    let has = |flag: &str| call.iter().any(|word| word.split('=').next() == Some(flag));
    let name = call.first().filter(|word| !word.starts_with('-')).map_or("", |word| word);
    let mut command = match name {
        // The demo has no free GPU, not only healthy ones, and no files to capture.
        "run" | "pick" | "health" | "doctor" if !has("--job") => {
            Nvml::new(&folder, (0..8).map(Gpu::h100)).gputop()
        }
        _ => gputop(),
    };
    let reads_no_gpu = matches!(name, "replay" | "report" | "man" | "completions" | "COMMAND");
    if command.get_args().len() == 0 && !reads_no_gpu && !has("--demo") {
        command.arg("--demo");
    }
    let replaced = |word: &String| REPLACED.iter().find(|it| it.0 == word).map(|it| it.1);
    command.args(call.iter().map(|word| replaced(word).unwrap_or(word)));
    command.args(match name {
        "" | "record" | "counters" if !has("--once") && !has("--brief") => &["--count", "1"][..],
        "why" => &["--for", "1s"],
        "serve" => &["--listen", "127.0.0.1:0"],
        "run" if !has("--") => &["--", "python"],
        _ => &[],
    });
    let mut command = within(&folder, command);
    if name == "serve" {
        let server = Background::start(&mut command);
        let said = eventually("a line", || Some(server.stderr()).filter(|it| it.ends_with('\n')));
        return if said.contains("/metrics") { Ok(()) } else { Err(said) };
    }
    let (status, stdout, stderr) = command.outcome();
    if status == 0 { Ok(()) } else { Err(stdout + &stderr) }
}

/// gputop opens its log once it has parsed the command line, and before it does anything else.
fn parse(call: &[String]) -> Result<(), String> {
    let folder = Machine::new();
    ["capture/sys/.keep", "capture/proc/.keep"].iter().for_each(|name| folder.put(name, ""));
    let mut command = within(&folder, gputop());
    let (_, _, stderr) = command.args(["--log", "/dev/null/log"]).args(call).outcome();
    if stderr.contains("cannot write the log") { Ok(()) } else { Err(stderr) }
}

fn load(toml: &str) -> Result<(), String> {
    let folder = Machine::new();
    folder.put(
        "example.toml",
        REPLACED.iter().fold(toml.into(), |text: String, it| text.replace(it.0, it.1)),
    );
    folder.put("history/.keep", "");
    let flags = match toml {
        _ if toml.contains("memory_bytes") => ["specs", "--card"],
        _ if toml.contains("[counters.") => ["counters", "--config"],
        _ => ["--json", "--config"],
    };
    let mut command = within(&folder, gputop());
    let (status, _, stderr) =
        command.args(flags).args(["example.toml", "--demo", "--once"]).outcome();
    if status == 0 && stderr.is_empty() { Ok(()) } else { Err(stderr) }
}

/// Returns each example that fails, with what gputop printed.
fn failures(pages: &[Page]) -> Vec<String> {
    let all = Mutex::new(BTreeSet::from_iter(pages.iter().flat_map(examples)));
    let next = || all.lock().unwrap().pop_first();
    let check = |example: Example| {
        let (kind, result) = match &example {
            Example::Compared(call, shown) => ("compared", compare(call, shown)),
            Example::Run(call) => ("run", run(call)),
            Example::Parsed(call) => ("parsed", parse(call)),
            Example::Toml(text) => ("loaded", load(text)),
        };
        let subject = match example {
            Example::Compared(call, _) | Example::Run(call) | Example::Parsed(call) => {
                call.join(" ")
            }
            Example::Toml(text) => text.replace('\n', "; "),
        };
        println!("{kind}: {subject}");
        result.err().map(|printed| format!("{kind}: {subject}\n{printed}"))
    };
    side_by_side([(); 6], |()| Vec::from_iter(std::iter::from_fn(next).filter_map(check))).concat()
}

#[test]
fn every_example_works_as_shown() {
    let pages = manual();
    assert!(pages.iter().flat_map(examples).count() > 50);
    let failures = failures(&pages);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_wrong_example_of_each_kind_fails() {
    let wrong = [
        "```console\n$ gputop --demo --once --gpu 5 --format '{verdict}'\nstalled\n```",
        "```console\n$ gputop replay docs/h200.jsonl.gz --once --format '{index}'\n7\n…\n```",
        "```sh\ngputop report gone.gz | less\n```",
        "`gputop serve --json`",
        "`gputop --ssh node1 --once --count 2`",
        "```toml\ntheme = 'plaid'\n```",
        "```toml\nmemory_bytes = 24\n```",
        "```toml\n[counters.metrics]\nmine = { header = 'MINE' }\n```",
    ];
    let failures = failures(&wrong.map(|text| Page::parse("wrong.md", text)));
    assert_eq!(failures.len(), wrong.len(), "{failures:#?}");
}

#[test]
#[ignore = "needs python3"]
fn each_python_recipe_prints_what_is_shown() {
    let mut recipes = 0;
    for page in manual() {
        for (place, block) in page.blocks.iter().enumerate() {
            if block.language == "python" {
                let ours = gputop();
                let binaries = Path::new(ours.get_program()).parent().unwrap().display();
                let path = format!("{binaries}:{}", std::env::var("PATH").unwrap());
                let mut python = Command::new("python3");
                let printed = python.env_clear().env("PATH", path).args(["-c", &block.text]).text();
                assert_eq!(
                    without_figures(&printed),
                    without_figures(&page.blocks[place + 1].text)
                );
                recipes += 1;
            }
        }
    }
    assert!(recipes > 0);
}
