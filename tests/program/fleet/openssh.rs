//! `--ssh` through the real ssh, to a real sshd on loopback with keys and settings of its own.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use super::free_address;
use super::ssh::trouble;
use crate::support::pty::Pty;
use crate::support::{Background, Run, gputop, parse};

/// Makes a key for each user. The key sets the PATH: `rich` has gputop on it, and `bare` has not.
fn make_keys(folder: &Path) {
    let mut authorized = String::new();
    for name in ["host", "rich", "bare", "stranger"] {
        let mut keygen = Command::new("ssh-keygen");
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-f", name]).current_dir(folder).text();
    }
    for name in ["rich", "bare"] {
        let home = folder.join(format!("{name}.home"));
        fs::create_dir(&home).unwrap();
        symlink("/bin/sh", home.join("sh")).unwrap();
        let key = fs::read_to_string(folder.join(format!("{name}.pub"))).unwrap();
        authorized +=
            &format!("environment=\"PATH={0}\",environment=\"HOME={0}\" {key}", home.display());
    }
    symlink(gputop().get_program(), folder.join("rich.home/gputop")).unwrap();
    fs::write(folder.join("authorized"), authorized).unwrap();
}

#[test]
#[ignore = "needs root, ssh and sshd"]
fn keys_config_and_jump_hosts_work_and_each_failure_is_named() {
    let temporary = tempfile::tempdir().unwrap();
    let (folder, here) = (temporary.path(), temporary.path().display());
    make_keys(folder);
    let address = free_address();
    let settings = format!(
        "ListenAddress {address}\nHostKey {here}/host\nAuthorizedKeysFile {here}/authorized\n\
         PidFile none\nStrictModes no\nUsePAM no\nPermitUserEnvironment yes\nPermitUserRC no\n\
         PasswordAuthentication no\nKbdInteractiveAuthentication no\nBanner {here}/banner\n"
    );
    fs::write(folder.join("sshd_config"), settings).unwrap();
    fs::write(folder.join("banner"), "Authorised users only\n").unwrap();
    let sshd = Background::start(
        Command::new("/usr/sbin/sshd").args(["-De", "-f"]).arg(folder.join("sshd_config")),
    );
    sshd.line_with("Server listening");

    let host_key = fs::read_to_string(folder.join("host.pub")).unwrap();
    fs::write(folder.join("known"), format!("ours {host_key}")).unwrap();
    let config = format!(
        "Host direct\n IdentityFile {here}/rich\n RequestTTY force\n RemoteCommand tmux attach\n\
         Host behind node*\n IdentityFile {here}/rich\n ProxyJump bare\n\
         Host bare\n IdentityFile {here}/bare\n\
         Host locked\n IdentityFile {here}/stranger\n\
         Host beyond-locked\n ProxyJump locked\n\
         Host unknown\n HostKeyAlias theirs\n\
         Host beyond-unknown\n ProxyJump unknown\n\
         Host down\n ProxyCommand false\n\
         Host *\n HostName {}\n Port {}\n HostKeyAlias ours\n IdentitiesOnly yes\n\
          UserKnownHostsFile {here}/known\n GlobalKnownHostsFile none\n",
        address.ip(),
        address.port()
    );
    fs::write(folder.join("config"), config).unwrap();
    // ssh takes another config only as an argument.
    fs::write(folder.join("ssh"), format!("#!/bin/sh\nexec /usr/bin/ssh -F {here}/config \"$@\""))
        .unwrap();
    fs::set_permissions(folder.join("ssh"), fs::Permissions::from_mode(0o700)).unwrap();

    let expected = [
        ("direct", ""),
        ("behind", ""),
        ("bare", "gputop is not installed there"),
        ("locked", "Permission denied (publickey)"),
        ("beyond-locked", "Permission denied (publickey)"),
        ("unknown", "Host key verification failed"),
        ("down", "the connection ended before the login"),
    ];
    let watch = |hosts: &str| {
        let mut command = gputop();
        command.env("PATH", format!("{here}:/usr/bin:/bin"));
        // At a short interval, thirty demos leave the logins no CPU time, and ssh gives up.
        command.args(["--demo", "--timeout=60", "--count=2", "--interval=3s", "--ssh", hosts]);
        command
    };
    let lines = watch(&expected.map(|(host, _)| host).join(",")).arg("--json").text();
    let snapshots: Vec<_> = lines.lines().map(parse).collect();
    for (host, cause) in expected {
        let own: Vec<_> = snapshots.iter().filter(|s| s["host"]["name"] == host).collect();
        assert_eq!(own.len(), 2);
        let found = (own[0]["gpus"].as_array().unwrap().len(), trouble(own[0]));
        let gpus = if cause.is_empty() { 10 } else { 0 };
        assert!(found.0 == gpus && found.1.contains(cause), "{host}: {found:?}\n{}", sshd.stderr());
    }

    // Each host takes two logins, and sshd drops some once ten are waiting.
    let lines = watch("node[01-30]").arg("--json").text();
    let troubles: Vec<_> = lines.lines().map(|line| trouble(&parse(line)).to_owned()).collect();
    assert_eq!(troubles, [""; 60]);

    // On a terminal, a jump host's ssh would ask whether to trust the key.
    let mut terminal = Pty::start(&mut watch("beyond-unknown"), 200, 30);
    terminal.shows("beyond-unknown: Host key verification failed");
    assert!(!terminal.screen().contents().contains("fingerprint"));
}
