//! Streams and bodies of each shape, with no server.

use serde_json::{Value, json};

use super::{Decoder, Recipient, left_out, write};
use crate::record::{Api, Dialect, Failure, FailureKind, Reply};
use crate::server::message::{Message, Said, ToolCall};
use crate::server::output::Output;
use crate::server::request::Request;

/// An event every tenth of a second.
fn decode(dialect: Dialect, events: &[Value]) -> Result<(Reply, Output), Failure> {
    let mut decoder = Decoder::new(8, &str::to_owned);
    for (tenths, event) in (1..).zip(events) {
        let line = match dialect {
            Dialect::Ollama => format!("{event}\n"),
            _ => format!("data: {event}\n\n"),
        };
        decoder.push(f64::from(tenths) / 10.0, line.as_bytes())?;
    }
    decoder.finish(0.01)
}

fn three_words_then(last: Value) -> Vec<Value> {
    let word = |text| json!({"choices": [{"delta": {"content": text}}]});
    let end = json!({"choices": [{"delta": {}, "finish_reason": "length"}]});
    vec![word("one"), word(" two"), word(" three"), end, last]
}

fn recipient(dialect: Dialect, extra_body: Value) -> Recipient {
    let settings = json!({
        "api": "chat", "temperature": 0.7, "seed": 1, "extra_body": extra_body, "header_names": [],
    });
    let settings = serde_json::from_value(settings).unwrap();
    Recipient { refused_fields: vec!["seed".into()], ..Recipient::new(dialect, None, settings) }
}

fn body(dialect: Dialect, request: &Request, extra_body: Value) -> Value {
    let to = recipient(dialect, extra_body);
    to.seal(write(&to, request))
}

