//! The step that runs gputop on each node of a job. `docs/reference.md` explains its flags.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::LazyLock;
use std::{env, io};

use super::output::{ABSENT, ENDED, NODE};
use crate::platform::slurm::{self, Allocation};
use crate::remote::invocation::HOME_PATH;
use crate::snapshot::Text;
use crate::snapshot::text::join;

/// The first release in which `--overlap` shares a job's memory and GPUs, and not only its CPUs.
pub const OLDEST_VERSION: (u32, u32) = (22, 5);
/// The first release with `--external-launcher`.
const HAS_LAUNCHER_STEPS: (u32, u32) = (23, 11);

const FLAGS: [&str; 15] = [
    "--job-name=gputop",
    "--overlap",
    "--mem=0",
    "--ntasks-per-node=1",
    "--mpi=none",
    "--resv-ports=0",
    // The step fails, and does not keep asking the controller, if it cannot start.
    "--immediate=10",
    // Whatever the site's defaults, the end of one task or node leaves the others running.
    "--kill-on-bad-exit=0",
    "--wait=0",
    "--no-kill",
    "--label",
    "--input=all",
    "--export=ALL",
    // The nodes may lack the folder that gputop was started in.
    "--chdir=/",
    "--quiet",
];

/// Returns srun's year and month of release, if it tells them.
pub fn version() -> Option<(u32, u32)> {
    static VERSION: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
        let output = slurm::command("srun").arg("--version").stdin(Stdio::null()).output().ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut numbers = text.split_whitespace().nth(1)?.split('.').map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    });
    *VERSION
}

/// Starts srun, in a process group of its own so that Ctrl-C does not reach it. `words` are
/// gputop's flags. The step ends when srun's stdin is closed, and so however this process ends.
pub fn start(job: &Allocation, nodes: &[Text], words: &str, has_gpus: bool) -> io::Result<Child> {
    let mut srun = slurm::command("srun");
    srun.args(FLAGS).args(for_all_gpus(has_gpus)).arg(format!("--jobid={}", job.number));
    srun.args([format!("--nodes={}", nodes.len()), format!("--ntasks={}", nodes.len())]);
    srun.arg(format!("--nodelist={}", join(nodes, ",")));
    srun.args(["/bin/sh", "-c", &script(words)]).arg(env::current_exe()?).process_group(0);
    srun.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

/// The flag with which a task sees all the job's GPUs on its node. Without one, a step repeats the
/// job's request, so one task of a job with `--gpus-per-task=1` gets one GPU.
fn for_all_gpus(has_gpus: bool) -> Option<&'static str> {
    match version() >= Some(HAS_LAUNCHER_STEPS) {
        true => Some("--external-launcher"),
        false => has_gpus.then_some("--gpus-per-socket=1"),
    }
}

/// Whether one of srun's errors says that Slurm has given the job no GPUs, as where it does not
/// manage them. squeue does not tell that beforehand.
pub fn denies_gpus(error: &str) -> bool {
    error.contains("Invalid generic resource")
}

/// The script of each task, whose `$0` is the path of this binary.
///
/// The task lives as long as its stdin, whatever becomes of gputop, so the step's end means the
/// job's. Its status is 0, as the job's derived exit code is the highest of its steps'. It ignores
/// the signals that `sbatch --signal` may send to all steps.
fn script(words: &str) -> String {
    format!(
        r#"trap '' HUP INT QUIT USR1 USR2 ALRM XCPU; trap 'exit 0' TERM
        echo "{NODE} $SLURMD_NODENAME"
        gputop=$0; [ -x "$gputop" ] || gputop=$(PATH="{HOME_PATH}"; command -v gputop)
        if [ -z "$gputop" ]; then echo {ABSENT}; else "$gputop" {words}; echo {ENDED}; fi 2>&1 &
        cat > /dev/null; kill -TERM -$$ 2> /dev/null; exit 0"#
    )
}
