//! Real PyTorch, on the CPU and over gloo. Each job belongs to an ordinary user, and is read by
//! that user and by root.

use serde_json::{Value, json};

use super::loads::{check_healthy, check_hung_rank, check_slow_worker, torchrun};
use super::trainer::Trainer;
use crate::drm::kit::NOBODY;
use crate::support::{Run, reason, side_by_side};

fn start(load: &str, ranks: u32) -> Trainer {
    let mut trainer = Trainer::new(ranks);
    trainer.start(&torchrun("train.py", load, ranks), ranks, Some(NOBODY));
    trainer
}

fn as_owner_and_root(trainer: &Trainer) -> [Value; 2] {
    side_by_side([Some(NOBODY), None], |uid| trainer.why(uid))
}

#[test]
#[ignore = "needs root, and a python3 with PyTorch that every user can run"]
fn a_hung_rank_is_followed_into_its_worker_and_a_stranger_gets_its_threads() {
    let trainer = start("hung_rank", 3);
    let stranger = || trainer.why(Some(NOBODY - 1));
    let text = || trainer.gputop(None).arg("why").text();
    let (jobs, of_stranger, text) = std::thread::scope(|scope| {
        let (stranger, text) = (scope.spawn(stranger), scope.spawn(text));
        (as_owner_and_root(&trainer), stranger.join().unwrap(), text.join().unwrap())
    });
    for job in jobs {
        check_hung_rank(&job);
        assert_eq!(
            [&job["verdict"]["kind"], &job["stacks"][0]["lagging"]],
            [&json!("stalled"), &json!(true)]
        );
        let advice = job["verdict"]["advice"].as_str().unwrap();
        assert!(advice.contains("keeps worker") && advice.contains("__getitem__"), "{advice}");
    }
    assert!(text.contains("rank 1 holds the job back: waiting for the loader\n"), "{text}");

    assert_eq!(reason(&of_stranger, "stacks"), "permission");
    let threads = of_stranger["threads"].as_array().unwrap();
    assert!(threads[0]["role"] == "main" && threads[0]["state"] == "sleeping", "{of_stranger}");
    assert!(threads.iter().any(|it| it["name"] == "pt_data_worker"), "{of_stranger}");
}

#[test]
#[ignore = "needs root, and a python3 with PyTorch that every user can run"]
fn a_slow_worker_is_where_the_time_goes() {
    as_owner_and_root(&start("slow_worker", 1)).iter().for_each(check_slow_worker);
}

#[test]
#[ignore = "needs root, and a python3 with PyTorch that every user can run"]
fn a_healthy_run_has_one_group_and_no_waits() {
    as_owner_and_root(&start("healthy", 2)).iter().for_each(check_healthy);
}
