//! `serve`, as a scraper sees it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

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
    let changing = ["#", "gputop_gpu_energy", "gputop_build_info", "gputop_sample_timestamp"];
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
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let mut idlers: Vec<TcpStream> = (0..520).map(connect).collect();
    idlers[519].write_all(b"GET /metrics HT").unwrap();
    exporter.scrape_with("gputop_gpu_busy_ratio");
    assert_eq!(idlers[0].read(&mut [0]).unwrap(), 0, "the oldest has made way");
    // The exporter still waits for the newest idle connection, so the scrape did not queue behind
    // it.
    idlers[519].write_all(b"TP/1.1\r\n\r\n").unwrap();
    let mut response = String::new();
    idlers[519].read_to_string(&mut response).unwrap();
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

#[test]
fn a_hundred_and_fifty_scrapers_at_once_all_get_the_whole_page_in_ipv4_and_ipv6() {
    let exporter = Exporter::with(gputop().arg("--demo"), &["--listen=:0"]);
    let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();
    let connect = |number| {
        let host = if has_ipv6 && number % 2 == 0 { "::1" } else { "127.0.0.1" };
        TcpStream::connect((host, exporter.address.port())).unwrap()
    };
    let mut scrapers: Vec<TcpStream> = (0..150).map(connect).collect();
    exporter.scrape_with("gputop_usage");
    scrapers.iter_mut().for_each(|it| it.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap());
    for mut scraper in scrapers {
        let mut response = String::new();
        scraper.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(
            head.contains(&format!("Content-Length: {}\r", body.len()))
                && body.contains("gputop_usage")
        );
    }
}

#[test]
#[cfg(feature = "nvidia")]
fn dcgms_series_have_its_labels_and_units_and_a_pod_has_its_name() {
    let (machine, uid, id) =
        (Machine::new(), "7d4c1e02-5b1a-4c7e-9f10-2a6b8c3d4e5f", "3f9a".repeat(16));
    for (pid, container) in [(41, &*id), (42, "0123456789abcdef")] {
        machine.process(pid, "python");
        machine.put(&format!("proc/{pid}/cgroup"), format!("0::/kubepods/pod{uid}/{container}"));
    }
    machine.put(&format!("var/log/containers/train-0_ml_main-job-{id}.log"), "");
    machine.put(&format!("var/log/pods/ml_train-0_{uid}/main-job/0.log"), "");
    let mut gpu = Gpu::h100(26).running(41, 2 << 30, 30).running(42, 1 << 30, 30);
    (gpu.millijoules, gpu.minor_number) = (Some(1_234_567), Some(5));
    gpu.gpm.insert(5, 40.0);
    let nvml = Nvml::new(&machine, [gpu]);
    let exporter = Exporter::with(nvml.gputop().arg("--nvidia"), &["--dcgm-names"]);
    exporter.scrape_with("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{");
    nvml.edit_gpu(0, |gpu| gpu.xids = vec![31, 48, 31]);
    let metrics = exporter.scrape_with(r#"xid="31"} 2"#);
    let series = |name: &str| {
        let line = metrics.lines().find(|line| line.starts_with(&format!("{name}{{")));
        line.unwrap_or_else(|| panic!("{name} is not in {metrics}")).rsplit_once(' ').unwrap()
    };
    for (name, value) in [
        ("DCGM_FI_DEV_GPU_UTIL", "60"),
        ("DCGM_FI_DEV_FB_USED", "3072"),
        ("DCGM_FI_DEV_FB_RESERVED", "479"),
        ("DCGM_FI_DEV_MEM_CLOCK", "2619"),
        ("DCGM_FI_DEV_MEMORY_TEMP", "47"),
        ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "1234567"),
        ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "0.4"),
        ("DCGM_FI_DEV_XID_ERRORS", "31"),
        ("gputop_gpu_energy_joules_total", "1234.567"),
        ("gputop_gpu_profiling_tensor_activity_ratio", "0.4"),
        ("gputop_gpu_xids_total", "3"),
        ("gputop_usage_processes", "2"),
    ] {
        assert_eq!(series(name).1, value, "{name}");
    }
    for labels in [
        r#"pci_bus_id="00000000:1B:00.0",device="nvidia5",modelName="NVIDIA H100 80GB HBM3",Hostname="testhost""#,
        r#"container="main-job",namespace="ml",pod="train-0""#,
    ] {
        assert!(series("DCGM_FI_DEV_GPU_UTIL").0.contains(labels), "{metrics}");
    }
    assert!(series("gputop_usage_processes").0.contains(r#"namespace="ml",pod="train-0""#));
    assert!(metrics.contains("# TYPE DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION counter"));
    // A GPU's last Xid is still exported after the GPU is lost.
    nvml.edit_gpu(0, |gpu| gpu.fail("*", code::GPU_IS_LOST));
    assert!(exporter.scrape_with(r#"state="lost"} 1"#).contains(r#"xid="48"} 1"#));
}
