//! A recording is only ever added to, and is readable however its writer ended.

use std::fs;
use std::io::Read;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use flate2::{Compression, GzBuilder};
use rustix::process::{Pid, Signal, kill_process};

use super::{Shelf, line, read_strictly, snapshots, zip};
use crate::support::pty::Pty;
use crate::support::{Background, Machine, Run, Stream, eventually};

const NAMES: [&str; 2] = ["day.jsonl", "day.jsonl.gz"];

fn record(shelf: &Shelf, name: &str, count: u32) {
    let outcome = shelf
        .gputop(&format!("record {name} --demo=gaming --interval 50ms --count {count}"))
        .outcome();
    assert_eq!(outcome, (0, String::new(), String::new()));
}

/// A stream that records too, so that a test knows how many samples have been taken.
fn recording(shelf: &Shelf, name: &str) -> Stream {
    shelf.gputop(&format!("--demo=gaming --gpu 0 --record {name}")).stream("100ms")
}

#[test]
fn a_recording_is_private_and_is_added_to() {
    for name in NAMES {
        let shelf = Shelf::new();
        record(&shelf, name, 2);
        let first = fs::read(shelf.path(name)).unwrap();
        record(&shelf, name, 3);
        assert!(fs::read(shelf.path(name)).unwrap().starts_with(&first));
        assert_eq!(fs::metadata(shelf.path(name)).unwrap().permissions().mode() & 0o777, 0o600);
        let stored = read_strictly(&shelf.path(name));
        assert_eq!(stored.len(), 5);
        assert_eq!(stored[4]["gpus"][0]["detail"][0]["title"], "Sensors (simulated)");
        assert_eq!(snapshots(&shelf.gputop(&format!("replay --json {name}")).text()), stored);
    }
}

#[test]
fn a_signal_ends_a_recording_with_nothing_lost() {
    let shelf = Shelf::new();
    let mut stream = recording(&shelf, "day.gz");
    let seen = [stream.next(), stream.next()];
    kill_process(Pid::from_child(&stream.child), Signal::TERM).unwrap();
    stream.child.wait().unwrap();
    assert!(read_strictly(&shelf.path("day.gz")).starts_with(&seen));

    let mut recorder = Background::start(&mut shelf.gputop("record --demo=gaming day.jsonl"));
    eventually("a line", || fs::metadata(shelf.path("day.jsonl")).ok().filter(|f| f.len() > 0));
    recorder.signal(Signal::TERM);
    assert_eq!(recorder.status(), 0);
}

#[test]
fn after_kill_9_a_zipped_recording_is_whole_up_to_its_last_seconds_and_goes_on() {
    let shelf = Shelf::new();
    let mut stream = recording(&shelf, "day.gz");
    let first = stream.next();
    eventually("a write", || fs::metadata(shelf.path("day.gz")).ok().filter(|f| f.len() > 0));
    drop(stream);
    let stored = read_strictly(&shelf.path("day.gz"));
    assert_eq!(stored[0], first);
    assert!(stored.len() <= 50, "over 5 s of samples waited for the first write");
    record(&shelf, "day.gz", 1);
    assert_eq!(read_strictly(&shelf.path("day.gz")).len(), stored.len() + 1);
}

#[test]
fn a_member_that_a_power_cut_tore_is_mended_so_that_zcat_reads_on() {
    let (whole, last) = (zip(line(1)), zip(line(2) + &line(3)));
    let zeros = vec![0; 4096];
    for (kept, padding, lines) in [
        (3, &[][..], 1..=1),
        (12, &[], 1..=1),
        (last.len() - 12, &[], 2..=2),
        (last.len() - 5, &[], 3..=3),
        (0, &zeros, 1..=1),
        (last.len() / 2, &zeros, 1..=2),
        (last.len(), &zeros, 3..=3),
    ] {
        let shelf = Shelf::with("day.gz", [&whole, &last[..kept], padding].concat());
        record(&shelf, "day.gz", 1);
        let mut stored = read_strictly(&shelf.path("day.gz"));
        assert_eq!(stored.pop().unwrap()["demo"], true);
        assert!(lines.contains(&stored.len()), "{} lines of {kept} bytes", stored.len());
    }
}

