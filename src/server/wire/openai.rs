//! OpenAI's chat and completion APIs.

use serde_json::{Value, json};

use super::body::{Body, Recipient};
use super::prompt::prompt_fields;
use super::reading::SoFar;
use crate::record::Api;
use crate::server::json::{object, string};
use crate::server::output::Output;
use crate::server::request::Request;

const TOP_CHOICES: u64 = 10;
/// More than any reply has; it keeps a wild index from taking memory.
const MOST_TOOL_CALLS: u64 = 64;

pub fn write(to: &Recipient, request: &Request) -> Body {
    let mut required = prompt_fields(to, request);
    let length_field =
        if to.refused("max_tokens") { "max_completion_tokens" } else { "max_tokens" };
    required.extend(object(json!({length_field: request.max_tokens, "stream": true})));
    let mut optional = object(json!({
            "stream_options": {"include_usage": true},
        "temperature": request.temperature,
    }));
    optional.extend(to.dialect.gets_a_seed().then(|| ("seed".into(), to.settings.seed.into())));
    if request.force_length {
        optional.insert("ignore_eos".into(), true.into());
        // Under `ignore_eos` alone, vLLM goes on making end tokens, which have no text to time.
        if !to.dialect.is_llama_cpp() {
            optional.insert("min_tokens".into(), request.max_tokens.into());
        }
    }
    if request.wants_probabilities {
        optional.extend(object(json!({"logprobs": true, "top_logprobs": TOP_CHOICES})));
    }
    let path = match to.settings.api {
        Api::Chat => "/v1/chat/completions",
        Api::Completion => "/v1/completions",
    };
    Body { path, required, optional }
}

pub fn left_out(request: &Request) -> Option<&'static str> {
    let has_pictures = request.captured_messages().any(|message| message["images"][0].is_string());
    has_pictures.then_some("pictures in Ollama's own form")
}

pub fn read(event: &Value, so_far: &mut SoFar) {
    let choice = &event["choices"][0];
    // A server that ignores `stream` sends one whole message.
    let delta = choice.get("delta").unwrap_or(&choice["message"]);
    let first = |places: [&Value; 2]| places.into_iter().find_map(string).unwrap_or_default();
    let reasoning = first([&delta["reasoning_content"], &delta["reasoning"]]);
    if !reasoning.is_empty() {
        so_far.output.said.reasoning_key =
            if delta["reasoning_content"].is_string() { "reasoning_content" } else { "reasoning" };
    }
    read_tool_calls(delta, &mut so_far.output);
    read_probabilities(&choice["logprobs"]["content"], &mut so_far.output);
    so_far.output.push(so_far.seconds, &reasoning, &first([&delta["content"], &choice["text"]]));
    let (reply, usage) = (&mut so_far.reply, &event["usage"]);
    so_far.output.model = so_far.output.model.take().or_else(|| string(&event["model"]));
    so_far.output.reasoning_tokens = usage["completion_tokens_details"]["reasoning_tokens"]
        .as_u64()
        .unwrap_or(so_far.output.reasoning_tokens);
    reply.finish_reason = string(&choice["finish_reason"]).or(reply.finish_reason.take());
    reply.prompt_tokens = usage["prompt_tokens"].as_u64().or(reply.prompt_tokens);
    reply.output_tokens = usage["completion_tokens"].as_u64().or(reply.output_tokens);
    reply.cached_tokens =
        usage["prompt_tokens_details"]["cached_tokens"].as_u64().or(reply.cached_tokens);
    if reply.fingerprint.is_none() {
        reply.fingerprint = string(&event["system_fingerprint"]);
    }
}

/// Ollama sends each call whole, with its arguments as an object.
pub fn read_tool_calls(delta: &Value, output: &mut Output) {
    for part in delta["tool_calls"].as_array().into_iter().flatten() {
        let index = part["index"]
            .as_u64()
            .unwrap_or(output.said.tool_calls.len() as u64)
            .min(MOST_TOOL_CALLS) as usize;
        if index >= output.said.tool_calls.len() {
            output.said.tool_calls.resize_with(index + 1, Default::default);
        }
        let (call, function) = (&mut output.said.tool_calls[index], &part["function"]);
        call.id = string(&part["id"]).unwrap_or(std::mem::take(&mut call.id));
        call.name = string(&function["name"]).unwrap_or(std::mem::take(&mut call.name));
        match &function["arguments"] {
            Value::String(piece) => call.arguments.push_str(piece),
            whole @ Value::Object(_) => call.arguments = whole.to_string(),
            _ => {}
        }
    }
}

fn read_probabilities(tokens: &Value, output: &mut Output) {
    for token in tokens.as_array().into_iter().flatten() {
        output.token_ids.extend(token["id"].as_u64().map(|id| id as u32));
        if output.first_choices.is_empty() {
            let choice = |choice: &Value| {
                Some((choice["token"].as_str()?.to_owned(), choice["logprob"].as_f64()?.exp()))
            };
            output.first_choices =
                token["top_logprobs"].as_array().into_iter().flatten().filter_map(choice).collect();
        }
    }
}
