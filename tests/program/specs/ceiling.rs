//! The time that a decode pass takes, and so the ceiling on tokens a second.

use serde_json::{Value, json};

use super::{sheets, with_card};
use crate::support::{Machine, reason};

/// Round figures, so that each time can be worked out by eye. The memory is 20 GB, and the GiB that
/// is allowed for buffers.
const CARD: &str =
    "memory_bytes = 21_073_741_824\nmemory_bytes_per_second = '1TB/s'\nfp32_flops = 1e13\n";
const MATRIX_RATES: &str = "fp16_matrix_flops = 1e14\nint8_matrix_ops = 2e14\n";
const LINK: &str = "host_link_bytes_per_second = '20GB/s'\n";

fn priced(card: &[&str], args: &str) -> Value {
    let machine = Machine::new();
    sheets(with_card(machine.gputop(), &machine, "card.toml", &card.concat()), args)[0].take()
}

/// The ceiling in whole tokens a second, what bounds it, and whether the model fits.
fn summary(args: &str) -> Value {
    let pass = &priced(&[CARD, MATRIX_RATES, LINK], args)["pass"];
    json!([pass["tokens_per_second"].as_f64().unwrap().round() as u64, pass["bound"], pass["fits"]])
}

#[test]
fn a_pass_streams_the_weights_once_and_each_sequences_cache() {
    assert_eq!(summary("--weights 10GB"), json!([100, "memory", true]));
    assert_eq!(summary("--weights 10GB --params 5B --batch 4"), json!([400, "memory", true]));
    assert_eq!(summary("--weights 10GB --batch 4 --kv-cache 2.5GB"), json!([200, "memory", true]));
}

#[test]
fn a_large_batch_is_bound_by_the_fastest_arithmetic_that_the_weights_allow() {
    assert_eq!(summary("--weights 10GB --params 5B --batch 500"), json!([10000, "compute", true]));
    assert_eq!(summary("--weights 5GB --params 5B --batch 500"), json!([20000, "compute", true]));
    assert_eq!(summary("--weights 10GB --batch 500"), json!([50000, "memory", true]));
    let pass = &priced(&[CARD], "--weights 10GB --params 5B --batch 500")["pass"];
    assert_eq!(
        [&pass["compute_rate"], &pass["compute_seconds"]],
        [&json!("fp32_flops"), &json!(0.5)]
    );
}

#[test]
fn what_spills_comes_over_the_host_link() {
    assert_eq!(summary("--weights 22GB"), json!([10, "host_link", false]));
    assert_eq!(summary("--weights 10GB --batch 6 --kv-cache 2GB"), json!([60, "host_link", false]));
    assert_eq!(summary("--weights 20.1GB"), json!([50, "memory", false]));
    let no_link = priced(&[CARD], "--weights 22GB");
    assert_eq!(reason(&no_link, "pass"), "unsupported");
    assert!(no_link["missing"]["pass"]["detail"].as_str().unwrap().starts_with("it does not fit"));
}

#[test]
fn the_sustained_rate_is_at_the_share_that_streaming_sustains() {
    let pass = &priced(&[CARD, "streaming_percent = 50"], "--weights 10GB")["pass"];
    assert_eq!([&pass["tokens_per_second"], &pass["sustained_tokens_per_second"]], [100.0, 50.0]);
}

/// The manual's table, which names the sources, is the test's data.
#[test]
fn no_published_llama_cpp_result_exceeds_its_ceiling() {
    let manual = include_str!("../../../docs/models.md");
    let table = manual.lines().skip_while(|line| !line.starts_with("| Card | Memory")).skip(2);
    let rows: Vec<&str> = table.take_while(|line| line.starts_with('|')).collect();
    assert!(rows.len() >= 5);
    for row in rows {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        let [_, _, memory, bandwidth, _, weights, batch, measured, shown, share, ..] = cells[..]
        else {
            panic!("{row}")
        };
        let card = format!("memory_bytes = '{memory}'\nmemory_bytes_per_second = '{bandwidth}'");
        let args = format!("--weights {} --batch {batch}", weights.replace(' ', ""));
        let ceiling = priced(&[&card], &args)["pass"]["tokens_per_second"].as_f64().unwrap();
        let percent = measured.parse::<f64>().unwrap() / ceiling * 100.0;
        assert!(percent <= 100.0, "{row}");
        assert_eq!([format!("{ceiling:.1}"), format!("{percent:.0}%")], [shown, share], "{row}");
    }
}