#[test]
fn a_torn_line_spoils_no_later_one() {
    let shelf = Shelf::with("day", line(1) + &line(2)[..40]);
    record(&shelf, "day", 2);
    let (status, stdout, stderr) = shelf.gputop("replay --json day").outcome();
    assert_eq!((status, snapshots(&stdout).len()), (0, 3));
    assert_eq!(stderr, "gputop: day: line 2 was skipped: it is cut short\n");
}

#[test]
fn a_full_disk_is_reported() {
    let (status, _, stderr) =
        Shelf::new().gputop("record --demo=gaming --interval 50ms /dev/full").outcome();
    assert_eq!(status, 1);
    assert!(
        stderr.contains("cannot write /dev/full") && stderr.contains("disk is full"),
        "{stderr}"
    );
}

#[test]
fn a_write_that_only_partly_fits_is_taken_back() {
    for name in NAMES {
        let shelf = Shelf::new();
        record(&shelf, name, 1);
        let before = fs::read(shelf.path(name)).unwrap();
        let limit = format!("-f {}", before.len() / 512 + 1);
        let (status, _, stderr) =
            shelf.limited(&limit, &format!("record --demo=gaming --once {name}")).outcome();
        assert_eq!(status, 1);
        assert!(stderr.contains(&format!("cannot write {name}")), "{stderr}");
        assert_eq!(fs::read(shelf.path(name)).unwrap(), before);
    }
}

#[test]
fn a_file_of_another_kind_is_left_alone() {
    for (name, bytes) in [
        ("train.py", b"import torch\n".to_vec()),
        ("data.gz", zip("a,b\n1,2\n")),
        ("plain.gz", line(1).into()),
        ("zipped.jsonl", zip(line(1))),
    ] {
        let shelf = Shelf::with(name, &bytes);
        let (status, _, stderr) =
            shelf.gputop(&format!("record --demo=gaming --once {name}")).outcome();
        assert_eq!(status, 1);
        assert!(stderr.contains("choose another name"), "{stderr}");
        assert_eq!(fs::read(shelf.path(name)).unwrap(), bytes);
    }
}

#[test]
fn two_recorders_do_not_share_a_file() {
    let shelf = Shelf::new();
    let mut first = recording(&shelf, "day");
    first.next();
    let (status, _, stderr) = shelf.gputop("record --demo=gaming --once day").outcome();
    assert_eq!(
        (status, &*stderr),
        (1, "gputop: cannot record to day: another gputop is recording to it\n")
    );
}

#[test]
fn no_file_is_made_where_there_is_nothing_to_record() {
    let (shelf, machine) = (Shelf::new(), Machine::new());
    let (status, _, stderr) = machine.gputop().arg("record").arg(shelf.path("day")).outcome();
    assert!(status == 1 && stderr.contains("no GPU found"), "{stderr}");
    assert_eq!(shelf.gputop("--demo=gaming --record day specs").outcome().0, 2);
    assert!(!shelf.path("day").exists());
}

#[test]
#[ignore = "needs zcat and jq"]
fn zcat_and_jq_read_a_recording_of_several_runs() {
    let shelf = Shelf::new();
    record(&shelf, "day.gz", 2);
    record(&shelf, "day.gz", 1);
    let mut shell = Command::new("bash");
    shell.args(["-o", "pipefail", "-c", "zcat day.gz | jq -r .host.name"]).current_dir(&shelf.0);
    assert_eq!(shell.text(), "demo\n".repeat(3));
}

#[test]
fn a_recording_that_another_program_spaced_out_is_added_to() {
    let shelf = Shelf::with("day", line(1).replace("\":", "\": ").replace(",\"", ", \""));
    record(&shelf, "day", 1);
    assert_eq!(read_strictly(&shelf.path("day")).len(), 2);
}

