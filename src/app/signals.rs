//! Works out which processes a signal from the live view is for, and sends it.

use std::collections::HashSet;

use rustix::process::Signal as Os;

use crate::platform::signal::{self, NotSent};
use crate::presentation::columns::{DASH, figure};
use crate::snapshot::lists::ranges;
use crate::snapshot::text::join;
use crate::snapshot::{Process, Reading, Text, Unit};
use crate::ui::rows::{ProcessRef, Row};
use crate::ui::state::{GpuRef, HostView, Notice, Recipient, Screen, Signal, State};

/// The processes of the marked rows, or else of the selected row, or else of the row that holds the
/// most memory on the selected GPU. A job's launcher comes first, so that it cannot start new
/// ranks.
pub fn recipients(state: &State) -> Result<Vec<Recipient>, Text> {
    const LEFT: &str = "what was selected has left the GPU";
    state.signals_off.map_or(Ok(()), Err)?;
    if state.screen == Screen::Process {
        let ProcessRef { gpu_ref, process } = state.selected_process().ok_or(LEFT)?;
        return Ok(vec![recipient(state, gpu_ref.host, process)?]);
    }
    let rows = state.rows();
    let keys = if state.marked.is_empty() { state.row.as_slice() } else { &state.marked };
    let mut chosen: Vec<&Row<'_>> = match keys {
        [] => vec![largest_holder(state, &rows)?],
        _ => rows.iter().filter(|row| row.key().is_some_and(|key| keys.contains(&key))).collect(),
    };
    chosen.sort_by_key(|row| !matches!(row, Row::Job(_)));
    let mut seen = HashSet::from([std::process::id()]);
    let processes = chosen.into_iter().flat_map(processes_of).filter(|(_, it)| seen.insert(it.pid));
    let all: Vec<_> = processes
        .map(|(host, process)| recipient(state, host, process))
        .collect::<Result<_, _>>()?;
    Some(all).filter(|all| !all.is_empty()).ok_or(LEFT.into())
}

fn largest_holder<'r, 'a>(state: &State, rows: &'r [Row<'a>]) -> Result<&'r Row<'a>, Text> {
    let gpu_ref = state.selected_gpu().ok_or("there is no GPU")?;
    let held = |row: &Row<'_>| {
        let on_gpu = row.members().iter().filter(|member| member.gpu_ref.is_same(gpu_ref));
        on_gpu.map(|member| member.process.memory_bytes.get()).max()
    };
    let holders =
        rows.iter().rev().filter(|row| held(row).is_some() && !matches!(row, Row::Member(_)));
    match holders.clone().max_by_key(|row| held(row)) {
        None => Err("no process of the selected GPU is listed".into()),
        Some(row) if held(row) == Some(None) && holders.count() > 1 => {
            Err("it is unknown which holds the most memory, so select a process".into())
        }
        Some(row) => Ok(row),
    }
}

/// The processes behind a row. For a job these include its launcher, and parents come first.
fn processes_of<'a>(row: &Row<'a>) -> Vec<(&'a HostView, &'a Process)> {
    let members = row.members().iter().map(|member| (member.gpu_ref.host, member.process));
    let (Row::Job(row), Some((host, _))) = (row, members.clone().next()) else {
        return members.collect();
    };
    let mut family = host.snapshot.family_to_signal(row.job);
    family.sort_by_key(|&(depth, _)| depth);
    family.into_iter().map(|(_, process)| (host, process)).chain(members).collect()
}

fn recipient(state: &State, host: &HostView, process: &Process) -> Result<Recipient, Text> {
    let unknown = || match process.command.attempt() {
        Ok(_) => "its start time is unknown".into(),
        Err(why) => why.detail.clone(),
    };
    Ok(Recipient {
        pid: process.pid,
        start_ticks: process.start_ticks.ok_or_else(unknown)?,
        user: process.user.value().cloned().unwrap_or(DASH.into()),
        command: process.short_label().into(),
        holding: holding(state, host, process.pid),
    })
}

/// Describes the GPUs that a process uses and its memory on them, as in `GPU 0-3, 48.0 GiB`.
fn holding(state: &State, host: &HostView, pid: u32) -> Option<Text> {
    let gpu_refs = host.snapshot.gpus.iter().map(|gpu| GpuRef { host, gpu });
    let uses = gpu_refs.filter_map(|gpu_ref| {
        let process = gpu_ref.gpu.processes.items().iter().find(|process| process.pid == pid)?;
        Some((gpu_ref.gpu.index, &process.memory_bytes))
    });
    let (gpus, sizes): (Vec<u32>, Vec<_>) = uses.unzip();
    let memory = Reading::total(sizes, u64::saturating_add);
    let memory = figure(&memory, Unit::Bytes, state.settings.units);
    (!gpus.is_empty()).then(|| format!("GPU {}, {memory}", ranges(&gpus)).into())
}

/// Signals each recipient, and returns a notice of the outcome. Sending reads `/proc`, to check
/// that each PID still belongs to the same process.
pub fn send(recipients: &[Recipient], chosen: Signal) -> Notice {
    let number = match chosen {
        Signal::Term => Os::TERM,
        Signal::Kill => Os::KILL,
        Signal::Int => Os::INT,
        Signal::Hup => Os::HUP,
        Signal::Quit => Os::QUIT,
        Signal::Stop => Os::STOP,
        Signal::Cont => Os::CONT,
        Signal::Usr1 => Os::USR1,
        Signal::Usr2 => Os::USR2,
    };
    let (mut sent, mut failures) = (Vec::new(), Vec::new());
    for recipient in recipients {
        match signal::send(recipient.pid, recipient.start_ticks, number) {
            Ok(()) => sent.push(recipient.pid),
            Err(cause) => failures.push((recipient, cause)),
        }
    }
    // A rank that has already ended is no failure, because its launcher may have just ended it.
    failures.retain(|(_, cause)| sent.is_empty() || *cause != NotSent::Ended);
    let success = match sent[..] {
        [] => None,
        [only] => Some(format!("Sent {chosen} to {only}.")),
        [first, ..] => Some(format!("Sent {chosen} to {first} and {} more.", sent.len() - 1)),
    };
    let Some((Recipient { pid, user, .. }, cause)) = failures.first() else {
        return Notice::news(success.unwrap_or_default());
    };
    let others = (failures.len() > 1).then(|| format!(" and {} more", failures.len() - 1));
    let others = others.unwrap_or_default();
    let failure = format!("{chosen} was not sent to {pid} of {user}{others}: {cause}.");
    Notice::problem(join(success.into_iter().chain([failure]), " "))
}
