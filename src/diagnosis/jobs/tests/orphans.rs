//! Tests of workers that have lost their launcher, the processes that adopt them, and the ids of
//! their jobs.

use super::*;

/// Returns the processes that are reached by a signal to the job that has `pid`.
fn signalled(snapshot: &Snapshot, pid: u32) -> Vec<u32> {
    let job = snapshot.jobs.iter().find(|job| job.pids.contains(&pid)).unwrap();
    snapshot.family_to_signal(job).iter().map(|(_, process)| process.pid).collect()
}

fn at_one_address(process: &mut Process) {
    let (rank, rendezvous) = (Some(process.pid % 2), Some("localhost:29500".into()));
    if process.pid >= 100 {
        set_environment(
            process,
            Environment { rank, rendezvous, is_launched: true, ..Default::default() },
        );
    }
}

#[test]
fn a_process_that_adopted_a_worker_is_not_its_launcher() {
    for (adopter, session, group) in [
        ("python3 /usr/bin/supervisord", 50, 50),
        ("python3 /usr/bin/supervisord", 1, 50),
        ("python3 entrypoint.py", 1, 1),
        ("python3 entrypoint.py", 100, 100),
        ("python /env/bin/vllm serve model", 50, 50),
        ("python /env/bin/torchrun t.py", 1, 50),
    ] {
        let processes = [(1, 0, adopter), (3, 1, "sshd"), (100, 1, SPAWNED)];
        let snapshot = machine(&processes, in_groups(&[(100, session, group)]));
        assert_eq!(signalled(&snapshot, 100), [100], "{adopter} {session} {group}");
    }
}

#[test]
fn nor_is_one_that_has_asked_for_orphans_or_a_launcher_above_it() {
    let processes = [(10, 2, "mpirun agent"), (11, 10, "python agent.py"), (100, 11, SPAWNED)];
    assert_eq!(signalled(&machine(&processes, in_groups(&[(100, 50, 50)])), 100), [100]);
    let snapshot = machine(&processes[1..], in_groups(&[(100, 1, 50)]));
    assert_eq!(signalled(&snapshot, 100), [100]);
}

#[test]
fn a_server_that_is_its_containers_first_process_keeps_its_workers_and_no_stranger() {
    let processes = [
        (1, 0, "python /env/bin/vllm serve model"),
        (100, 1, "VLLM::EngineCore"),
        (101, 1, "python other.py"),
        (102, 1, SPAWNED),
    ];
    let snapshot = machine(&processes, in_groups(&[(101, 101, 101), (102, 50, 50)]));
    assert_eq!(jobs(&snapshot), [(1, vec![100]), (101, vec![101]), (102, vec![102])]);
    assert_eq!(leftovers(&snapshot), [102]);
    assert!(!signalled(&snapshot, 100).contains(&102));
}

#[test]
fn ranks_with_their_own_sessions_belong_to_a_first_process_only_if_it_starts_such_ranks() {
    for (first, expected) in [
        ("python /env/bin/vllm serve model", vec![100]),
        ("python /env/bin/torchrun t.py", vec![1, 2, 100]),
        ("python -m torch.distributed.run t.py", vec![1, 2, 100]),
    ] {
        let snapshot = machine(&[(1, 0, first), (100, 1, "python t.py")], |process| {
            in_groups(&[(100, 100, 100)])(process);
            at_one_address(process);
        });
        assert_eq!(signalled(&snapshot, 100), expected, "{first}");
        assert_eq!(snapshot.jobs[0].leftover, expected == [100]);
    }
}

#[test]
fn a_signal_spares_a_parent_that_has_another_job_below_it() {
    let processes = [
        (10, 2, "python agent.py"),
        (100, 10, SPAWNED),
        (11, 100, "loader"),
        (101, 10, "python other.py"),
    ];
    assert_eq!(signalled(&machine(&processes, in_groups(&[])), 100), [100, 11]);
}

#[test]
fn orphans_that_are_alike_are_one_job_and_leftovers_if_they_are_forks_or_have_titles() {
    for (commands, is_fork, expected) in [
        (["python t.py"; 2], true, vec![100, 101]),
        (["python t.py"; 2], false, vec![]),
        (["ann: gpu0", "ann: gpu1"], false, vec![100, 101]),
    ] {
        let snapshot = machine(&[(100, 1, commands[0]), (101, 1, commands[1])], |process| {
            in_groups(&[(100, 50, 60), (101, 50, 60)])(process);
            process.lineage.stack_address = Some(if is_fork { 7 } else { process.pid.into() });
        });
        assert_eq!((snapshot.jobs.len(), leftovers(&snapshot)), (1, expected), "{commands:?}");
    }
}

