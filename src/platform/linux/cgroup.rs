//! The container, pod, job or service that a process belongs to.

use crate::snapshot::{Text, Workload, WorkloadKind};

type Recognise = fn(&str) -> Option<String>;

/// The kinds of workload, the outermost first: a job may run a container, and everything runs under
/// systemd.
const KINDS: [(WorkloadKind, Recognise); 5] = [
    (WorkloadKind::Slurm, slurm_job),
    (WorkloadKind::Kubernetes, pod),
    (WorkloadKind::Docker, |path| container(path, "docker")),
    (WorkloadKind::Podman, |path| container(path, "libpod")),
    (WorkloadKind::Systemd, service),
];

/// Finds the workload in the text of `/proc/PID/cgroup`, under either cgroup version.
pub fn workload(cgroups: &str) -> Option<Workload> {
    KINDS.iter().find_map(|&(kind, recognise)| {
        let id = cgroups.lines().find_map(|line| recognise(line.splitn(3, ':').nth(2)?))?;
        Some(Workload::new(kind, Text::new(&id)))
    })
}

/// Finds a Slurm job's id in a cgroup path.
///
/// Seen from another cgroup namespace, a path lacks the folders that it shares with gputop's own,
/// such as `slurm` and `kubepods`. So jobs and pods are also recognised by the shape of the path.
fn slurm_job(path: &str) -> Option<String> {
    let parts: Vec<&str> = path.split('/').collect();
    parts.iter().enumerate().find_map(|(place, part)| {
        let numbered = part.strip_prefix("job_").filter(|id| id.parse::<u64>().is_ok());
        let id = numbered.or(is_sluid(part).then_some(part))?;
        let has_step = parts.get(place + 1).is_some_and(|next| next.starts_with("step_"));
        (has_step || path.contains("slurm")).then(|| id.into())
    })
}

/// Whether `name` is a job id in the form of Slurm 26.05 and later: an `s` and 13 digits of base
/// 32.
fn is_sluid(name: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit() || c.is_ascii_uppercase();
    name.strip_prefix('s').is_some_and(|rest| rest.len() == 13 && rest.chars().all(is_digit))
}

/// Finds a pod's UID in a cgroup path. systemd's cgroup driver writes the UID with underscores.
fn pod(path: &str) -> Option<String> {
    path.split(['/', ':']).find_map(|part| {
        let of_slice = || Some(part.strip_suffix(".slice")?.rsplit_once("-pod")?.1);
        let uid = part.strip_prefix("pod").or_else(of_slice)?.replace('_', "-");
        let digits = uid.replace('-', "");
        let is_hex = !digits.is_empty() && digits.chars().all(|c| c.is_ascii_hexdigit());
        (is_hex && (digits.len() == 32 || path.contains("kubepods"))).then_some(uid)
    })
}

fn container(path: &str, runtime: &str) -> Option<String> {
    let mut parts = path.split('/').skip_while(|part| !part.starts_with(runtime));
    parts.find_map(|part| {
        let id = part.trim_end_matches(".scope").rsplit('-').next()?;
        (id.len() >= 12 && id.chars().all(|c| c.is_ascii_hexdigit())).then(|| id.into())
    })
}

fn service(path: &str) -> Option<String> {
    let unit =
        path.rsplit('/').find(|part| part.ends_with(".service") || part.ends_with(".scope"))?;
    (unit.ends_with(".service") && !unit.starts_with("user@")).then(|| unit.replace("\\x2d", "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtime_is_recognised_under_both_cgroup_versions() {
        let id = "3f9a1c0b77de".repeat(5);
        let uid = "7d4c1e02-5b1a-4c7e-9f10-2a6b8c3d4e5f";
        for (cgroups, expected) in [
            ("0::/system.slice/slurmstepd.scope/job_8812/step_0/user/task_0".into(), "slurm 8812"),
            ("5:cpu:/\n4:devices:/slurm/uid_1000/job_77/step_batch".into(), "slurm 77"),
            (
                format!(
                    "0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod12ab_34cd.slice/docker-{id}.scope"
                ),
                "pod 12ab-34c",
            ),
            (format!("3:memory:/kubepods/besteffort/pod12ab-34cd/{id}"), "pod 12ab-34c"),
            (format!("0::/system.slice/docker-{id}.scope"), "docker 3f9a1c0b77de"),
            (format!("3:memory:/docker/{id}"), "docker 3f9a1c0b77de"),
            (
                format!("0::/user.slice/user@1000.service/user.slice/libpod-{id}.scope/container"),
                "podman 3f9a1c0b77de",
            ),
            ("0::/system.slice/docker.service".into(), "docker.service"),
            ("0::/user.slice/user@1000.service/app.slice/ollama.service".into(), "ollama.service"),
            ("0::/user.slice/user@1000.service/app.slice/app-firefox-1.scope".into(), ""),
            ("0::/".into(), ""),
            (
                "0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0".into(),
                "slurm s5K1KKYAYG5D00",
            ),
            ("0::/../../../../job_91/step_batch/user/task_0".into(), "slurm 91"),
            ("0::/../../../../sEKNKTV3WPV500/step_0/user/task_0".into(), "slurm sEKNKTV3WPV500"),
            ("0::/system.slice/slurmstepd.scope/system".into(), ""),
            ("0::/batch/job_12/worker".into(), ""),
            (format!("0::/../../pod{uid}/{id}"), "pod 7d4c1e02"),
            (format!("0::/../../../burstable/pod{uid}/{id}"), "pod 7d4c1e02"),
            (
                format!(
                    "0::/system.slice/containerd.service/kubepods-pod{uid}.slice:cri-containerd:{id}"
                ),
                "pod 7d4c1e02",
            ),
            ("0::/system.slice/podman.service".into(), "podman.service"),
        ] {
            assert_eq!(
                workload(&cgroups).map(|found| found.to_string()).unwrap_or_default(),
                expected
            );
        }
    }

    #[test]
    fn fuzz() {
        let seeds = [
            "0::/kubepods.slice/kubepods-burstable-pod01234567_89ab_cdef_0123_456789abcdef.slice/cri-1.scope",
            "4:cpu:/slurm/uid_1/job_88/step_0\n0::/system.slice/docker-0123456789abcdef.scope/a.service",
        ];
        crate::testing::fuzz_text(&seeds, |text| drop(workload(text)));
    }
}
