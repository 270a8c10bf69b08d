//! Tests of workers that have replaced their command line with a title, Ray's among them.

use super::*;

const TRACKER: &str = "python -c from multiprocessing.resource_tracker import main;main(5)";
const RAYLET: &str = "/env/ray/core/src/ray/raylet/raylet --node_manager_port=0";

#[test]
fn a_title_is_a_workers_if_it_says_so_or_its_parent_has_forked_or_spawned() {
    let (together, apart) = (vec![(10, vec![100, 101])], vec![(100, vec![100]), (101, vec![101])]);
    for (title, helper, stack_address, expected) in [
        ("sgl_diffusion::scheduler", "sleep", None, &together),
        ("trainer: Rank 0", "sleep", None, &together),
        ("ann: run", TRACKER, None, &together),
        ("ann: run", "sleep", Some(7), &together),
        ("ann: run", "sleep", None, &apart),
    ] {
        let processes =
            [(10, 2, "python a.py"), (11, 10, helper), (100, 10, title), (101, 10, title)];
        let snapshot = machine(&processes, |process| process.lineage.stack_address = stack_address);
        assert_eq!(&jobs(&snapshot), expected, "{title} {helper}");
    }
}

#[test]
fn the_siblings_of_a_titled_process_are_read_under_a_script_that_goes_by_its_own_name() {
    let processes = [(10, 2, "/env/bin/python /env/bin/serve"), (100, 10, "ann: gpu0")];
    let tree = machine(&processes, |process| process.name = Value("serve".into())).tree;
    let [shell, script, worker] = [2, 10, 100].map(|pid| tree.get(pid).unwrap());
    assert!(worker.needs_siblings_under(script) && !worker.needs_siblings_under(shell));
}

#[test]
fn workers_with_titles_in_one_process_group_are_one_job_without_their_script() {
    let processes = [(10, 2, "bash run.sh"), (100, 10, "app::rank0"), (101, 10, "app::rank1")];
    assert_eq!(jobs(&machine(&processes, in_groups(&[]))), [(100, vec![100, 101])]);
}

#[test]
fn a_scripts_runs_stay_apart_though_their_titles_have_a_workers_word() {
    for (parent, titles) in [
        ("bash sweep.sh", ["ann: lora-rank8", "ann: lora-rank16"]),
        ("python sweep.py", ["ann: reranker", "bob: reranker"]),
    ] {
        let processes = [(10, 2, parent), (100, 10, titles[0]), (101, 10, titles[1])];
        assert_eq!(machine(&processes, in_groups(&[])).jobs.len(), 2, "{parent}");
    }
}

#[test]
fn a_parent_with_a_title_launches_what_it_has_spawned_and_the_forks_that_are_named_after_it() {
    for (helper, worker, stack_address, launcher) in [
        (TRACKER, SPAWNED, None, 10),
        (TRACKER, "bob: gpu0", None, 10),
        ("sleep", "ann: run-gpu0", Some(7), 10),
        ("sleep", "ann: run", Some(7), 10),
        ("sleep", "db: query", Some(7), 100),
        ("sleep", "ann: run-gpu0", None, 100),
    ] {
        let processes = [(10, 2, "ann: run"), (11, 10, helper), (100, 10, worker)];
        let snapshot = machine(&processes, |process| process.lineage.stack_address = stack_address);
        assert_eq!(jobs(&snapshot), [(launcher, vec![100])], "{worker}");
    }
}

/// Builds a raylet with three workers, from PID 100 on, each of which leads a process group. `runs`
/// has each worker's Ray run.
fn ray(above: &'static str, titles: [&'static str; 3], runs: [Option<u32>; 3]) -> Snapshot {
    let workers = (100..).zip(titles).map(|(pid, title)| (pid, 11, title));
    let processes: Vec<_> = [(10, 2, above), (11, 10, RAYLET)].into_iter().chain(workers).collect();
    machine(&processes, |process| {
        in_groups(&[100, 101, 102].map(|pid| (pid, 1, pid)))(process);
        in_workload(WorkloadKind::Docker)(process);
        if let Some(&ray_run) = process.pid.checked_sub(100).and_then(|it| runs.get(it as usize)) {
            set_environment(process, Environment { ray_run, ..Default::default() });
        }
    })
}

#[test]
fn each_run_on_a_shared_ray_cluster_is_a_job_that_leaves_the_raylet_out() {
    let cluster = "python /env/bin/ray start --head --block";
    let mixed = ["ray::Worker.step", "ray::Critic", "ray::Worker.step"];
    let by_run = ray(cluster, mixed, [Some(1), Some(1), Some(2)]);
    assert_eq!(jobs(&by_run), [(100, vec![100, 101]), (102, vec![102])]);
    assert!(by_run.jobs[0].is_sweep);
    let by_class = ray(cluster, ["ray::Worker.step", "ray::Critic", "ray::Worker"], [None; 3]);
    assert_eq!(jobs(&by_class), [(100, vec![100, 102]), (101, vec![101])]);
    assert!(!by_class.jobs[0].is_sweep);
}

#[test]
fn a_script_that_starts_ray_for_itself_launches_its_own_run_and_no_other() {
    let snapshot = ray("python tune.py", ["ray::Trial.train"; 3], [Some(1), None, Some(2)]);
    assert_eq!(jobs(&snapshot), [(10, vec![100, 101]), (102, vec![102])]);
    assert!(snapshot.jobs[0].is_sweep);
}
