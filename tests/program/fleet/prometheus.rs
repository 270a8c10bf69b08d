//! Tests of the metrics and of the files in assets/, some against a real Prometheus.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{Exporter, free_address, get};
use crate::support::{Background, Run, eventually, gputop, parse};

const SCRAPED: &str = "gputop_gpu_busy_ratio";

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn asset(name: &str) -> String {
    fs::read_to_string(in_project("assets").join(name)).unwrap()
}

fn succeeds(command: &mut Command) {
    let (status, stdout, stderr) = command.outcome();
    assert_eq!(status, 0, "{stdout}{stderr}");
}

/// Every string under this key, however deep.
fn strings<'a>(json: &'a Value, key: &str) -> Vec<&'a str> {
    let inner = json
        .as_array()
        .into_iter()
        .flatten()
        .chain(json.as_object().into_iter().flat_map(|o| o.values()));
    json[key].as_str().into_iter().chain(inner.flat_map(|value| strings(value, key))).collect()
}

fn has_data(prometheus: SocketAddr, query: &str) -> bool {
    let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let answer = get(prometheus, &format!("/api/v1/query?query={escaped}"));
    answer.is_some_and(|answer| parse(&answer)["data"]["result"][0].is_object())
}

#[test]
fn the_rules_and_the_dashboard_name_only_metrics_that_exist() {
    let metrics = Exporter::start(gputop().args(["--demo", "--servers"])).scrape_with(SCRAPED);
    for text in [asset("prometheus-alerts.yml"), asset("grafana-dashboard.json")] {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let names: Vec<_> = words.filter(|word| word.starts_with("gputop_")).collect();
        assert!(names.len() > 5);
        names.iter().for_each(|name| assert!(metrics.contains(&format!("\n{name}{{")), "{name}"));
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_passes_the_metrics_and_the_rules() {
    let scrape = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &scrape,
        Exporter::start(gputop().args(["--demo", "--servers"])).scrape_with(SCRAPED),
    )
    .unwrap();
    let promtool = |words: [&str; 2]| {
        let mut command = Command::new("promtool");
        command.args(words);
        command
    };
    succeeds(promtool(["check", "metrics"]).stdin(File::open(&scrape).unwrap()));
    succeeds(promtool(["check", "rules"]).arg(in_project("assets/prometheus-alerts.yml")));
    succeeds(promtool(["test", "rules"]).arg(in_project("tests/program/fleet/alerts.yml")));
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_scrapes_gputop_and_answers_every_query_of_the_dashboard() {
    let exporter = Exporter::with(gputop().args(["--demo", "--servers"]), &["--dcgm-names"]);
    let (folder, address) = (tempfile::tempdir().unwrap(), free_address());
    let config = format!(
        "scrape_configs: [{{job_name: gputop, scrape_interval: 1s, static_configs: [targets: ['{}']]}}]",
        exporter.address
    );
    fs::write(folder.path().join("config.yml"), config).unwrap();
    let mut command = Command::new("prometheus");
    command.current_dir(&folder).args(["--config.file=config.yml", "--storage.tsdb.path=data"]);
    let prometheus = Background::start(command.arg(format!("--web.listen-address={address}")));
    prometheus.line_with("Server is ready");

    let dashboard = parse(&asset("grafana-dashboard.json"));
    let queries = strings(&dashboard["panels"], "expr");
    assert!(queries.len() >= dashboard["panels"].as_array().unwrap().len());
    for query in queries {
        let query = query.replace("$host", "demo").replace("$gpu", ".*");
        eventually(&query, || has_data(address, &query).then_some(()));
    }
    // dcgm-exporter's own dashboard asks for these metrics.
    let on_dashboard =
        ["DEV_GPU_TEMP", "DEV_POWER_USAGE", "DEV_SM_CLOCK", "DEV_GPU_UTIL", "DEV_FB_USED"];
    for name in on_dashboard.into_iter().chain(["PROF_PIPE_TENSOR_ACTIVE"]) {
        let query = format!(r#"DCGM_FI_{name}{{instance=~".+",gpu=~"0|1",hostname="demo"}} > 0"#);
        assert!(has_data(address, &query), "{query}");
    }
    let same = r#"DCGM_FI_DEV_POWER_USAGE == on (gpu) gputop_gpu_power_watts"#;
    assert!(has_data(address, same) && has_data(address, "DCGM_FI_DEV_XID_ERRORS == 0"));
    let variables = strings(&dashboard["templating"], "definition");
    assert_eq!(variables.len(), 2);
    for variable in variables {
        let arguments = variable.strip_prefix("label_values(").unwrap().trim_end_matches(')');
        let (series, label) = arguments.rsplit_once(", ").unwrap();
        let labelled = series.replace('{', &format!("{{{label}!='',")).replace("$host", "demo");
        assert!(has_data(address, &labelled), "{variable}");
    }
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_units() {
    for name in ["gputop.service", "gputop-record.service", "user/gputop-record.service"] {
        let folder = tempfile::tempdir().unwrap();
        let unit = asset(name).replace("/usr/local/bin/gputop", env!("CARGO_BIN_EXE_gputop"));
        fs::write(folder.path().join("gputop.service"), unit).unwrap();
        let mut verify = Command::new("systemd-analyze");
        let (status, _, stderr) =
            verify.args(["verify", "--man=no"]).arg(folder.path().join("gputop.service")).outcome();
        // systemd only warns of a setting that it does not know, so its messages are checked too.
        assert!(status == 0 && !stderr.contains("gputop.service"), "{name}: {stderr}");
    }
}
