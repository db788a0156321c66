//! What was not seen to work does not exit with 0.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::rig::*;

#[test]
fn a_baseline_of_one_visit_catches_a_gross_slowdown_and_passes_no_doubtful_one() {
    let decoding = |ms: f64| Scripted::openai(move |_, reply| reply.claiming(1.0, ms).send());
    let (case, before) = (Case::new(), decoding(4.0));
    case.run(&format!("run {} --targets 600 --samples 1 --output-tokens 8", before.url)).exits(0);
    for (ms, code, words) in [
        (12.0, 1, "Regression"),
        (5.0, 125, "one round cannot tell that from noise"),
        (4.1, 0, "no change against out0 stands out"),
        (1.0, 0, "Improvement"),
    ] {
        let server = decoding(ms);
        case.run(&format!("compare out0 {} --gate decode", server.url)).exits(code).says(words);
    }
}

#[test]
fn a_capture_is_refused_where_a_part_of_its_prompt_would_be_left_out() {
    let (case, server) = (Case::new(), Scripted::openai(|_, completion| completion.send()));
    let messages = json!([{"role": "user", "content": "Hello"}]);
    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    let kept_as_text = json!({"tools": tools}).to_string();
    for (line, words) in [
        (
            json!({"instructions": "Be brief.", "messages": messages}),
            "`instructions` outside its messages",
        ),
        (json!({"input": messages, "previous_response_id": "r1"}), "previous_response_id"),
        (json!({"path": "/v1/messages", "body": "{\"messages\": [{"}), "not whole JSON"),
        (json!({"body": {"messages": messages}, "tools": tools}), "`tools` beside its body"),
        (json!({"messages": messages, "params": kept_as_text}), "`tools` under `params`"),
    ] {
        case.write("log.jsonl", format!("{}\n{line}", json!({"messages": messages})));
        case.run(&format!("cache {} --requests log.jsonl", server.url))
            .exits(2)
            .says("line 2")
            .says(words);
    }
    assert!(server.seen().is_empty());
    case.write(
        "log.jsonl",
        json!({"messages": [{"role": "user", "content": "See", "images": ["AAAA"]}]}).to_string(),
    );
    case.run(&format!("cache {} --requests log.jsonl", server.url))
        .exits(1)
        .says("which this server would not get");
}

#[test]
fn patterns_that_did_not_run_or_could_not_be_judged_give_no_verdict() {
    let refuses = Arc::new(AtomicBool::new(false));
    let is_refusing = refuses.clone();
    let server = Scripted::openai(move |_, completion| match is_refusing.load(Ordering::SeqCst) {
        true => Answer::status(401, ""),
        false => completion.send(),
    });
    let case = Case::with_config("[cache]\npatterns = ['repeat', 'grow', 'reasoning']");
    let command = format!("cache {} --targets 5k", server.url);
    let ran = case.run(&command).exits(0);
    case.run(&format!("{command} --patterns repeat,reasoning"))
        .exits(125)
        .says("reasoning could not be judged");
    let journal = fs::read_to_string(ran.folder.join("journal.jsonl")).unwrap();
    let first_trial = journal.find("trial_ended").unwrap();
    case.write(
        "out0/journal.jsonl",
        &journal[..first_trial + journal[first_trial..].find('\n').unwrap()],
    );
    refuses.store(true, Ordering::SeqCst);
    case.plain("resume out0", "out0").exits(125).says("grow and reasoning did not run");
}

#[test]
fn a_ladder_stops_where_its_server_changes() {
    let server = Scripted::openai(|_, completion| {
        let model = if completion.prompt_tokens > 3000 { "second" } else { "first" };
        Completion { extra: json!({"model": model}), ..completion }.send()
    });
    let ran = server
        .run("--targets 0,2k,4k,5k --samples 1")
        .exits(1)
        .says("it was first and is now second");
    assert_eq!(column(&ran.stages(), "status"), json!(["ok", "ok", "failed", "skipped"]));
    assert!(ran.folder.join("report.md").exists());
}
