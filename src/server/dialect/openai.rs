//! The OpenAI-compatible API, which is all that mlx-lm and TensorRT-LLM need.

use serde_json::{Map, Value, json};

use super::{Facts, Wire, object, string};
use crate::record::{Api, Dialect};
use crate::server::stream::Reading;
use crate::server::{Request, Server};

/// The model and the prompt, as both generating and tokenizing take them.
pub fn prompt_fields(server: &Server, request: &Request) -> Map<String, Value> {
    let mut fields = Map::new();
    fields.extend(server.model.as_deref().map(|model| ("model".into(), model.into())));
    match server.settings.api {
        Api::Chat => fields.insert("messages".into(), request.messages.clone().into()),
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
        "seed": server.settings.seed,
    }));
    if request.force_length {
        optional.insert("ignore_eos".into(), true.into());
        // Under `ignore_eos` alone, vLLM goes on making end tokens, which have no text to time.
        if !matches!(server.dialect, Dialect::LlamaCpp | Dialect::IkLlamaCpp) {
            optional.insert("min_tokens".into(), request.max_tokens.into());
        }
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
    reading.output.push(reading.seconds, &reasoning, &first([&delta["content"], &choice["text"]]));
    let (reply, usage) = (&mut reading.reply, &event["usage"]);
    reply.finish_reason = string(&choice["finish_reason"]).or(reply.finish_reason.take());
    reply.prompt_tokens = usage["prompt_tokens"].as_u64().or(reply.prompt_tokens);
    reply.output_tokens = usage["completion_tokens"].as_u64().or(reply.output_tokens);
    reply.cached_tokens =
        usage["prompt_tokens_details"]["cached_tokens"].as_u64().or(reply.cached_tokens);
    if reply.fingerprint.is_none() {
        reply.fingerprint = string(&event["system_fingerprint"]);
    }
}

/// mlx-lm reports its prefill as `: keepalive 513/514`.
pub fn read_comment(comment: &str, reading: &mut Reading) {
    let counts = comment.strip_prefix("keepalive ").and_then(|counts| counts.split_once('/'));
    reading.prefill = counts
        .and_then(|(done, total)| done.parse().ok().zip(total.parse().ok()))
        .or(reading.prefill);
}

pub async fn describe(server: &Server) -> Facts {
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
    Facts {
        model: server.model.clone().or(string(&entry["id"])),
        window: entry["max_model_len"].as_u64(),
        trained_window: entry["meta"]["n_ctx_train"].as_u64(),
        ..Facts::default()
    }
}