#[test]
fn ranks_that_a_script_has_left_running_under_nohup_are_no_leftovers() {
    let rank = "python t.py --local_rank=0";
    let snapshot = machine(&[(100, 1, rank)], |process| {
        in_groups(&[(100, 50, 60)])(process);
        process.lineage.ignores_hangup = true;
    });
    assert!(!snapshot.jobs[0].leftover);
}

#[test]
fn workers_under_a_first_process_that_may_have_started_them_are_one_job_and_no_leftovers() {
    for first in ["python train.py", "ann: train"] {
        let processes = [(1, 0, first), (100, 1, SPAWNED), (101, 1, SPAWNED)];
        let snapshot = machine(&processes, in_groups(&[]));
        assert_eq!((signalled(&snapshot, 100), leftovers(&snapshot)), (vec![100, 101], vec![]));
        assert!(!snapshot.jobs[0].is_sweep);
    }
}

#[test]
fn the_orphans_of_one_run_are_one_job_of_leftovers() {
    for commands in [
        [SPAWNED, SPAWNED],
        ["sglang::scheduler_TP0", "sglang::scheduler_TP1"],
        ["trainer: rank 0", "trainer: rank 1"],
        ["python t.py --local_rank=0", "python t.py --local_rank=1"],
    ] {
        let processes = [100, 101, 102, 103].map(|pid| (pid, 1, commands[pid as usize % 2]));
        let groups = [(100, 50, 60), (101, 50, 60), (102, 50, 70), (103, 80, 80)];
        let snapshot = machine(&processes, in_groups(&groups));
        assert_eq!(jobs(&snapshot), [(100, vec![100, 101]), (102, vec![102]), (103, vec![103])]);
        assert_eq!(leftovers(&snapshot), [100, 101, 102, 103], "{commands:?}");
    }
}

#[test]
fn runs_that_outlive_their_shell_or_their_sweep_are_separate_and_no_leftovers() {
    let same = [(100, 1, "python t.py"), (101, 1, "python t.py")];
    let seeds = [(100, 1, "python t.py --seed 0"), (101, 1, "python t.py --seed 1")];
    for (processes, groups) in [(same, [100, 101]), (seeds, [60, 60])] {
        let snapshot =
            machine(&processes, in_groups(&[(100, 50, groups[0]), (101, 50, groups[1])]));
        assert_eq!((snapshot.jobs.len(), leftovers(&snapshot)), (2, vec![]));
    }
}

#[test]
fn the_ranks_of_slurm_and_of_a_containers_script_are_no_leftovers() {
    for (parent, group) in [((10, 1, "slurmstepd: [7.0]"), 100), ((1, 0, "bash start.sh"), 1)] {
        let processes = [parent, (100, parent.0, "python t.py"), (101, parent.0, "python t.py")];
        let snapshot = machine(&processes, |process| {
            in_groups(&[(100, 1, group), (101, 1, group)])(process);
            at_one_address(process);
        });
        assert_eq!((jobs(&snapshot), leftovers(&snapshot)), (vec![(100, vec![100, 101])], vec![]));
    }
}

#[test]
fn leftovers_stay_apart_from_the_next_run_in_their_slurm_job() {
    let processes = [(100, 1, SPAWNED), (10, 2, "torchrun t.py"), (101, 10, "python t.py")];
    let snapshot = machine(&processes, |process| {
        in_groups(&[(100, 50, 50)])(process);
        in_workload(WorkloadKind::Slurm)(process);
    });
    assert_eq!(jobs(&snapshot), [(10, vec![101]), (100, vec![100])]);
}

#[test]
fn a_run_keeps_its_id_to_its_end_and_the_next_at_its_address_gets_another() {
    let mut ids = JobIds::default();
    let mut sample = |processes: &[(u32, u32, &'static str)]| {
        let snapshot = next_sample(&mut ids, processes, |process| {
            in_groups(&[100, 101, 102].map(|pid| (pid, pid, pid)))(process);
            at_one_address(process);
        });
        Vec::from_iter(snapshot.jobs.iter().map(|job| (job.id.to_string(), job.leftover)))
    };
    let (rank, first) = ("python t.py", || "process-10-10".to_string());
    assert_eq!(
        sample(&[(10, 2, "torchrun t.py"), (100, 10, rank), (101, 10, rank)]),
        [(first(), false)]
    );
    assert_eq!(sample(&[(100, 1, rank), (101, 1, rank)]), [(first(), true)]);
    assert_eq!(sample(&[]), []);
    assert_eq!(
        sample(&[(101, 1, rank), (20, 2, "torchrun t.py"), (102, 20, rank)]),
        [("process-20-20".into(), false), (first(), true)]
    );
}