#[test]
#[cfg(feature = "nvidia")]
fn the_largest_machine_reads_back() {
    use crate::support::nvml::{Gpu, Nvml};

    let crowded = |number: u32| {
        (1..=160).fold(Gpu::h100(number), |gpu, pid| gpu.running(number * 1000 + pid, 1 << 20, 1))
    };
    let (machine, shelf) = (Machine::new(), Shelf::new());
    let nvml = Nvml::new(&machine, (0..64).map(crowded));
    let mut gputop = nvml.gputop();
    let written = gputop.args(["--timeout=60", "--record"]).arg(shelf.path("day")).once();
    assert_eq!(written["gpus"].as_array().unwrap().len(), 64);
    assert!(shelf.gputop("replay day").once() == written);
}

#[test]
fn a_file_that_another_program_zipped_and_that_is_cut_short_is_not_spoiled() {
    let lines: String = (0..3000).map(line).collect();
    let mut encoder = GzBuilder::new().filename("day").write(Vec::new(), Compression::fast());
    encoder.write_all(lines.as_bytes()).unwrap();
    let whole = encoder.finish().unwrap();
    let cut = &whole[..whole.len() / 2];
    for bytes in [cut.to_vec(), [&zip(line(0)), cut].concat()] {
        let shelf = Shelf::with("day.gz", &bytes);
        let (status, _, stderr) = shelf.gputop("record --demo=gaming --once day.gz").outcome();
        assert!(status == 1 && stderr.contains("cut short"), "{stderr}");
        assert_eq!(fs::read(shelf.path("day.gz")).unwrap(), bytes);
    }
    let shelf = Shelf::with("day.gz", whole);
    record(&shelf, "day.gz", 1);
    assert_eq!(read_strictly(&shelf.path("day.gz")).len(), 3001);
}

fn lines_in(shelf: &Shelf, name: &str) -> usize {
    fs::read(shelf.path(name)).unwrap_or_default().iter().filter(|&&byte| byte == b'\n').count()
}

#[test]
fn a_recording_goes_on_while_stdout_or_the_terminal_is_blocked() {
    let shelf = Shelf::new();
    let mut command = shelf.gputop("--demo=gaming --json --interval 50ms --record piped");
    let mut unread = command.stdout(Stdio::piped()).spawn().unwrap();
    eventually("many lines", || (lines_in(&shelf, "piped") > 40).then_some(()));
    unread.kill().unwrap();
    unread.wait().unwrap();

    let mut view =
        Pty::start(&mut shelf.gputop("--demo=gaming --interval 50ms --record viewed"), 100, 30);
    view.shows("7900 XTX").suspend_output();
    let before = lines_in(&shelf, "viewed");
    eventually("more lines", || (lines_in(&shelf, "viewed") > before + 40).then_some(()));
}

#[test]
fn a_recording_starts_anew_when_its_file_is_moved_or_deleted() {
    let shelf = Shelf::new();
    let _recorder =
        Background::start(&mut shelf.gputop("record --demo=gaming --interval 50ms day"));
    let written = || eventually("a line", || (lines_in(&shelf, "day") > 0).then_some(()));
    written();
    fs::rename(shelf.path("day"), shelf.path("day.1")).unwrap();
    written();
    assert!(!read_strictly(&shelf.path("day.1")).is_empty());
    fs::remove_file(shelf.path("day")).unwrap();
    written();
}

#[test]
fn recording_into_a_pipe_ends_when_its_reader_does() {
    let shelf = Shelf::new();
    rustix::fs::mkfifoat(rustix::fs::CWD, shelf.path("pipe"), rustix::fs::Mode::RWXU).unwrap();
    let mut recorder =
        Background::start(&mut shelf.gputop("record --demo=gaming --interval=50ms pipe"));
    fs::File::open(shelf.path("pipe")).unwrap().read_exact(&mut [0]).unwrap();
    assert_ne!(recorder.status(), -1);
}

#[test]
fn a_folder_in_place_of_the_file_points_to_its_flag() {
    let (status, _, errors) = Shelf::new().gputop("record --demo --once .").outcome();
    assert!(status == 1 && errors.contains("give it to --dir"), "{errors}");
}
