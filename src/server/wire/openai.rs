//! OpenAI's chat and completion APIs.

use serde_json::{Value, json};

use super::body::{Body, Recipient};
use super::prompt::prompt_fields;
use super::reading::SoFar;

use crate::record::{Api, value_text};
use crate::server::json::{object, string};
use crate::server::message::flatten;
use crate::server::output::Output;
use crate::server::request::Request;

/// The most that vLLM, Ollama and OpenAI give.
pub const TOP_CHOICES: u64 = 20;
/// Keys of a delta that are read, or that hold no output.
const KNOWN_KEYS: [&str; 6] =
    ["role", "content", "reasoning", "reasoning_content", "tool_calls", "index"];

pub fn write(to: &Recipient, request: &Request) -> Body {
    let mut required = prompt_fields(to, request);
    let length_field =
        if to.refused("max_tokens") { "max_completion_tokens" } else { "max_tokens" };
    required.extend(object(json!({length_field: to.reply_limit(request), "stream": true})));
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
        optional.extend(object(match to.api(request) {
            Api::Completion => json!({"logprobs": TOP_CHOICES}),
            _ => json!({"logprobs": true, "top_logprobs": TOP_CHOICES}),
        }));
    }
    Body { path: to.path(to.api(request)), required, optional }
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
    let (mut reasoning, mut content) = (
        first([&delta["reasoning_content"], &delta["reasoning"]]),
        first([&delta["content"], &choice["text"]]),
    );
    // Mistral sends a list of parts.
    for part in delta["content"].as_array().into_iter().flatten() {
        content += part["text"].as_str().unwrap_or_default();
        flatten(&part["thinking"], &mut reasoning);
    }
    if !reasoning.is_empty() {
        so_far.output.said.reasoning_key =
            if delta["reasoning"].is_string() && !delta["reasoning_content"].is_string() {
                "reasoning"
            } else {
                "reasoning_content"
            };
    }
    let chunks_before = so_far.output.chunks();
    read_tool_calls(delta, so_far);
    read_probabilities(&choice["logprobs"]["content"], &mut so_far.output);
    read_legacy_probabilities(&choice["logprobs"]["top_logprobs"][0], &mut so_far.output);
    so_far.output.push(so_far.seconds, &reasoning, &content);
    note_unknown(choice, delta, so_far.output.chunks() == chunks_before, so_far);
    so_far.count(&event["usage"], ["prompt_tokens", "completion_tokens"]);
    let reply = &mut so_far.reply;
    so_far.output.model = so_far.output.model.take().or_else(|| string(&event["model"]));
    reply.finish_reason = string(&choice["finish_reason"]).or(reply.finish_reason.take());
    if reply.fingerprint.is_none() {
        reply.fingerprint = string(&event["system_fingerprint"]);
    }
}

/// Output under a key that we do not know took its time too, which the rest must not be credited with.
fn note_unknown(choice: &Value, delta: &Value, had_no_text: bool, so_far: &mut SoFar) {
    let is_filled = |value: &Value| {
        string(value).is_some()
            || value.get(0).is_some()
            || value.as_object().is_some_and(|it| !it.is_empty())
    };
    let is_unknown = |(key, value): &(&String, &Value)| {
        (!KNOWN_KEYS.contains(&key.as_str()) || (*key == "content" && value.is_array()))
            && is_filled(value)
    };
    let unknown: Vec<_> = delta
        .as_object()
        .into_iter()
        .flatten()
        .filter(is_unknown)
        .map(|(_, value)| value.clone())
        .collect();
    // A label is the same in each event, from the first on.
    let is_a_label = unknown == so_far.last_unknown
        || (so_far.last_unknown.is_empty() && delta["role"].is_string());
    if had_no_text && !unknown.is_empty() && !is_a_label && choice["finish_reason"].is_null() {
        so_far.output.push_unread(so_far.seconds);
    }
    so_far.last_unknown = unknown;
}

/// Ollama sends each call whole, with its arguments as an object.
pub fn read_tool_calls(delta: &Value, so_far: &mut SoFar) {
    for part in delta["tool_calls"].as_array().into_iter().flatten() {
        let function = &part["function"];
        let arguments = Some(&function["arguments"])
            .filter(|it| !it.is_null())
            .map(value_text)
            .unwrap_or_default();
        let [id, name] = [&part["id"], &function["name"]].map(|it| it.as_str().unwrap_or_default());
        so_far.output.push_call(
            so_far.seconds,
            part["index"].as_u64().map(|index| index as usize),
            [id, name, &arguments],
        );
    }
}

/// The completions API maps each token to its value.
fn read_legacy_probabilities(first: &Value, output: &mut Output) {
    if let Some(first) = first.as_object().filter(|_| output.first_choices.is_empty()) {
        let choice = |(token, log): (&String, &Value)| Some((token.clone(), log.as_f64()?.exp()));
        output.first_choices = first.iter().filter_map(choice).collect();
    }
}

pub fn read_probabilities(tokens: &Value, output: &mut Output) {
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