#[test]
fn each_way_of_counting_gives_the_whole_prompt_and_its_cached_part() {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 3});
    let details = json!({"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 90}});
    for (last, counts) in [
        (json!({"usage": details}), (Some(100), Some(90))),
        (json!({"timings": {"prompt_n": 10, "cache_n": 90}}), (Some(100), Some(90))),
        (json!({"usage": usage, "timings": {"prompt_n": 10}}), (Some(100), Some(90))),
        (json!({"usage": {"prompt_tokens": 100, "cached_tokens": 90}}), (Some(100), Some(90))),
        (
            json!({"usage": {"prompt_tokens": 100, "prompt_cache_hit_tokens": 90}}),
            (Some(100), Some(90)),
        ),
        (
            json!({"done": true, "prompt_eval_count": 100, "prompt_eval_cached_count": 90}),
            (Some(100), Some(90)),
        ),
        (
            json!({"type": "message_delta", "usage": {"input_tokens": 4, "cache_creation_input_tokens": 6, "cache_read_input_tokens": 90}}),
            (Some(100), Some(90)),
        ),
        (
            json!({"type": "response.completed", "response": {"status": "completed", "usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 90}}}}),
            (Some(100), Some(90)),
        ),
        (json!({"usage": usage}), (Some(100), None)),
        (json!({"usage": {"prompt_tokens": 0, "completion_tokens": 0}}), (None, None)),
    ] {
        let (reply, output) = decode(Dialect::Openai, &three_words_then(last.clone())).unwrap();
        assert_eq!((reply.prompt_tokens, reply.cached_tokens), counts, "{last}");
        assert_eq!((output.answer(), reply.client.first_token_s), ("one two three", Some(0.1)));
        assert_ne!(reply.output_tokens, Some(0));
    }
}

#[test]
fn drafts_are_read_under_every_servers_names() {
    let vllm = json!({"num_draft_tokens": 8, "num_accepted_draft_tokens": 6});
    let sglang = json!({"spec_num_proposed_drafts": 8, "spec_num_correct_drafts": 6});
    for last in [
        json!({"timings": {"draft_n": 8, "draft_n_accepted": 6}}),
        json!({"metrics": {"speculative_decoding": vllm}}),
        json!({"sglext": {"spec_tokens_details": sglang}}),
    ] {
        let drafts = decode(Dialect::Openai, &three_words_then(last)).unwrap().0.drafts.unwrap();
        assert_eq!((drafts.proposed, drafts.accepted), (8, 6));
    }
}

#[test]
fn ollama_gives_its_times_in_nanoseconds_and_no_cached_count() {
    let done = json!({
        "done": true, "prompt_eval_count": 100, "eval_count": 2,
        "prompt_eval_duration": 5e8, "eval_duration": 25e7, "total_duration": 1e9,
    });
    let events =
        [json!({"message": {"thinking": "hm"}}), json!({"message": {"content": "4"}}), done];
    let (reply, _) = decode(Dialect::Ollama, &events).unwrap();
    let clock = reply.server;
    assert_eq!([clock.prefill_s, clock.decode_s, clock.waiting_s], [0.5, 0.25, 0.25].map(Some));
    assert_eq!((reply.prompt_tokens, reply.cached_tokens), (Some(100), None));
    assert_eq!((reply.reasoned, reply.client.first_answer_s), (true, Some(0.2)));
}

#[test]
fn a_stream_that_does_not_end_well_is_no_reply() {
    let words = &three_words_then(Value::Null)[..3];
    let failure = |last: &[Value]| decode(Dialect::Vllm, &[words, last].concat()).unwrap_err().kind;
    assert_eq!(failure(&[]), FailureKind::Disconnected);
    assert_eq!(failure(&[json!({"choices": [{"finish_reason": "abort"}]})]), FailureKind::Other);
    let too_long = json!({"error": {"message": "the request exceeds the available context size"}});
    assert_eq!(failure(&[too_long]), FailureKind::Overflow);
}

#[test]
fn a_reply_goes_back_in_each_wires_own_form() {
    let call = ToolCall { id: "1".into(), name: "f".into(), arguments: r#"{"a": 1}"#.into() };
    let said = Said {
        content: "so".into(),
        reasoning: "hm".into(),
        reasoning_key: "reasoning",
        tool_calls: vec![call],
        ..Said::default()
    };
    let request = Request { messages: vec![Message::Assistant(said)], ..Request::default() };
    let sent = |dialect, pointer| {
        body(dialect, &request, json!({}))["messages"][0].pointer(pointer).cloned().unwrap()
    };
    let arguments = "/tool_calls/0/function/arguments";
    assert_eq!(sent(Dialect::Vllm, "/reasoning"), "hm");
    assert_eq!(sent(Dialect::Vllm, arguments), r#"{"a": 1}"#);
    assert_eq!(sent(Dialect::Ollama, "/thinking"), "hm");
    assert_eq!(sent(Dialect::Ollama, arguments), json!({"a": 1}));
}

#[test]
fn refused_fields_stay_out_and_the_extra_body_has_the_last_word() {
    let request = Request { max_tokens: 5, force_length: true, ..Request::from_user("Hi") };
    let chat = body(Dialect::Vllm, &request, json!({"temperature": null, "top_k": 1}));
    assert_eq!((chat.get("seed"), chat.get("temperature")), (None, None));
    assert_eq!([&chat["top_k"], &chat["min_tokens"]], [1, 5]);
    let native = body(Dialect::Ollama, &request, json!({"options": {"num_ctx": 9}}));
    assert_eq!([&native["options"]["num_ctx"], &native["options"]["num_predict"]], [9, 5]);
}

#[test]
fn a_capture_keeps_its_fields_under_a_nonce_that_leads_its_text_and_its_tools() {
    let parts = json!([{"type": "input_audio"}, {"type": "text", "text": "Hi"}]);
    let captured = json!({
        "model": "theirs", "top_p": 0.5, "tools": [{"function": {"name": "f"}}],
        "messages": [{"role": "user", "content": parts}],
    });
    let request =
        Request::from_capture(Api::Chat, serde_json::from_value(captured).unwrap(), Some(0xab));
    let sent = body(Dialect::Openai, &request, json!({}));
    assert_eq!(sent["messages"][0]["content"][1]["text"], "Run 000000ab.\n\nHi");
    assert_eq!(sent["tools"][0]["function"]["name"], "run_000000ab");
    assert_eq!((sent.get("model"), &sent["top_p"]), (None, &json!(0.5)));
    assert!(left_out(&recipient(Dialect::Openai, json!({})), &request).is_none());
    assert!(left_out(&recipient(Dialect::Ollama, json!({})), &request).is_some());
}

#[test]
fn reasoning_goes_back_with_its_seal_in_the_agents_protocols() {
    let piece = |delta| json!({"type": "content_block_delta", "delta": delta});
    let of_messages = [
        piece(json!({"type": "thinking_delta", "thinking": "hm"})),
        piece(json!({"type": "signature_delta", "signature": "s"})),
        piece(json!({"type": "text_delta", "text": "4"})),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
    ];
    let item = json!({"type": "reasoning", "id": "r", "encrypted_content": "s"});
    let of_responses = [
        json!({"type": "response.reasoning_text.delta", "delta": "hm"}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.output_text.delta", "delta": "4"}),
        json!({"type": "response.completed", "response": {"status": "completed"}}),
    ];
    let thinking = json!({"type": "thinking", "thinking": "hm", "signature": "s"});
    for (api, events, place, sent_back) in [
        (Api::Messages, of_messages, "/messages/0/content/0", thinking),
        (Api::Responses, of_responses, "/input/0", item),
    ] {
        let (reply, output) = decode(Dialect::Openai, &events).unwrap();
        assert_eq!(
            (reply.client.first_token_s, reply.client.first_answer_s, output.answer()),
            (Some(0.1), Some(0.3), "4")
        );
        let mut to = recipient(Dialect::Openai, json!({}));
        to.settings.api = api;
        let request = Request { messages: vec![output.as_message()], ..Request::default() };
        assert_eq!(to.seal(write(&to, &request)).pointer(place), Some(&sent_back));
    }
}

#[test]
fn errors_give_their_innermost_words_and_a_dead_runner_is_a_crash() {
    let provider = json!({"error": {"message": "The model is tired."}}).to_string();
    let failure = |event| decode(Dialect::Openai, &[event]).unwrap_err();
    let wrapped = failure(
        json!({"error": {"message": "Provider returned error", "metadata": {"raw": provider}}}),
    );
    assert!(wrapped.message.ends_with("The model is tired."));
    assert_eq!(
        failure(json!({"error": "llama-server process has terminated"})).kind,
        FailureKind::Crashed
    );
    assert!(!failure(json!({"error": {"code": 500, "message": "Compute error."}})).is_refusal);
}
