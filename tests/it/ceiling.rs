//! Recall, the true ceiling, and cliffs.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::rig::*;

const LIMIT: u64 = 21_000;

#[track_caller]
fn assert_ceiling(ran: &Ran, stopped_by: &str, depth: f64) {
    let ceiling = ran.stages().pop().unwrap()["ceiling"].take();
    assert_eq!(ceiling["stopped_by"], stopped_by);
    // The search is good to 1%, and an estimate's landing to a little more.
    assert_within(&ceiling["depth"], depth * 0.988..=depth);
}

#[test]
fn a_trained_model_recalls_planted_facts() {
    let server = Running::start(&llama(9222, Model::SmolLm2, "-c 4096 -np 1"), &[]);
    // The model is weak, and a nonce or a code alone can flip an answer. A stored plan fixes the codes.
    let relay = Scripted::without_chance(&server.url, "Run [0-9a-f]{12}");
    let mut run: Value =
        serde_json::from_str(include_str!("../fixtures/format-1/run/run.json")).unwrap();
    let plan = &mut run["plan"];
    (plan["variants"][0]["url"], plan["variants"][0]["launch"]) = (json!(relay.url), Value::Null);
    (plan["rounds"], plan["ladder"]["targets"]) = (json!(1), json!([2048]));
    (plan["ladder"]["samples"], plan["ladder"]["output_tokens"]) = (json!(1), json!(8));
    run["seed"] = json!(1);
    let case = Case::new();
    case.write("out/run.json", run.to_string());
    case.write("out/journal.jsonl", "");
    let recall = &case.plain("resume --yes out", "out").exits(0).stages()[0]["recall"];
    assert!(recall.as_object().unwrap().values().any(|right| *right == true), "{recall}");
}

#[test]
fn a_proxy_that_drops_the_middle_and_fakes_the_count_is_caught() {
    let server = Scripted::openai(|seen, completion| {
        let mut prompt = seen.prompt();
        if prompt.len() > 30_000 {
            prompt.replace_range(12_000..prompt.len() - 12_000, "");
        }
        completion.reading(&prompt).send()
    });
    let rows = server
        .run("--targets 4000,12000,16000")
        .exits(0)
        .says("did not recall the fact at the middle")
        .stages();
    let recall = |middle| json!({"start": true, "middle": middle, "end": true});
    assert_eq!(column(&rows, "recall"), json!([recall(true), recall(false), recall(false)]));
    let gate = |flags| {
        Case::with_config("[expect]\nmin_recall = 1")
            .run(&format!("run {} --output-tokens 16 {flags}", server.url))
    };
    gate("--targets 4000").exits(0);
    gate("--targets 12000").exits(1).says("2 of 3 facts");
    assert!(server.run("--targets 4000 --no-recall").stages()[0]["recall"].is_null());
}

#[test]
fn running_out_of_room_to_think_is_unknown() {
    let server = Scripted::openai(|seen, completion| {
        let thinking = Completion {
            words: vec!["<think>hm".into(); completion.words.len()],
            per_token: Default::default(),
            ..completion
        };
        if thinking.prompt_tokens < 2000 {
            thinking.reading(&seen.prompt()).send()
        } else {
            thinking.send()
        }
    });
    let rows = server.run("--targets 4000").exits(0).stages();
    assert_eq!(rows[0]["recall"], json!({"start": null, "middle": null, "end": null}));
    assert!(
        !has_finding(&rows, "recall_missed")
            && server.generations().last().unwrap().body["max_tokens"] == 1024
    );
}

#[test]
fn max_reaches_a_real_servers_window() {
    let ran = Case::launching(&llama(9222, Model::Dense, "-c 8192 -np 1"))
        .run("run --targets 2k..4k:1k,max --samples 1 --output-tokens 16")
        .exits(0);
    assert_eq!(column(&ran.stages(), "effective_depth"), json!([2048, 3072, 4096, 8172]));
    assert_ceiling(&ran.says("advertises a window of 8,192"), "window", 8176.0);
}

#[test]
fn max_says_what_stops_it() {
    type Beyond = fn(Completion) -> Answer;
    let walls: [(Beyond, &str); 3] = [
        (|_| Answer::status(400, "the input length exceeds the context length"), "refusal"),
        (
            |whole| Completion { prompt_tokens: LIMIT, cached_tokens: None, ..whole }.send(),
            "truncation",
        ),
        (|_| Answer::status(413, ""), "error"),
    ];
    for (beyond, stopped_by) in walls {
        let server = Scripted::openai(move |_, whole| {
            if whole.prompt_tokens > LIMIT { beyond(whole) } else { whole.send() }
        });
        assert_ceiling(
            &server.run("--targets 4k,max --samples 1").exits(0),
            stopped_by,
            LIMIT as f64,
        );
    }
}

