//! `serve`, as a scraper sees it.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;

use super::{Exporter, exchange, get};
#[cfg(feature = "nvidia")]
use crate::support::nvml::{Gpu, Nvml, code};
use crate::support::{Machine, Run, gputop};

fn demo() -> Exporter {
    Exporter::start(gputop().arg("--demo"))
}

#[test]
#[cfg(feature = "nvidia")]
fn a_scrape_has_base_units_sums_usage_and_leaves_out_what_is_unknown_or_private() {
    let machine = Machine::new();
    for pid in [41, 42, 43] {
        machine.process(pid, "python --token secret");
    }
    machine.put("proc/43/cgroup", "0::/system.slice/ollama.service");
    let mut gpu =
        Gpu::h100(0).running(41, 1 << 30, 10).running(42, 2 << 30, 20).running(43, 4 << 30, 40);
    gpu.name = r#"H100 "80\GB""#.into();
    gpu.fail("nvmlDeviceGetTemperature", code::NOT_SUPPORTED);
    gpu.fail("nvmlDeviceGetTemperatureV", code::NOT_SUPPORTED);
    let nvml = Nvml::new(&machine, [gpu]);
    let metrics =
        Exporter::start(nvml.gputop().arg("--nvidia")).scrape_with("verdict=\"underused\"} 1");
    for absent in ["gpu_temperature", "fan", "python", "secret"] {
        assert!(!metrics.contains(absent), "{absent} is in {metrics}");
    }
    let changing = ["#", "gputop_build_info", "gputop_sample_timestamp"];
    let steady =
        metrics.lines().filter(|line| !changing.iter().any(|start| line.starts_with(start)));
    let own = r#"host="testhost",gpu="0",id="0000:01:00.0""#;
    insta::assert_snapshot!("scrape", steady.collect::<Vec<_>>().join("\n").replace(own, "…"));
}

#[test]
#[cfg(feature = "nvidia")]
fn scrapes_are_answered_while_a_driver_hangs() {
    let machine = Machine::new();
    let nvml = Nvml::new(&machine, [Gpu::h100(0), Gpu::h100(1)]);
    nvml.edit(|driver| driver.hang("nvmlInit_v2"));
    let exporter = Exporter::start(nvml.gputop().arg("--timeout=1h"));
    assert!(!exporter.scrape_with("gputop_build_info").contains("gputop_gpu"));
    nvml.edit(|driver| driver.faults.clear());
    exporter.scrape_with("gputop_gpu_power_watts");

    nvml.edit_gpu(0, |gpu| gpu.hang("*"));
    let metrics = exporter.scrape_with(r#"id="0000:01:00.0",state="stale"} 1"#);
    let power = |line: &&str| line.starts_with("gputop_gpu_power_watts");
    assert!(metrics.lines().filter(power).all(|line| line.contains("gpu=\"1\"")), "{metrics}");
}

#[test]
fn it_serves_on_without_a_gpu() {
    let machine = Machine::new();
    let mut exporter = Exporter::start(&mut machine.gputop());
    exporter.process.line_with("no GPU found");
    assert!(!exporter.scrape_with("gputop_host_up{host=\"testhost\"} 1").contains("gputop_gpu"));
    exporter.process.signal(Signal::TERM);
    assert_eq!(exporter.process.status(), 0);
}

#[test]
fn silent_and_unfinished_requests_block_no_other() {
    let exporter = demo();
    let connect = |_| TcpStream::connect(exporter.address).unwrap();
    let mut idlers: Vec<TcpStream> = (0..100).map(connect).collect();
    idlers[99].write_all(b"GET /metrics HT").unwrap();
    exporter.scrape_with("gputop_gpu_busy_ratio");
    assert_eq!(idlers[0].read(&mut [0]).unwrap(), 0, "the oldest has made way");
    // The newest is still waited for, so the scrape did not queue behind it.
    idlers[99].write_all(b"TP/1.1\r\n\r\n").unwrap();
    let mut response = String::new();
    idlers[99].read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 200 OK"));
}

#[test]
fn each_wrong_request_gets_its_status() {
    let exporter = demo();
    for (request, status) in [
        (format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(100_000)), "431"),
        (format!("GET /metrics HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(100)), "431"),
        ("\x16\x03\x01 not HTTP\r\n\r\n".into(), "400"),
        ("POST /metrics HTTP/1.1\r\nContent-Length: 3\r\n\r\nabc".into(), "405"),
        ("GET /other HTTP/1.1\r\n\r\n".into(), "404"),
    ] {
        let response = exchange(exporter.address, request.as_bytes()).unwrap();
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "{response}");
    }
    let head = exchange(exporter.address, b"HEAD /metrics?x=1 HTTP/1.1\r\n\r\n").unwrap();
    assert!(
        head.contains("200 OK\r\nContent-Type: text/plain; version=0.0.4")
            && head.ends_with("\r\n\r\n")
    );
    assert!(get(exporter.address, "/").unwrap().contains("/metrics"));
}

#[test]
fn it_listens_on_loopback_unless_told_otherwise_and_says_when_it_cannot() {
    assert!(gputop().args(["serve", "--help"]).text().contains("[default: 127.0.0.1:9845]"));
    let exporter = demo();
    assert!(exporter.address.ip().is_loopback());
    let taken = format!("--listen={}", exporter.address);
    let (status, _, stderr) = gputop().args(["serve", "--demo", &taken]).outcome();
    assert!(status == 1 && stderr.contains("--listen") && stderr.contains("in use"), "{stderr}");
}
