//! Caches that no real server here can be made to have.

use std::sync::Mutex;

use serde_json::json;

use crate::cache::{assert_verdict, row};
use crate::rig::*;

fn patterns(server: &Scripted, names: &str) -> Ran {
    Case::new().run(&format!(
        "cache {} --targets 5000 --regenerate-tokens 80 --patterns {names}",
        server.url
    ))
}

#[test]
fn an_answer_from_another_conversation_fails_the_run_at_once() {
    let first_prompt = Mutex::new(None);
    let server = Scripted::openai(move |seen, completion| match completion.prompt_tokens {
        ..3000 => completion.send(),
        _ => completion.reading(first_prompt.lock().unwrap().get_or_insert(seen.prompt())).send(),
    });
    let rows = patterns(&server, "switch,tools")
        .exits(1)
        .says("The cache gives wrong answers")
        .says("another conversation")
        .cache_rows();
    assert_eq!(row(&rows, "tools")["status"], "skipped");
}

#[test]
fn wrong_when_warm_fails_only_on_three_fresh_codes() {
    for (wrong_answers, code, message) in
        [(u32::MAX, 1, "three fresh codes in a row"), (1, 0, "fresh codes did not confirm it")]
    {
        let left = Mutex::new(wrong_answers);
        let server = Scripted::openai(move |seen, completion| {
            let mut left = left.lock().unwrap();
            let spoil = completion.cached_tokens > Some(3000) && *left > 0;
            *left -= u32::from(spoil);
            if spoil {
                completion.saying("No idea.").send()
            } else {
                completion.reading(&seen.prompt()).send()
            }
        });
        let ran = patterns(&server, "repeat").exits(code);
        if code == 0 {
            ran.notes(message)
        } else {
            ran.says(message)
        };
    }
}

#[test]
fn whole_blocks_and_a_hit_on_the_third_try_are_no_faults() {
    let warm_requests = Mutex::new(0);
    let server = Scripted::openai(move |_, completion| {
        let mut warm = warm_requests.lock().unwrap();
        *warm += u32::from(completion.cached_tokens > Some(3000));
        Completion {
            cached_tokens: completion
                .cached_tokens
                .map(|cached| if *warm == 1 { 0 } else { cached / 256 * 256 }),
            ..completion
        }
        .send()
    });
    let rows = patterns(&server, "repeat,grow,turn,edit")
        .exits(0)
        .notes("whole blocks of 256 tokens")
        .notes("once it has come twice")
        .cache_rows();
    assert!(rows[1]["reuse"] == "lost" && !has_finding(&rows, "cache_lost"));
}

#[test]
fn without_a_count_time_decides_or_nothing_does() {
    let timed = |ms: fn(&Completion) -> u64| {
        Scripted::openai(move |_, completion| {
            let ms = 0.2 + ms(&completion) as f64 * 0.03;
            Completion { cached_tokens: None, ..completion.claiming(ms, 1.0) }.send()
        })
    };
    let rows =
        patterns(&timed(|whole| whole.prompt_tokens - whole.cached_tokens.unwrap()), "repeat,turn")
            .exits(0)
            .cache_rows();
    assert_verdict(row(&rows, "turn"), "full", json!(null));
    assert_eq!((&rows[2]["reuse_source"], &rows[2]["cache_n"]), (&json!("inferred"), &json!(null)));
    patterns(&timed(|whole| whole.prompt_tokens), "repeat,turn")
        .exits(1)
        .says("does not show its rendered prompt");
    patterns(&timed(|_| 0), "repeat,turn").exits(125).says("Whether the cache works is unknown");
}

#[test]
fn captured_requests_keep_their_key_order_and_their_pictures() {
    let (case, server) = (Case::new(), Scripted::openai(|_, completion| completion.send()));
    let picture = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}});
    let body = json!({"tools": [{"z": 1, "a": 2}], "messages": [{"content": [picture, {"type": "text", "text": "What is it?"}], "role": "user"}]});
    case.write("batch.jsonl", json!({"custom_id": "1", "body": body}).to_string());
    case.run(&format!("cache {} --requests batch.jsonl", server.url));
    let mut sent = server.generations().pop().unwrap().body;
    let own_tool = sent["tools"].as_array_mut().unwrap().remove(0);
    let nonce = own_tool["function"]["name"].as_str().unwrap().strip_prefix("run_").unwrap();
    let text = &mut sent["messages"][0]["content"][1]["text"];
    *text = text.as_str().unwrap().strip_prefix(&format!("Run {nonce}.\n\n")).unwrap().into();
    assert!(sent.to_string().starts_with(body.to_string().trim_end_matches('}')));
}

#[test]
fn time_takes_over_from_a_counter_that_it_contradicts() {
    let server = Scripted::openai(|_, completion| {
        let as_if_cold = 0.4 + completion.prompt_tokens as f64 * 0.08;
        completion.claiming(as_if_cold, 1.0).send()
    });
    let rows = patterns(&server, "repeat,grow").exits(1).says("contradict each other").cache_rows();
    let grow = row(&rows, "grow");
    assert_eq!(
        json!([grow["cache_n"], grow["reuse"], grow["reuse_source"]]),
        json!([null, "lost", "inferred"])
    );
}

#[test]
fn large_blocks_are_rounding_and_a_cache_that_holds_no_more_is_not() {
    let blocks: fn(u64) -> u64 = |shared| shared / 8320 * 8320;
    for (reuse, status) in [(blocks, 0), (|shared| shared.min(16_640), 1)] {
        let server = Scripted::openai(move |_, whole| {
            Completion { cached_tokens: whole.cached_tokens.map(reuse), ..whole }.send()
        });
        let flags = "--targets 22000 --patterns repeat,grow";
        Case::new().run(&format!("cache {} {flags}", server.url)).exits(status);
    }
}

#[test]
fn a_reply_that_is_always_computed_again_is_in_the_headline() {
    let last_prompt = Mutex::new(0);
    let server = Scripted::openai(move |_, whole| {
        let held = std::mem::replace(&mut *last_prompt.lock().unwrap(), whole.prompt_tokens);
        Completion { cached_tokens: whole.cached_tokens.map(|shared| shared.min(held)), ..whole }
            .send()
    });
    patterns(&server, "turn").exits(0).says("Replies are computed again in turn.");
}

#[test]
fn a_second_turn_that_is_wrong_only_when_warm_is_confirmed() {
    // Its cache holds every conversation, but spoils one that goes on.
    let openings = Mutex::new(std::collections::HashSet::new());
    let server = Scripted::openai(move |seen, completion| {
        match openings.lock().unwrap().insert(seen.prompt()[..20].to_owned()) {
            true => completion.reading(&seen.prompt()).send(),
            false => completion.saying("No idea.").send(),
        }
    });
    patterns(&server, "switch").exits(1).says("three fresh codes in a row");
}

#[test]
fn a_side_that_fails_a_pattern_is_never_the_same() {
    let healthy = Scripted::openai(|_, completion| completion.send());
    let broken = Scripted::openai(|seen, completion| {
        if seen.body["messages"][1].is_null() { completion.send() } else { Answer::status(500, "") }
    });
    let ran = Case::new().run(&format!(
        "compare {} {} --targets 5000 --patterns repeat,turn",
        healthy.url, broken.url
    ));
    assert_eq!(
        ran.exits(125).says("fails in `turn`").json("compare.json")["verdict"],
        "inconclusive"
    );
}