#[test]
fn max_climbs_through_a_band_of_wrong_answers_to_where_they_stay_wrong() {
    let server = Scripted::openai(|seen, whole| match whole.prompt_tokens {
        30_000.. => Answer::status(400, "maximum context length is 30000 tokens"),
        5000..7000 | LIMIT.. => whole.reading(seen.prompt().lines().last().unwrap()).send(),
        _ => whole.reading(&seen.prompt()).send(),
    });
    let ran = server.run("--targets 6000,9000,max --samples 1").exits(0);
    assert_eq!(ran.stages()[0]["recall"]["start"], false);
    assert_ceiling(&ran, "wrong_answers", LIMIT as f64);
}

#[test]
fn a_launched_server_that_crashes_is_restarted_and_the_search_goes_on_below() {
    let (marker, model) = (marker(), FakeModel::default());
    let process = marker.clone();
    let server = Scripted::start(move |seen| match processes_with(&process).first() {
        None => Answer::status(502, ""),
        Some(&id) if seen.tokens().len() as u64 > LIMIT => {
            nix::sys::signal::kill(id, Signal::SIGKILL).unwrap();
            Answer::status(502, "")
        }
        Some(_) if seen.is_generation() => model.answer(seen, Completion::send),
        Some(_) => Answer::status(404, ""),
    });
    let case = Case::with_config(&format!(
        "[servers.it]\nlaunch = 'sleep {marker}'\nurl = '{}'",
        server.url
    ));
    let ran = case.run("run it --targets 16k,24k,max --samples 1 --output-tokens 16").exits(1);
    assert_eq!(column(&ran.stages(), "status"), json!(["ok", "crashed", "ok"]));
    assert_ceiling(&ran, "crash", LIMIT as f64);
    assert!(events(&ran.folder, "launched").len() > 1 && processes_with(&marker).is_empty());
}

fn cliff_findings(ms_per_token: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Vec<Value> {
    let server = Scripted::openai(move |_, completion| {
        let (depth, computed) = (
            completion.prompt_tokens,
            completion.prompt_tokens - completion.cached_tokens.unwrap(),
        );
        completion.claiming(computed as f64 / 100.0, ms_per_token(depth) / 20.0).send()
    });
    let rows = server.run("--targets 0,4k..20k:4k").exits(0).stages();
    let findings = rows.iter().flat_map(|row| row["findings"].as_array().unwrap());
    findings
        .filter(|finding| finding["kind"] == "cliff" || finding["kind"] == "drift")
        .cloned()
        .collect()
}

#[test]
fn a_tenfold_cliff_is_bracketed_and_a_smooth_slowdown_is_not() {
    let found = cliff_findings(|depth| if depth > 14_000 { 100.0 } else { 10.0 });
    assert_eq!(column(&found, "kind"), json!(["cliff"]));
    let message = found[0]["message"].as_str().unwrap();
    assert!(message.contains("between 12,") && message.contains("and 16,"), "{message}");
    assert!(cliff_findings(|depth| 1.0 + depth as f64 / 100.0).is_empty());
}

#[test]
fn a_machine_that_slows_down_is_drift_and_no_cliff() {
    let hot = AtomicBool::new(false);
    let found = cliff_findings(move |depth| {
        if hot.fetch_or(depth > 14_000, Ordering::SeqCst) || depth > 14_000 { 100.0 } else { 10.0 }
    });
    assert_eq!(column(&found, "kind"), json!(["drift"]));
}

#[test]
fn one_error_or_one_short_reply_is_not_the_ceiling() {
    let glitches: [fn(Completion) -> Answer; 2] = [
        |_| Answer::status(500, ""),
        |whole| Completion { words: whole.words[1..].to_vec(), ..whole }.send(),
    ];
    for glitch in glitches {
        let happened = AtomicBool::new(false);
        let server = Scripted::openai(move |_, whole| match whole.prompt_tokens {
            LIMIT.. => Answer::status(400, "the input length exceeds the context length"),
            6000.. if !happened.swap(true, Ordering::SeqCst) => glitch(whole),
            _ => whole.send(),
        });
        assert_ceiling(&server.run("--targets max --samples 1").exits(0), "refusal", LIMIT as f64);
    }
}

#[test]
fn an_error_on_a_recall_question_leaves_the_speeds_standing() {
    let server = Scripted::openai(|seen, whole| match whole.reading(&seen.prompt()) {
        answer if answer.prompt_tokens > 2000 && answer.finish_reason == "stop" => {
            Answer::status(500, "out of luck")
        }
        whole => whole.send(),
    });
    let rows = server
        .run("--targets 3000,6000")
        .exits(0)
        .says("is unknown: HTTP 500 from /v1/chat/completions: out of luck")
        .stages();
    assert!(rows.iter().all(|row| row["status"] == "ok" && row["recall"]["start"].is_null()));
}
