//! Several contexts at once.

use serde_json::json;

use crate::rig::*;

const TWO_STREAMS: &str = "run --concurrency 2 --targets 4500,6000 --samples 2 --output-tokens 128";

#[test]
fn streams_climb_separate_contexts_and_give_a_total() {
    let ran = Case::launching(&llama(9222, Model::Dense, "-c 16384 -np 2"))
        .run(TWO_STREAMS)
        .exits(0)
        .says("total");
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
}
