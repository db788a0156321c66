//! A server that fails is never a pass, never shrinks a prompt, and gets a status of its own.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::*;

#[track_caller]
fn assert_second_stage(ran: &Ran, status: &str) {
    let rows = ran.stages();
    assert_eq!(column(&rows, "status"), json!(["ok", status, "skipped"]));
    assert!(rows[0]["effective_depth"].is_number() && rows[1]["shrunk"] == false);
    for key in ["prompt_per_second", "predicted_per_second", "decode_tps", "prefill_tps", "ttft_s"]
    {
        assert!(rows[1][key].is_null(), "{key}");
    }
}

#[test]
fn an_empty_reply_fails_its_own_stage_alone() {
    let server = Scripted::openai(|_, whole| match whole.prompt_tokens {
        2800..3500 => Completion { words: Vec::new(), finish_reason: "stop", ..whole }.send(),
        _ => whole.send(),
    });
    let ran =
        server.run("--targets 1000,3000,4000 --samples 1").exits(1).says("the reply has no text");
    assert_eq!(column(&ran.stages(), "status"), json!(["ok", "failed", "ok"]));
}

fn at_once(text: String) -> (Duration, String) {
    (Duration::ZERO, text)
}

#[test]
fn broken_answers_fail_their_stage() {
    type Fault = fn(Completion) -> Answer;
    let faults: [(Fault, &str); 9] = [
        (|_| Answer::status(200, "<html><body>Sign in</body></html>"), "not a stream of tokens"),
        (|whole| Answer::stream(whole.pieces().into_iter().take(3)), "without a finish reason"),
        (
            |whole| {
                Answer::stream(
                    whole.pieces().into_iter().take(3).chain([at_once("data: [DONE]\n\n".into())]),
                )
            },
            "without a finish reason",
        ),
        (|whole| Answer::stream(std::iter::repeat(whole.pieces().swap_remove(1))), "far past the"),
        (|_| Answer::stream(std::iter::repeat(at_once("x".repeat(1 << 16)))), "limit of 16 MiB"),
        (
            |_| {
                Answer::status(
                    200,
                    "data: {\"error\": {\"message\": \"CUDA out of memory\"}}\n\ndata: [DONE]\n\n",
                )
            },
            "CUDA out of memory",
        ),
        (
            |_| Answer::status(500, json!({"error": {"message": "Compute error."}})),
            "HTTP 500 from /v1/chat/completions: Compute error",
        ),
        (|_| Answer::status(413, ""), "client_max_body_size"),
        (|_| Answer::status(401, ""), "CTXDIVE_API_KEY"),
    ];
    std::thread::scope(|scope| {
        for (fault, message) in faults {
            scope.spawn(move || {
                let server = Scripted::openai(move |_, whole| {
                    if whole.prompt_tokens > 2800 { fault(whole) } else { whole.send() }
                });
                assert_second_stage(
                    &server.run("--targets 1000,3000,4000 --samples 1").exits(1).says(message),
                    "failed",
                );
            });
        }
    });
}

#[test]
fn a_launched_server_killed_in_its_prefill_is_a_crash_with_its_signal_and_log() {
    let marker = marker();
    let case =
        Case::launching(&llama(9222, Model::Dense, &format!("-c 131072 -np 1 --alias {marker}")));
    let started =
        case.start("run --targets 2000,100000,120000 --samples 1 --output-tokens 16", &[]);
    started.wait_for_stage(1);
    nix::sys::signal::kill(processes_with(&marker)[0], Signal::SIGKILL).unwrap();
    let ran = started.wait().exits(1).says("of 120,000 tokens: the server crashed").says("SIGKILL");
    assert_second_stage(&ran, "crashed");
    let failure = &ran.stages()[1]["failure"];
    assert_eq!(
        (&failure["depth_in_flight"], &failure["last_good_depth"]),
        (&json!(100_000), &json!(2000))
    );
    assert!(failure["exit"]["log_tail"].as_str().unwrap().contains("slot"));
}

#[test]
fn a_server_killed_or_frozen_in_its_decode() {
    for (signal, status, message) in [
        (Signal::SIGKILL, "crashed", "The server died"),
        (Signal::SIGSTOP, "stalled", "did not answer a tiny request"),
    ] {
        let server = Running::start(&llama(9222, Model::Dense, "-c 65536 -np 1"), &[]);
        let started = Case::new().start(
            &format!(
                "run {} --targets 500 --samples 1 --output-tokens 50000 --stall-timeout 3s",
                server.url
            ),
            &[],
        );
        wait_until("it decodes", || {
            let slots: serde_json::Value =
                serde_json::from_str(&get(&format!("{}/slots", server.url)).unwrap().1).unwrap();
            slots[0]["next_token"][0]["n_decoded"].as_u64() > Some(100)
        });
        server.signal(signal);
        let row = &started.wait().exits(1).says(message).stages()[0];
        assert_eq!(
            (&row["status"], &row["decode_tps"], &row["effective_depth"]),
            (&json!(status), &json!(null), &json!(null))
        );
    }
}
