//! What `gputop why` must say of the loads of `tests/python/train.py`.

use serde_json::{Value, json};

/// The arguments with which Python starts a load under torchrun, on loopback.
pub fn torchrun(script: &str, load: &str, ranks: u32) -> Vec<String> {
    let launcher = "-m torch.distributed.run --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0";
    let words = format!("{launcher} --local-addr=127.0.0.1 --nproc-per-node={ranks}");
    words.split(' ').chain([script, load]).map(String::from).collect()
}

/// The text of the innermost line of `train.py` in a group's stack.
fn own_line(group: &Value) -> &str {
    let mut frames = group["frames"].as_array().unwrap().iter();
    let own = frames.find(|frame| frame["file"].as_str().unwrap().ends_with("train.py"));
    own.and_then(|frame| frame["source"].as_str()).unwrap_or_else(|| panic!("no line in {group}"))
}

pub fn check_hung_rank(job: &Value) {
    let [hung, others] = &job["stacks"].as_array().unwrap()[..] else { panic!("{job}") };
    assert_eq!([&hung["ranks"], &others["ranks"]], [&json!([1]), &json!([0, 2])], "{job}");
    assert_eq!(own_line(hung), "for step, batch in enumerate(loader):");
    assert_eq!(own_line(&hung["workers"][0]), r#"open("never_written").read()"#);
    assert!(["loss.backward()", "loss.item()"].contains(&own_line(others)), "{others}");
    assert!(others["lagging"].is_null(), "{others}");
}

pub fn check_slow_worker(job: &Value) {
    let (verdict, top) = (&job["verdict"], &job["waits"][0]);
    assert_eq!([&verdict["kind"], &verdict["cause"], &job["waits_of"]], ["starved", "cpu", "gaps"]);
    assert_eq!([&top["function"], &top["state"]], ["decode_image", "running"], "{job}");
    assert!(top["in_worker"] == true && top["percent"].as_f64() > Some(70.0), "{job}");
    assert!(verdict["advice"].as_str().unwrap().contains(" decode_image "), "{job}");
}

pub fn check_healthy(job: &Value) {
    let [all] = &job["stacks"].as_array().unwrap()[..] else { panic!("{job}") };
    assert!(all["ranks"] == json!([0, 1]) && all["lagging"].is_null(), "{job}");
    assert_eq!([&job["verdict"]["kind"], &job["waits"]], [&json!("compute_bound"), &json!([])]);
}
