//! Gateways, and requests that take their time.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::rig::*;

#[test]
fn a_429_or_503_is_tried_again_and_recorded() {
    let turned_away = AtomicU64::new(0);
    let server = Scripted::openai(move |_, completion| {
        match (completion.prompt_tokens > 2500).then(|| turned_away.fetch_add(1, Ordering::SeqCst))
        {
            Some(0) => Answer::status(429, "").with_header("retry-after", "1"),
            Some(1) => {
                Answer::status(503, "").with_header("retry-after", "Mon, 01 Jan 2001 00:00:00 GMT")
            }
            _ => completion.send(),
        }
    });
    let ran = server.run("--targets 3000").exits(0).says("turned away 2 times");
    let retries: Vec<_> = ran
        .samples()
        .iter()
        .flat_map(|sample| sample["retries"].as_array().unwrap().clone())
        .collect();
    assert_eq!(
        json!(retries),
        json!([{"http_status": 429, "waited_s": 1.0}, {"http_status": 503, "waited_s": 0.0}])
    );
}

#[test]
fn after_a_gateways_time_out_the_climb_goes_in_smaller_steps() {
    let server = Scripted::openai(|_, completion| {
        match completion.prompt_tokens - completion.cached_tokens.unwrap() {
            ..3000 => completion.send(),
            _ => Answer::status(504, "<html><h1>504 Gateway Time-out</h1></html>"),
        }
    });
    let row = &server
        .run("--targets 20000")
        .exits(0)
        .says("smaller steps")
        .says("proxy_read_timeout")
        .stages()[0];
    assert_eq!(row["shrunk"], false);
    assert_within(&row["effective_depth"], 19_800.0..=20_200.0);
}

#[test]
fn there_is_no_limit_on_a_request_that_keeps_moving() {
    let server = Scripted::openai(|_, completion| match completion.words.len() {
        24 if completion.prompt_tokens < 100 => {
            Completion { per_token: Duration::from_millis(180), ..completion }.send()
        }
        _ => completion.send(),
    });
    let row = &server.run("--targets 0 --samples 1 --stall-timeout 4s").exits(0).stages()[0];
    assert!(row["wall_s"].as_f64().unwrap() > 4.0);
}

#[test]
fn keep_alives_are_not_progress_and_a_tiny_request_shows_recovery() {
    let server = Scripted::openai(|_, completion| match completion.prompt_tokens {
        ..2500 => completion.send(),
        _ => Answer::stream((0..).map(|beat| (Duration::from_millis(50 * beat), ":\n\n".into()))),
    });
    let ran = server
        .run("--targets 1000,3000,4000 --stall-timeout 3s")
        .exits(1)
        .says("raise --stall-timeout")
        .says("It answered a tiny request");
    assert_eq!(column(&ran.stages(), "status"), json!(["ok", "stalled", "skipped"]));
}

#[test]
fn every_wait_is_named_and_obeys_the_time_out() {
    let loading =
        Scripted::start(|_| Answer::status(503, json!({"error": {"message": "Loading model"}})));
    loading
        .run("--stall-timeout 3s")
        .exits(125)
        .says("waiting for the server to load its model")
        .says("it was still loading");
    let busy = Scripted::openai(|_, _| Answer::status(429, "").with_header("retry-after", "600"));
    busy.run("--stall-timeout 3s").exits(125).says("asks for a wait of 10.0 min");
    let endless = Scripted::openai(|_, _| {
        Answer::stream((0..).map(|done| {
            (Duration::from_millis(20) * done, format!(": keepalive {done}/{}\n\n", done + 5))
        }))
    });
    endless.run("--stall-timeout 500ms").exits(125).says("No progress for 500 ms");
}

#[test]
fn the_chunks_of_a_tool_call_are_progress() {
    let server = Scripted::openai(|seen, completion| {
        let call = json!({"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": " "}}]}}]});
        let count = if seen.body["tools"].is_array() { 15 } else { 0 };
        let calling = (0..count)
            .map(move |at| (Duration::from_millis(100) * at, format!("data: {call}\n\n")));
        Answer::stream(calling.chain(completion.pieces()))
    });
    Case::new()
        .run(&format!("cache {} --patterns tools --stall-timeout 1s", server.url))
        .says("the model made no tool call");
}

#[test]
fn a_listing_of_millions_of_values_is_refused() {
    let server = Scripted::start(|_| {
        Answer::status(200, format!("{{\"data\":[{}0]}}", "0,".repeat(3_000_000)))
    });
    server.run("").exits(125).says("lists millions of values");
}

#[test]
fn streams_get_the_open_files_that_they_need_or_a_clear_refusal() {
    let server = Scripted::openai(|_, completion| completion.claiming(300.0, 1.0).send());
    for (limit, code) in [("-Sn 40", 0), ("-n 40", 2)] {
        let case = Case::new();
        let script = format!(
            "ulimit {limit}; exec \"$0\" run {} --targets 0 --samples 1 --output-tokens 8 \
             --concurrency 48",
            server.url
        );
        let mut command = std::process::Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_ctxdive")]).current_dir(case.path(""));
        assert_eq!(command.output().unwrap().status.code(), Some(code));
    }
}
