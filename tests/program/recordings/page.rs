//! `report --html` and `run -o FILE.html`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::json;

use super::{Shelf, write_days};
use crate::support::Run;

const HOSTILE: &str = r#""'></title></svg></style><script>document.title=1</script><img src=x onerror=alert(1)>&amp;"#;

/// Writes a page of each kind, about hosts, users and commands whose names are markup.
fn hostile_pages(shelf: &Shelf) -> [&'static str; 4] {
    write_days(shelf, HOSTILE, 2, |count| {
        let process = json!({"pid": 1 + count / 100, "user": HOSTILE, "compute": true, "memory_bytes": 1,
                             "command": format!("python {HOSTILE} --run {}", count / 100)});
        let faults =
            Vec::from_iter((count == 50).then(|| json!({"detail": HOSTILE, "serious": true})));
        json!([{"id": HOSTILE, "name": HOSTILE, "busy_percent": count % 100, "faults": faults,
                "verdict": {"kind": "starved"}, "processes": [process]}])
    });
    for words in ["all.html", "jobs.html --by job", "two.html --compare --job 1,2"] {
        assert_eq!(shelf.gputop(&format!("report h --html {words}")).text(), "");
    }
    shelf.gputop("run --demo=gaming -o run.HTML -- true").arg(HOSTILE).text();
    ["all.html", "jobs.html", "two.html", "run.HTML"]
}

#[test]
fn a_page_is_private_and_has_outside_text_only_as_text() {
    let shelf = Shelf::new();
    for name in hostile_pages(&shelf) {
        let page = fs::read_to_string(shelf.path(name)).unwrap();
        assert!(page.starts_with("<!doctype html>") && page.contains("&#60;script&#62;"), "{page}");
        assert!(["<script", "<img", "href", "url("].iter().all(|it| !page.contains(it)), "{name}");
        assert_eq!(shelf.path(name).metadata().unwrap().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_recording_is_never_overwritten_by_a_page_and_nor_is_a_page_by_a_failure() {
    let shelf = Shelf::with("a.jsonl", super::line(1));
    fs::write(shelf.path("old.html"), "kept").unwrap();
    assert_eq!(shelf.gputop("report --html a.jsonl a.jsonl").outcome().0, 2);
    fs::write(shelf.path("torn.gz"), b"\x1f\x8b").unwrap();
    assert_eq!(shelf.gputop("report --html torn.gz a.jsonl").outcome().0, 2);
    assert_eq!(shelf.gputop("report --html old.html absent.gz").outcome().0, 1);
    assert_eq!(fs::read_to_string(shelf.path("a.jsonl")).unwrap(), super::line(1));
    assert_eq!(fs::read_to_string(shelf.path("old.html")).unwrap(), "kept");
    assert!(shelf.gputop("report a.jsonl --html -").text().contains("GPUs of node7"));
}

#[test]
fn a_page_behind_a_link_is_replaced_and_not_added_to() {
    let shelf = Shelf::with("first.html", "<!doctype html>");
    std::os::unix::fs::symlink("first.html", shelf.path("latest.html")).unwrap();
    shelf.gputop("run --demo=gaming -o latest.html true").text();
    assert_eq!(
        fs::read_to_string(shelf.path("first.html")).unwrap().matches("<!doctype").count(),
        1
    );
}

#[test]
fn a_month_with_a_new_job_and_verdict_in_every_hour_stays_under_a_megabyte() {
    let shelf = Shelf::new();
    write_days(&shelf, "n1", 30, |count| {
        let gpu = |index: u32| {
            let pid = 1 + index + count / 12 * 2;
            let command = format!("python train.py --name {}", format!("<{pid}>").repeat(40));
            json!({"id": index.to_string(), "index": index, "busy_percent": count * 37 % 100,
                   "power_watts": count * 41 % 700, "temperature_celsius": 30 + count * 7 % 50,
                   "verdict": {"kind": if count % 48 < 24 { "starved" } else { "busy" }},
                   "processes": [{"pid": pid, "command": command, "compute": true}]})
        };
        json!([gpu(0), gpu(1)])
    });
    let page = shelf.gputop("report h --by job --html -").text();
    assert!(
        page.contains("These are the 200 first of 1440.") && page.len() < 400_000,
        "{}",
        page.len()
    );
}

/// Reports, for the page in its frame, what a script or a load would have left behind, and whether
/// the page is legible.
const PROBE: &str = r#"<iframe src="PAGE" width="WIDTH" height="900" onload="
    const page = this.contentDocument, view = this.contentWindow, style = view.getComputedStyle(page.body);
    const light = colour => colour.match(/\d+/g).slice(0, 3).reduce((sum, part) => sum + +part, 0) / 765;
    const box = page.querySelector('.line')?.getBoundingClientRect();
    document.body.textContent = [
        'foreign=' + page.querySelectorAll('script, img, [onerror]').length,
        'loads=' + view.performance.getEntriesByType('resource').length,
        'text=' + page.body.innerText.includes('<script>document.title=1</script>'),
        'overflows=' + (page.documentElement.scrollWidth > view.innerWidth),
        'line=' + (box?.width > 50),
        'dark=' + (light(style.backgroundColor) < 0.5),
        'contrast=' + (Math.abs(light(style.color) - light(style.backgroundColor)) > 0.7),
    ].join(' ')"></iframe>"#;

#[test]
#[ignore = "needs Chromium"]
fn in_chromium_a_page_runs_nothing_loads_nothing_and_is_legible_in_light_and_dark() {
    let shelf = Shelf::new();
    for name in hostile_pages(&shelf) {
        for (width, is_dark) in [(1200, false), (400, true)] {
            let probe = PROBE.replace("PAGE", name).replace("WIDTH", &width.to_string());
            fs::write(shelf.path("probe.html"), probe).unwrap();
            let mut chromium = Command::new("chromium");
            chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-sync"]);
            chromium.args(["--disable-background-networking", "--disable-component-update"]);
            chromium.args(["--allow-file-access-from-files", "--dump-dom"]);
            chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
            chromium.arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!is_dark)));
            chromium.arg(format!("--user-data-dir={}", shelf.path("profile").display()));
            let seen = chromium.arg(shelf.path("probe.html")).text();
            let expected = format!(
                "foreign=0 loads=0 text=true overflows=false line=true dark={is_dark} contrast=true"
            );
            assert!(seen.contains(&expected), "{name} at {width}: {seen}");
        }
    }
}
