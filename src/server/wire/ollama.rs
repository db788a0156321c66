//! Ollama's native API: its `/v1` can neither set the window nor refuse to cut a prompt.

use serde_json::{Value, json};

use super::body::{Body, Recipient};
use super::openai;
use super::prompt::prompt_fields;
use super::reading::SoFar;
use crate::record::Api;
use crate::server::json::{object, seconds, string};
use crate::server::request::Request;

pub fn write(to: &Recipient, request: &Request) -> Body {
    let mut required = prompt_fields(to, request);
    required
        .get_mut("messages")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .for_each(make_native);
    let mut options = json!({
        "num_predict": to.reply_limit(request),
        "temperature": request.temperature,
        "seed": to.settings.seed,
    });
    // The same on every request: a change reloads the model and empties its cache.
    if let Some(window) = to.settings.window {
        options["num_ctx"] = window.into();
    }
    required.extend(object(
        json!({"stream": true, "truncate": false, "shift": false, "options": options}),
    ));
    if request.wants_probabilities {
        required.extend(object(json!({"logprobs": true, "top_logprobs": openai::TOP_CHOICES})));
    }
    let is_raw = to.api(request) == Api::Completion;
    required.extend(is_raw.then(|| ("raw".into(), true.into())));
    Body {
        path: if is_raw { "/api/generate" } else { "/api/chat" }.into(),
        required,
        optional: Default::default(),
    }
}

/// The native API takes text and images apart, and a tool's arguments as an object.
fn make_native(message: &mut Value) {
    if let Some(parts) = message["content"].as_array().cloned() {
        message["images"] = parts.iter().filter_map(inline_image).collect();
        message["content"] =
            parts.iter().filter_map(|part| part["text"].as_str()).collect::<String>().into();
    }
    if let Some(reasoning) = string(&message["reasoning_content"]).or(string(&message["reasoning"]))
    {
        message["thinking"] = reasoning.into();
    }
    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    for arguments in calls.filter_map(|call| call.pointer_mut("/function/arguments")) {
        if let Some(parsed) = arguments.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            *arguments = parsed;
        }
    }
}

pub fn left_out(request: &Request) -> Option<&'static str> {
    let mut parts = request.captured_messages().filter_map(|it| it["content"].as_array()).flatten();
    let is_lost = |part: &Value| !part["text"].is_string() && inline_image(part).is_none();
    parts.any(is_lost).then_some("sound, a file or a picture's address")
}

fn inline_image(part: &Value) -> Option<&str> {
    Some(part["image_url"]["url"].as_str()?.split_once("base64,")?.1)
}

pub fn read(event: &Value, so_far: &mut SoFar) {
    so_far.output.said.reasoning_key = "thinking";
    openai::read_tool_calls(&event["message"], so_far);
    openai::read_probabilities(&event["logprobs"], &mut so_far.output);
    let text = |chat: &str, completion: &str| {
        event["message"][chat].as_str().or(event[completion].as_str()).unwrap_or_default()
    };
    so_far.output.push(so_far.seconds, text("thinking", "thinking"), text("content", "response"));
    if event["done"] != true {
        return;
    }
    so_far.ended = true;
    let reply = &mut so_far.reply;
    reply.finish_reason = string(&event["done_reason"]).or(Some("stop".into()));
    // This includes cached tokens, although its duration covers only the computed ones.
    reply.prompt_tokens = event["prompt_eval_count"].as_u64();
    reply.cached_tokens = event["prompt_eval_cached_count"].as_u64();
    reply.output_tokens = event["eval_count"].as_u64();
    let duration = |name: &str| seconds(&event[name], 1e9);
    let (prefill, decode) = (duration("prompt_eval_duration"), duration("eval_duration"));
    let waiting = duration("total_duration")
        .map(|total| total - prefill.unwrap_or(0.0) - decode.unwrap_or(0.0));
    (reply.server.prefill_s, reply.server.decode_s, reply.server.waiting_s) =
        (prefill, decode, waiting);
}
