//! Runs the user's command so that it behaves as if gputop were not in between.

use std::ffi::c_int;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::{io, thread};

use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, WaitStatus, getpgid, getpgrp, wait};
use signal_hook::consts::{
    SIGALRM, SIGHUP, SIGINT, SIGPROF, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU,
    SIGXFSZ,
};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::crash_handler;
use super::group_signals::GroupSignals;
use crate::platform::native;
use crate::platform::signal::{is_from_us, is_ignored, send_to_child};

/// Returns the signals that are passed on to the command. Any of them would otherwise end gputop,
/// and leave the command with nobody to wait for it.
fn relayed_signals() -> Vec<c_int> {
    let portable = [
        SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU,
        SIGXFSZ,
    ];
    portable.into_iter().chain(native::other_fatal_signals()).collect()
}

pub struct ChildCommand {
    got_interrupt: Arc<AtomicBool>,
    fatal_signal: Arc<OnceLock<c_int>>,
}

impl ChildCommand {
    /// Starts the command. When it ends, calls `ended` with its status as a shell would give it.
    pub fn start(command: Command, ended: impl FnOnce(c_int) + Send + 'static) -> io::Result<Self> {
        native::adopt_orphans();
        let job = Self { got_interrupt: Arc::default(), fatal_signal: Arc::default() };
        // Ignored signals get no handler, as only then does the command inherit them as ignored.
        // `nohup` counts on that.
        let relayed = relayed_signals();
        let signals = SignalsInfo::new(relayed.iter().filter(|&&signal| !is_ignored(signal)))?;
        if !is_ignored(SIGINT) {
            signal_hook::flag::register(SIGINT, Arc::clone(&job.got_interrupt))?;
        }
        let group_signals = GroupSignals::start(relayed);
        let child = Pid::from_child(&spawn(command)?);
        crash_handler::job_started();
        let (relaying, fatal_signal) = (signals.handle(), Arc::clone(&job.fatal_signal));
        thread::Builder::new()
            .name("signals".into())
            .spawn(move || relay(signals, child, group_signals))?;
        thread::Builder::new().name("wait".into()).spawn(move || {
            let outcome = reap_until(child);
            let signal = outcome.and_then(WaitStatus::terminating_signal);
            let status = outcome.and_then(WaitStatus::exit_status);
            let status = status.or(signal.map(|signal| 128 + signal)).unwrap_or(1);
            crash_handler::job_ended(status);
            signal.into_iter().for_each(|signal| _ = fatal_signal.set(signal));
            relaying.close();
            ended(status);
        })?;
        Ok(job)
    }

    /// Returns the signal that has ended the command, if one has.
    pub fn fatal_signal(&self) -> Option<c_int> {
        self.fatal_signal.get().copied()
    }

    /// Ends gputop by SIGINT if Ctrl-C ended the command. A shell leaves its loop at Ctrl-C only if
    /// its child dies of the signal, and not if the child exits with 130.
    pub fn end_likewise_if_interrupted(&self) {
        if self.got_interrupt.load(SeqCst) && self.fatal_signal() == Some(SIGINT) {
            drop(signal_hook::low_level::emulate_default_handler(SIGINT));
        }
    }
}

/// Makes a signal to stop end gputop with `status`. This is for when no command is left to pass the
/// signal to.
pub fn exit_when_told_to(status: c_int) {
    for signal in [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|&signal| !is_ignored(signal)) {
        let always = Arc::new(AtomicBool::new(true));
        drop(signal_hook::flag::register_conditional_shutdown(signal, status, always));
    }
}

/// Spawns the command. As in a shell, an executable file that has no `#!` is run as a shell script.
fn spawn(mut command: Command) -> io::Result<Child> {
    match command.spawn() {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
            let mut shell = Command::new("/bin/sh");
            shell
                .args(["-c", r#"exec "$0" "$@""#])
                .arg(command.get_program())
                .args(command.get_args());
            shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?)))).spawn()
        }
        outcome => outcome,
    }
}

fn relay(mut signals: SignalsInfo<WithRawSiginfo>, child: Pid, mut group_signals: GroupSignals) {
    for info in &mut signals {
        // Some signals from the kernel are not relayed: the terminal has sent Ctrl-C to the command
        // as well, and gputop's own limits and timers do not concern the command.
        let is_not_its = matches!(info.si_signo, SIGINT | SIGQUIT | SIGXCPU | SIGPROF | SIGVTALRM)
            && native::is_from_kernel(&info);
        let shared = group_signals.got(info.si_signo) && getpgid(Some(child)) == Ok(getpgrp());
        if !is_not_its && !shared && !is_from_us(&info) {
            send_to_child(child, info.si_signo);
        }
    }
}

fn reap_until(child: Pid) -> Option<WaitStatus> {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == child => return Some(status),
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return None,
        }
    }
}
