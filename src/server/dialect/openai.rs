//! The OpenAI-compatible API, which is all that mlx-lm and TensorRT-LLM need.

use serde_json::{Map, Value, json};

use super::{Wire, object, string};
use crate::record::{Api, Identity};
use crate::server::stream::Reading;
use crate::server::{Output, Request, Server};

const TOP_CHOICES: u64 = 10;
/// More than any reply has; it keeps a wild index from taking memory.
const MOST_TOOL_CALLS: u64 = 64;

pub fn model_field(server: &Server) -> Map<String, Value> {
    server.model.iter().map(|model| ("model".into(), model.as_str().into())).collect()
}

/// The model and the prompt, as both generating and tokenizing take them.
pub fn prompt_fields(server: &Server, request: &Request) -> Map<String, Value> {
    let mut fields = request.fields_to_send();
    fields.extend(model_field(server));
    match server.settings.api {
        Api::Chat => fields.insert("messages".into(), request.messages_to_send().into()),
        Api::Completion => fields.insert("prompt".into(), request.plain_text().into()),
    };
    fields
}

pub fn wire(server: &Server, request: &Request) -> Wire {
    let mut required = prompt_fields(server, request);
    let length_field =
        if server.refused("max_tokens") { "max_completion_tokens" } else { "max_tokens" };
    required.extend(object(json!({length_field: request.max_tokens, "stream": true})));
    let mut optional = object(json!({
    "stream_options": {"include_usage": true},
    "temperature": request.temperature,
    }));
    optional
        .extend(server.dialect.gets_a_seed().then(|| ("seed".into(), server.settings.seed.into())));
    if request.force_length {
        optional.insert("ignore_eos".into(), true.into());
        // Under `ignore_eos` alone, vLLM goes on making end tokens, which have no text to time.
        if !server.dialect.is_llama_cpp() {
            optional.insert("min_tokens".into(), request.max_tokens.into());
        }
    }
    if request.wants_probabilities {
        optional.extend(object(json!({"logprobs": true, "top_logprobs": TOP_CHOICES})));
    }
    let path = match server.settings.api {
        Api::Chat => "/v1/chat/completions",
        Api::Completion => "/v1/completions",
    };
    Wire { path, required, optional }
}

pub fn read(event: &Value, reading: &mut Reading) {
    let choice = &event["choices"][0];
    // A server that ignores `stream` sends one whole message.
    let delta = choice.get("delta").unwrap_or(&choice["message"]);
    let first = |places: [&Value; 2]| places.into_iter().find_map(string).unwrap_or_default();
    let reasoning = first([&delta["reasoning_content"], &delta["reasoning"]]);
    if !reasoning.is_empty() {
        reading.output.reasoning_key =
            if delta["reasoning_content"].is_string() { "reasoning_content" } else { "reasoning" };
    }
    read_tool_calls(delta, &mut reading.output);
    read_probabilities(&choice["logprobs"]["content"], &mut reading.output);
    reading.output.push(reading.seconds, &reasoning, &first([&delta["content"], &choice["text"]]));
    let (reply, usage) = (&mut reading.reply, &event["usage"]);
    reading.output.model = reading.output.model.take().or_else(|| string(&event["model"]));
    reading.output.reasoning_tokens = usage["completion_tokens_details"]["reasoning_tokens"]
        .as_u64()
        .unwrap_or(reading.output.reasoning_tokens);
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
        let index =
            part["index"].as_u64().unwrap_or(output.tool_calls.len() as u64).min(MOST_TOOL_CALLS)
                as usize;
        if index >= output.tool_calls.len() {
            output.tool_calls.resize_with(index + 1, Default::default);
        }
        let (call, function) = (&mut output.tool_calls[index], &part["function"]);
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

/// mlx-lm reports its prefill as `: keepalive 513/514`.
pub fn read_comment(comment: &str, reading: &mut Reading) {
    let counts = comment.strip_prefix("keepalive ").and_then(|counts| counts.split_once('/'));
    if let Some((Ok(done), Ok(total))) = counts.map(|(done, total)| (done.parse(), total.parse())) {
        reading.set_prefill(done, total);
    }
}

pub async fn describe(server: &Server) -> Identity {
    let listing = server.http.peek(server.http.url("/v1/models")).await;
    let models = listing["data"].as_array().map_or(&[][..], Vec::as_slice);
    let entry = match (&server.model, models) {
        (Some(id), _) => models.iter().find(|model| model["id"] == **id),
        // mlx-lm lists the model that it was started with by its path, after those in its cache.
        (None, [.., last]) if last["id"].as_str().is_some_and(|id| id.starts_with('/')) => {
            Some(last)
        }
        (None, [only]) => Some(only),
        (None, _) => None,
    };
    let entry = entry.unwrap_or(&Value::Null);
    Identity {
        model: server.model.clone().or(string(&entry["id"])),
        window: entry["max_model_len"].as_u64(),
        trained_window: entry["meta"]["n_ctx_train"].as_u64(),
        ..Identity::default()
    }
}
