//! How `ssh` is started and ended.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

const OPTIONS: [&str; 7] = [
    "-T",
    // A prompt would tear the screen.
    "-oBatchMode=yes",
    "-oConnectTimeout=10",
    "-oServerAliveInterval=5",
    // What the user's config sets up for a login is not wanted here.
    "-oRemoteCommand=none",
    "-oClearAllForwardings=yes",
    // Sessions that shared a connection of ours would end with gputop.
    "-oControlMaster=no",
];
/// A jump host's ssh does not get the options. This has its prompts refused too.
const NO_PROMPTS: [(&str, &str); 2] = [("SSH_ASKPASS", "false"), ("SSH_ASKPASS_REQUIRE", "force")];

/// Runs `command` on the host, in a process group of its own.
pub fn start(host: &str, command: &str, input: Stdio) -> io::Result<Child> {
    let mut ssh = Command::new("ssh");
    ssh.args(OPTIONS).args(["--", host, command]).envs(NO_PROMPTS).process_group(0);
    ssh.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

/// Ends ssh, and any proxy that it started.
pub fn end(ssh: &Child) {
    let _ = kill_process_group(Pid::from_child(ssh), Signal::KILL);
}
