//! A server that misbehaves costs only its own values.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::mock::{Mock, reply, vllm_page};
use super::{asked, inference, no_rate, process};
use crate::support::host::Host;
use crate::support::{Run, eventually};

type Answer = fn(&mut TcpStream, &str, f64);

fn endless(stream: &mut TcpStream, _: &str, _: f64) {
    _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
    while stream.write_all(&[b'#'; 1 << 16]).is_ok() {}
}

fn dripping(stream: &mut TcpStream, _: &str, _: f64) {
    _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
    while stream.write_all(b"#").is_ok() {
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn each_fault_has_its_reason_and_fix_and_the_sound_server_keeps_its_rate() {
    let cases: [(&str, Answer, &str); 12] = [
        ("vllm serve", dripping, "did not answer within"),
        ("vllm serve", endless, "over 4 MiB"),
        (
            "vllm serve",
            |stream, _, _| _ = stream.write_all(b"\x15\x03\x03\0\x02\x02\x32"),
            "plain HTTP",
        ),
        (
            "vllm serve",
            |stream, _, _| reply(stream, 200, "<html>\0\x1b[2J"),
            "not what this server gives",
        ),
        (
            "vllm serve",
            |stream, _, _| reply(stream, 200, "# TYPE python_info gauge"),
            "--disable-log-stats",
        ),
        ("vllm serve", |stream, _, _| reply(stream, 200, &vllm_page(f64::INFINITY)), "impossible"),
        ("vllm serve", |stream, _, _| reply(stream, 200, &vllm_page(-5.0)), "impossible"),
        ("sglang serve", |stream, _, _| reply(stream, 404, ""), "with --enable-metrics"),
        ("llama-server", |stream, _, _| reply(stream, 501, ""), "with --metrics"),
        ("llama-server", |stream, _, _| reply(stream, 401, ""), "without --api-key"),
        ("llama-server", |stream, _, _| reply(stream, 503, ""), "loading"),
        (
            "ollama serve",
            |stream, _, _| reply(stream, 200, r#"{"models":[{"size":-1}]}"#),
            "not what",
        ),
    ];
    let mut host = Host::new();
    let mut start = |line: &str, answer: Answer| {
        Mock::raw("127.0.0.1:0", answer).start(&mut host, &format!("{line} --port PORT"))
    };
    let mut pids = Vec::from(cases.map(|(line, answer, _)| start(line, answer)));
    pids.push(start("vllm serve", |stream, _, seconds| reply(stream, 200, &vllm_page(seconds))));
    host.place(&pids, 50);
    // A request may take 2 s, which a busy machine can use up on any of the servers.
    let snapshot = eventually("a snapshot in which only the dripping server is late", || {
        let snapshot = asked(&host);
        let is_late = |gpu| {
            let why = &process(&snapshot, gpu)["missing"]["inference.tokens_per_second"];
            why["reason"] == "timed_out"
        };
        (!(1..pids.len()).any(is_late)).then_some(snapshot)
    });
    for (gpu, (_, _, words)) in cases.iter().enumerate() {
        assert!(no_rate(&snapshot, gpu).contains(words), "{words}: {}", no_rate(&snapshot, gpu));
        assert_eq!(snapshot["gpus"][gpu]["busy_percent"], 50.0);
    }
    assert!(inference(&snapshot, cases.len())["tokens_per_second"].as_f64().unwrap() > 0.0);
    assert_eq!(inference(&snapshot, 5)["requests_running"], 2);
}

#[test]
fn a_counter_that_resets_or_is_infinite_and_a_server_that_stops_give_no_rate() {
    // Each answer has 100 tokens more than the last, however late it is asked for.
    let answers = AtomicUsize::new(0);
    let mock = Mock::raw("127.0.0.1:0", move |stream, _, seconds| {
        match answers.fetch_add(1, Ordering::Relaxed) {
            number @ (0 | 1) => reply(stream, 200, &vllm_page(number as f64 + 1e4)),
            3 => reply(stream, 200, &vllm_page(f64::INFINITY)),
            number @ (2 | 4 | 5) => reply(stream, 200, &vllm_page(number as f64)),
            _ => dripping(stream, "", seconds),
        }
    });
    let mut host = Host::new();
    let pid = mock.start(&mut host, "vllm serve --port PORT");
    host.place(&[pid], 50);
    let mut stream = host.gputop().args(["--servers", "--timeout=1m"]).stream("100ms");
    let mut seen: Vec<String> = Vec::new();
    stream.until("the server stop", |snapshot| {
        if snapshot["gpus"][0]["state"] == "stale" {
            return false;
        }
        let Some(rate) = inference(snapshot, 0)["tokens_per_second"].as_f64() else {
            return seen.push_mut(no_rate(snapshot, 0).into()).contains("did not answer");
        };
        // The rate's two requests are at least a second apart, and both have been answered by now.
        let earlier_request = if seen.iter().all(|seen| seen == "rate") { 0 } else { 4 };
        let least = 100.0 / mock.requests()[earlier_request].time.elapsed().as_secs_f64();
        assert!((least - 0.1..200.0).contains(&rate), "{rate} tokens a second");
        seen.push("rate".into());
        false
    });
    seen.dedup();
    let expected = ["rate", "reset", "impossible", "two samples", "rate", "did not answer"];
    assert_eq!(seen.len(), expected.len(), "{seen:?}");
    assert!(seen.iter().zip(expected).all(|(seen, words)| seen.contains(words)), "{seen:?}");
}

#[test]
fn at_a_long_interval_a_slow_answer_is_not_shown_a_sample_late() {
    // The server gives the time of its answer, in milliseconds, as its number of requests.
    let start = Timestamp::now().as_millisecond();
    let mock = Mock::new(move |_, _| {
        thread::sleep(Duration::from_millis(400));
        format!("vllm:num_requests_running {}", Timestamp::now().as_millisecond() - start)
    });
    let answered = |snapshot: &Value| inference(snapshot, 0)["requests_running"].as_i64();
    let is_own_answer = |snapshot: &Value| {
        let began: Timestamp = snapshot["time"].as_str().unwrap().parse().unwrap();
        answered(snapshot) >= Some(began.as_millisecond() - start)
    };
    let mut host = Host::new();
    let pid = mock.start(&mut host, "vllm serve --port PORT");
    host.place(&[pid], 50);
    // An answer is kept for 4 s, so the first is too old for the second sample.
    let mut stream = host.gputop().args(["--servers", "--timeout=1m"]).stream("5");
    stream.until("an answer", |snapshot| answered(snapshot).is_some());
    let second = stream.next();
    if !is_own_answer(&second) {
        // A busy machine has kept the answer from coming in time.
        assert_eq!(answered(&second), None);
        stream.until("a sample with the answer to its own request", is_own_answer);
    }
}
