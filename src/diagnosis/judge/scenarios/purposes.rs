//! Tests that the advice fits what the job does.

use super::*;
use crate::snapshot::inference::Inference;

fn advice(command: &'static str, requests: Option<u64>, loads: [f64; 3]) -> String {
    let verdict = after(20, |gpu, _| {
        [gpu.busy_percent, gpu.memory_busy_percent, gpu.power_watts] = loads.map(Value);
        let process = &mut gpu.processes.items_mut()[0];
        process.command = Value(command.into());
        let serving = |count| Inference { requests_running: Value(count), ..Inference::default() };
        process.inference = requests.map(serving).map(Box::new);
    });
    verdict.advice.unwrap().to_string()
}

#[test]
fn a_memory_bound_job_is_told_only_what_it_does_not_do_yet() {
    let remedies = ["quantise", "more requests", "mixed precision", "fuse", "hash rate"];
    for (command, requests, expected) in [
        ("vllm serve Qwen/Qwen3-8B", None, &["quantise"][..]),
        ("vllm serve nvidia/Qwen3-8B-NVFP4", None, &[]),
        ("vllm serve /m --quantization awq", Some(32), &[]),
        ("llama-server -m model.gguf", Some(1), &["more requests"]),
        ("llama-server -m model-F16.gguf", None, &["quantise"]),
        ("python finetune.py", None, &["mixed precision", "fuse"]),
        ("python train_vllm.py --bf16", None, &["fuse"]),
        ("ethminer -U", None, &["hash rate"]),
        ("./a.out -o stratum+tcp://pool", None, &["hash rate"]),
        ("python serve_trained_model.py", None, &[]),
        ("python constraint_examiner.py", None, &[]),
    ] {
        let advice = advice(command, requests, [95.0, 85.0, 500.0]);
        let found = Vec::from_iter(remedies.into_iter().filter(|it| advice.contains(it)));
        assert_eq!(found, expected, "{command}: {advice}");
    }
}

#[test]
fn a_miner_that_needs_no_memory_is_not_told_that_it_hangs() {
    assert!(!advice("lolMiner --algo KASPA", None, [100.0, 0.0, 350.0]).contains("stack"));
}

#[test]
fn a_job_whose_memory_surges_is_not_well_used_before_there_is_a_forecast() {
    let advice = |gib_per_second: u64| {
        let verdict = after(18, |gpu, t| {
            gpu.memory_busy_percent = Value(40.0);
            gpu.memory.set_pool(Ok(80 * GIB), Value((20 + gib_per_second * t as u64) * GIB));
        });
        verdict.advice.unwrap()
    };
    assert!(advice(3).starts_with("its memory grows fast") && advice(0).contains("well used"));
}

#[test]
fn a_larger_batch_is_advised_for_small_kernels_and_not_for_gaps_between_short_steps() {
    let of_trainer = |loads| advice("python train.py", None, loads);
    assert!(of_trainer([16.0, 0.0, 123.0]).contains("a larger batch"));
    assert!(of_trainer([69.0, 18.0, 206.0]).contains("a larger batch"));
    assert!(of_trainer([40.0, 19.0, 310.0]).contains("the data loader"));
    assert!(of_trainer([40.0, 8.0, 150.0]).contains("the data loader"));
    assert!(advice("ollama runner", None, [40.0, 19.0, 310.0]).contains("requests"));
}
