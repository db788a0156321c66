//! The APIs that agents speak, on real llama.cpp, and captures of them.

use base64::Engine;
use serde_json::{Value, json};

use crate::rig::*;

#[test]
fn the_ladder_and_the_patterns_run_over_messages_and_responses() {
    let server = Running::start(&llama(9222, Model::Dense, "-c 16384"), &[]);
    let url = server.url.clone();
    let (case, proxy) = (Case::new(), Scripted::start(move |seen| Answer::forward(seen, &url)));
    for (api, how) in [("messages", "/v1/messages"), ("responses", " --api responses")] {
        let ran = case
            .run(&format!("run {}{how} --targets 0,7500 --output-tokens 16", proxy.url))
            .exits(0);
        let rows = ran.stages();
        assert_eq!(
            (&rows[1]["effective_depth"], &rows[1]["missed_tokens"]),
            (&json!(7500), &json!(0)),
            "{api}"
        );
        assert_eq!(rows[1]["prefill_tps"]["tokens"], 512);
        assert!(!has_finding(&rows, "shared_slots"));

        let patterns = "--patterns repeat,grow,turn,edit,system,switch";
        let rows = case
            .run(&format!("cache {}{how} --targets 5000 {patterns}", proxy.url))
            .exits(0)
            .cache_rows();
        assert!(
            rows[1..]
                .iter()
                .all(|row| row["cache_n"].as_u64() > Some(2000) && row["reuse"] != "lost")
        );
        assert!(proxy.seen().iter().any(|seen| seen.path == format!("/v1/{api}")));
    }
    assert!(!proxy.seen().iter().any(|seen| seen.path == "/v1/chat/completions"));
}

#[test]
fn tool_calls_go_back_in_each_protocols_own_form() {
    let server = Running::start(&llama(9222, Model::SmolLm2, "-c 4096 -np 1"), &[]);
    let (url, call) = (server.url.clone(), r#"{"wing":"north","size":"large","period":"morning"}"#);
    // The tiny model makes no call, so the first reply is scripted, and the real server reads it back.
    let proxy = Scripted::start(move |seen| {
        let events = match seen.path.as_str() {
            _ if seen.body["tool_choice"].is_null() => return Answer::forward(seen, &url),
            "/v1/messages" => vec![
                json!({"type": "content_block_start", "content_block": {"type": "tool_use", "id": "c1", "name": "book_room", "input": {}}}),
                json!({"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": call}}),
                json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
            ],
            _ => vec![
                json!({"type": "response.output_item.added", "item": {"type": "function_call", "call_id": "c1", "name": "book_room"}}),
                json!({"type": "response.function_call_arguments.delta", "delta": call}),
                json!({"type": "response.completed", "response": {"status": "completed"}}),
            ],
        };
        Answer::status(
            200,
            events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>(),
        )
    });
    for api in ["messages", "responses"] {
        let ran = Case::new()
            .run(&format!("cache {} --api {api} --targets 256 --patterns tools", proxy.url));
        assert_eq!(column(&ran.cache_rows(), "case"), json!(["as emitted", "re-sorted"]));
        assert_eq!(column(&ran.cache_rows(), "status"), json!(["ok", "ok"]));
    }
}

#[test]
fn compare_sets_two_protocols_of_one_server_against_each_other_and_finds_a_moved_system_message() {
    let server = Running::start(&llama(9222, Model::Dense, "-c 8192 -np 1"), &[]);
    let url = server.url.clone();
    let converter = Scripted::start(move |seen| {
        let mut seen = seen.clone();
        if let Some(messages) = seen
            .body
            .get_mut("messages")
            .and_then(Value::as_array_mut)
            .filter(|_| seen.path == "/v1/messages")
        {
            messages.sort_by_key(|message| message["role"] != "system");
        }
        Answer::forward(&seen, &url)
    });
    let entry = |api| format!("[servers.{api}]\nurl = '{}'\napi = '{api}'\n", converter.url);
    Case::with_config(&(entry("chat") + &entry("messages")))
        .run("compare chat messages --patterns turn,system --targets 5000")
        .exits(1)
        .says("messages recomputes")
        .says("in `system`");
}

