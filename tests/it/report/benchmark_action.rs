//! The two formats that github-action-benchmark reads.

use serde_json::{Value, json};

use super::imports::report;
use crate::rig::*;

fn entries(ran: Ran) -> Vec<Value> {
    serde_json::from_str(&ran.exits(0).stdout).unwrap()
}

#[test]
fn each_direction_gets_its_own_figures_and_none_that_is_unknown() {
    let file = json!({"prefix_caching_enabled": true, "benchmarks": [{
        "concurrency": 1, "context_size": 8192, "prompt_size": 512, "response_size": 32,
        "is_context_prefill_phase": false, "pp_throughput": null,
        "tg_throughput": {"values": [40, 44, 41]}, "e2e_ttft": {"values": [250]},
    }]});
    let decode = json!({
        "name": "decode_tps at 8k", "unit": "tok/s", "value": 41.0, "range": "40.0 to 44.0",
        "extra": "3 values, source: reported",
    });
    assert_eq!(entries(report(file.to_string(), "--format bigger-is-better")), [decode]);
    let first_token = json!({
        "name": "gpu: ttft_s at 8k", "unit": "s", "value": 0.25,
        "extra": "1 value, source: client",
    });
    let smaller = report(file.to_string(), "--format smaller-is-better --label gpu");
    assert_eq!(entries(smaller), [first_token]);

    let only_rates = json!({"n_prompt": 0, "n_gen": 8, "avg_ts": 5}).to_string();
    report(only_rates, "--format smaller-is-better").exits(2).says("no figure that is better when");
}

#[test]
fn a_real_results_names_hold_from_night_to_night() {
    let case = Case::launching(&llama(9222, Model::Dense, "-c 8192"));
    let ran = case.run(&format!("run {}", super::SHORT)).exits(0);
    let of = |format| entries(case.plain(&format!("report {} {format}", quoted(&ran.folder)), ""));
    let value = |entries: &[Value], name: &str| {
        entries.iter().find(|entry| entry["name"] == name).map(|entry| entry["value"].clone())
    };
    let (bigger, smaller) = (of("--format bigger-is-better"), of("--format smaller-is-better"));
    let decode = ran.stages()[1]["decode_tps"]["median"].clone();
    assert_eq!(value(&bigger, "decode_tps at 2k"), Some(decode));
    assert_eq!(value(&smaller, "decode_tps at 2k"), None);
    assert_within(&value(&smaller, "ttft_s at 2k").unwrap(), 0.0001..=60.0);
}
