//! Several contexts at once.

use serde_json::json;

use crate::rig::*;

const TWO_STREAMS: &str = "run --concurrency 2 --targets 4500,6000 --samples 2 --output-tokens 128";

#[test]
fn streams_climb_separate_contexts_and_give_a_total() {
    let ran = Case::launching(&llama(9222, Model::Dense, "-c 16384 -np 2"))
        .run(TWO_STREAMS)
        .exits(0)
        .says("total")
        .says("in one of 2 streams");
    let (rows, samples) = (ran.stages(), ran.samples());
    let together = &rows[1]["concurrency"];
    assert_eq!(
        (&together["streams"], &together["per_stream_tps"]),
        (&json!(2), &rows[1]["decode_tps"])
    );
    assert_eq!(
        together["total_tps"]["median"].as_f64().unwrap(),
        2.0 * together["per_stream_tps"]["median"].as_f64().unwrap()
    );
    let climbs: Vec<_> = samples
        .iter()
        .filter(|sample| sample["step"]["role"] == "climb")
        .map(|climb| &climb["peers"][0]["reply"])
        .collect();
    assert_within(&climbs[0]["cached_tokens"], 0.0..=8.0);
    assert_eq!(climbs[1]["prompt_tokens"], 6000);
    assert!(!["queued", "cache_lost", "server_busy"].iter().any(|kind| has_finding(&rows, kind)));
}

#[test]
fn one_slot_queues_the_streams_and_they_evict_each_other() {
    let ran =
        Case::launching(&llama(9222, Model::Dense, "-c 8192 -np 1 --cache-ram 0")).run(TWO_STREAMS);
    let rows = ran.exits(0).says("start it with -np 2").says("lost its cached prefix").stages();
    assert!(rows[1]["concurrency"]["total_tps"].is_null());
    // Whichever stream was served first may have hit.
    assert_eq!(rows[1]["reuse"], "lost");
}

#[test]
fn streams_keep_their_prefixes_in_default_slots_and_share_one_prefill_rate() {
    let ran = Case::launching(&llama(9222, Model::Dense, "-c 40960"))
        .run("run --concurrency 4 --targets 450,7500 --samples 2 --output-tokens 128 --no-recall")
        .exits(0);
    let rows = ran.stages();
    assert_eq!(column(&rows, "missed_tokens"), json!([0, 0]));
    assert!(!has_finding(&rows, "cache_lost") && rows[1]["prefill_tps"]["tokens"] == 512);
    let figure = |key, end| rows[1][key][end].as_f64().unwrap();
    let computed = figure("prefill_tps", "max") * figure("ttft_s", "min");
    assert_within(&computed.into(), 2040.0..=2056.0);
}

#[test]
fn a_list_of_counts_climbs_once_and_measures_each_at_each_depth() {
    let server = Running::start(&llama(9222, Model::Dense, "-c 36864 -np 3 --metrics"), &[]);
    let flags =
        "--concurrency 3,1,2 --targets 3000,6000 --samples 2 --output-tokens 96 --no-recall";
    let ran = Case::new()
        .run(&format!("run {} {flags}", server.url))
        .exits(0)
        .says("By the number of streams");
    for row in ran.stages() {
        let counts = row["by_streams"].as_array().unwrap();
        assert_eq!(column(counts, "streams"), json!([1, 2, 3]));
        for count in counts {
            let value = |metric| {
                count["measurements"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|it| it["metric"] == metric)
                    .unwrap()["values"][0]
                    .as_f64()
                    .unwrap()
            };
            assert_within(
                &(value("total_decode_tps") / value("decode_tps")
                    - count["streams"].as_f64().unwrap())
                .into(),
                -1e-9..=1e-9,
            );
            assert_eq!(value("prefill_tokens"), 512.0);
        }
    }
    assert_within(&server.tokens_prefilled().into(), 18_000.0..=23_500.0);
    assert!(
        std::fs::read_to_string(ran.folder.join("report.html"))
            .unwrap()
            .contains("Decode by streams")
    );
}