#[test]
fn captures_are_replayed_over_their_own_api_from_each_kind_of_log() {
    let server = Running::start(&llama(9222, Model::Dense, "-c 8192 -np 1 --cache-ram 0"), &[]);
    let rules: String =
        (0..120).map(|rule| format!("Rule {rule} is about shelf {}.\n", rule * 7)).collect();
    let dialogue = |turns: usize| -> Value {
        let said = ["Tidy the shelves.", "Which ones?", "The top ones.", "Done.", "Thanks."];
        said[..2 * turns + 1]
            .iter()
            .zip(["user", "assistant"].iter().cycle())
            .map(|(text, role)| json!({"role": role, "content": text}))
            .collect()
    };
    let system = |turn| format!("It is 09:1{turn}.\n{rules}");
    let chat = |turn| {
        let mut all = dialogue(turn);
        all.as_array_mut().unwrap().insert(0, json!({"role": "system", "content": system(turn)}));
        json!({"messages": all, "min_tokens": 9})
    };
    let messages = |turn| json!({"system": [{"type": "text", "text": system(turn)}], "messages": dialogue(turn), "max_tokens": 99});
    let responses = |turn| json!({"instructions": system(turn), "input": [{"role": "user", "content": "Tidy the shelves."}]});
    let lines = |entry: &dyn Fn(usize) -> Value| {
        format!(
            "{}\n{}\n{}",
            entry(0),
            json!({"path": "/v1/embeddings", "body": {"input": "a"}}),
            entry(1)
        )
    };
    let har = |turn| json!({"request": {"method": "POST", "url": "http://a/v1/messages?beta=true", "postData": {"text": messages(turn).to_string()}}});
    let swapped = |turn| json!({"req_path": "/v1/responses", "req_body": base64::prelude::BASE64_STANDARD.encode(responses(turn).to_string())});
    let (case, get) =
        (Case::new(), json!({"request": {"method": "GET", "url": "http://a/v1/models"}}));
    for capture in [
        json!({"log": {"entries": [har(0), get, har(1)]}}).to_string(),
        lines(&swapped),
        lines(&messages),
        lines(&|turn| json!({"messages": {}, "proxy_server_request": chat(turn).to_string()})),
        lines(
            &|turn| json!({"call_type": "acompletion", "messages": chat(turn)["messages"], "model_parameters": {"top_p": 0.5}}),
        ),
    ] {
        case.write("log", &capture);
        let ran = case
            .run(&format!("cache {} --requests log", server.url))
            .exits(0)
            .says("looks like a clock")
            .says("no generation: 1 request");
        let rows = ran.cache_rows();
        assert_eq!(column(&rows, "blame"), json!([null, "client"]), "{}", &capture[..80]);
        assert_within(&rows[1]["missed_tokens"], 900.0..=1200.0);
    }
    case.write(
        "log",
        lines(&|turn| json!({"system": rules.repeat(2), "messages": dialogue(turn)})),
    );
    let forgetful =
        Running::start(&llama(9222, Model::Dense, "-c 8192 -np 1 --no-cache-prompt"), &[]);
    case.run(&format!("compare {} {} --requests log", server.url, forgetful.url))
        .exits(1)
        .says("in `replay (2)`");
}

#[test]
fn a_capture_for_an_api_that_the_server_lacks_is_a_mistake_of_usage() {
    let (case, server) = (Case::new(), Scripted::openai(|_, reply| reply.send()));
    let request = json!({"url": "/v1/responses", "body": {"input": "Tidy the shelves."}});
    case.write("asked.jsonl", format!("{request}\n{request}\n"));
    let replay = format!("cache {} --requests asked.jsonl", server.url);
    case.run(&replay).exits(2).says("does not answer the API");
}
