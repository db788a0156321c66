//! What hosted models, gateways and servers that cannot be run here send.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::rig::*;

fn at_base(base: &'static str, listing: Value) -> Scripted {
    let model = FakeModel::default();
    Scripted::start(move |seen| match seen.path.strip_prefix(base) {
        Some("/models") if !listing.is_null() => Answer::status(200, json!({"data": [listing]})),
        Some("/chat/completions") if seen.body["messages"].is_null() => {
            Answer::status(400, "no messages")
        }
        Some("/chat/completions") => model.answer(seen, Completion::send),
        _ if seen.path == "/props" => Answer::status(
            200,
            json!({"n_ctx": 3000, "default_generation_settings": {"n_ctx": 3000}}),
        ),
        _ => Answer::status(404, "Not Found"),
    })
}

#[test]
fn a_base_without_v1_is_found_and_a_wrong_one_is_named() {
    for listing in [json!({"id": "m"}), Value::Null] {
        let server = at_base("/v1beta/openai", listing);
        let run = |path| {
            Case::new().run(&format!("run {}{path} --targets 500 --output-tokens 16", server.url))
        };
        run("/v1beta/openai").exits(0);
        run("/v1beta/openai/chat/completions").exits(0);
        run("/elsewhere").exits(125).says("HTTP 404 from /elsewhere/v1/chat/completions");
    }
}

#[test]
fn koboldcpp_and_tabbyapi_are_named_with_their_windows() {
    for (owner, name) in [("koboldcpp", "KoboldCpp"), ("tabbyAPI", "TabbyAPI")] {
        at_base("/v1", json!({"id": "m", "owned_by": owner}))
            .run("--targets 500")
            .exits(0)
            .says(&format!("{name}, m, window 3,000"));
    }
}

#[test]
fn a_refusal_that_depends_on_length_is_a_limit_in_any_words_and_nothing_else_is() {
    let in_the_stream =
        || Answer::status(200, "data: {\"error\": {\"message\": \"No can do.\"}}\n\n");
    for refusal in [|| Answer::status(400, "No can do."), in_the_stream] {
        let server = Scripted::openai(
            move |_, it| if it.prompt_tokens > 6000 { refusal() } else { it.send() },
        );
        let top = &server.run("--targets 3000,9000").exits(0).says("No can do").stages()[1];
        assert_within(&top["effective_depth"], 5800.0..=6000.0);
    }
    let broken = Scripted::openai(|_, it| {
        if it.prompt_tokens > 6000 { Answer::status(500, "Oops.") } else { it.send() }
    });
    let is_spent = AtomicBool::new(false);
    let out_of_credit = Scripted::openai(move |_, it| {
        match is_spent.fetch_or(it.prompt_tokens > 6000, Ordering::SeqCst)
            || it.prompt_tokens > 6000
        {
            true => Answer::status(400, "No credit."),
            false => it.send(),
        }
    });
    for server in [broken, out_of_credit] {
        assert_eq!(server.run("--targets 3000,9000").exits(1).stages()[1]["status"], "failed");
    }
}

#[test]
fn a_least_limit_on_the_reply_is_met_whether_or_not_it_is_named() {
    for words in ["max_tokens must be at least 16", "Bad request."] {
        let server = Scripted::openai(move |_, it| {
            if it.words.len() < 16 { Answer::status(400, words) } else { it.send() }
        });
        assert!(!has_finding(&server.run("--targets 500").exits(0).stages(), "field_dropped"));
    }
}

#[test]
fn output_that_is_not_plain_text_is_not_credited_to_the_time_of_what_is() {
    let parts = |word| json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": word}]}]});
    let unknown = |word| json!({"musing": word});
    type Shape = fn(String) -> Value;
    let shapes: [(Shape, _); 4] = [
        (parts, json!({"completion_tokens": 48})),
        (unknown, json!({"completion_tokens": 48})),
        (
            |_| json!({}),
            json!({"completion_tokens": 16, "completion_tokens_details": {"reasoning_tokens": 32}}),
        ),
        (|_| json!({}), json!({"completion_tokens": 16, "total_tokens": 48})),
    ];
    for (thought, usage) in shapes {
        let server = Scripted::openai(move |_, it| {
            if it.words.len() < 48 {
                return it.send();
            }
            let mut usage = usage.clone();
            usage["prompt_tokens"] = it.prompt_tokens.into();
            usage["total_tokens"] =
                usage["total_tokens"].as_u64().map(|made| made + it.prompt_tokens).into();
            let deltas = it.words.into_iter().zip(0..).map(move |(word, at)| {
                if at < 32 { thought(word) } else { json!({"content": word}) }
            });
            let end = json!({"choices": [{"finish_reason": "stop"}], "usage": usage});
            let events = deltas.map(|delta| json!({"choices": [{"delta": delta}]})).chain([end]);
            Answer::stream(
                events.zip(1..).map(|(event, at)| {
                    (Duration::from_millis(10) * at, format!("data: {event}\n\n"))
                }),
            )
        });
        let ran = Case::new()
            .run(&format!("run {} --targets 0 --samples 1 --output-tokens 48", server.url))
            .exits(0);
        // Crediting all 48 to the last 16 would give 300.
        assert_within(&ran.stages()[0]["decode_tps"]["median"], 50.0..=180.0);
        assert_eq!(ran.samples().last().unwrap()["reply"]["finish_reason"], "length");
    }
}
