//! Anthropic's Messages API, which Claude Code speaks.

use serde_json::{Value, json};

use super::body::{Body, Recipient};
use super::prompt::Spelling;
use super::reading::SoFar;
use crate::record::Api;
use crate::server::json::{object, string};
use crate::server::message::{Message, Said, ToolCall};
use crate::server::request::Request;

const SPELLING: Spelling = Spelling {
    api: Api::Messages,
    message: |it| vec![message(it)],
    tool: |name, description, schema| json!({"name": name, "description": description, "input_schema": schema}),
    must_call_a_tool: || json!({"type": "any"}),
};

pub fn write(to: &Recipient, request: &Request) -> Body {
    let mut required = SPELLING.fields(to, request);
    required.extend(object(json!({"max_tokens": to.reply_limit(request), "stream": true})));
    let mut optional = object(json!({"temperature": request.temperature}));
    // A hosted model caches only when asked to. A captured request has marks of its own.
    optional.extend(
        request.captured.is_none().then(|| ("cache_control".into(), json!({"type": "ephemeral"}))),
    );
    Body { path: to.path(Api::Messages), required, optional }
}

fn message(message: &Message) -> Value {
    let (role, content) = match message {
        Message::System(text) => ("system", text.as_str().into()),
        Message::User(text) => ("user", text.as_str().into()),
        Message::Assistant(said) => ("assistant", blocks(said)),
        Message::ToolResult { call_id, text } => {
            ("user", json!([{"type": "tool_result", "tool_use_id": call_id, "content": text}]))
        }
        Message::Captured(message) => return message.clone(),
    };
    json!({"role": role, "content": content})
}

fn blocks(said: &Said) -> Value {
    let signature = said.reasoning_seal.as_str().unwrap_or_default();
    let thinking = (!said.reasoning.is_empty())
        .then(|| json!({"type": "thinking", "thinking": said.reasoning, "signature": signature}));
    let has_text = !said.content.is_empty() || said.tool_calls.is_empty();
    let text = has_text.then(|| json!({"type": "text", "text": said.content}));
    let call = |call: &ToolCall| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed_arguments().unwrap_or_default()});
    thinking.into_iter().chain(text).chain(said.tool_calls.iter().map(call)).collect()
}

pub fn read(event: &Value, so_far: &mut SoFar) {
    // A reply that is not streamed is one whole message.
    let message = event.get("message").unwrap_or(event);
    so_far.output.model = so_far.output.model.take().or_else(|| string(&message["model"]));
    let blocks = message["content"].as_array().into_iter().flatten();
    for block in blocks.chain(event.get("content_block")).chain(event.get("delta")) {
        read_block(block, so_far);
    }
    let reason = string(&event["delta"]["stop_reason"]).or(string(&message["stop_reason"]));
    let is_cut = matches!(reason.as_deref(), Some("max_tokens" | "model_context_window_exceeded"));
    so_far.reply.finish_reason =
        is_cut.then(|| "length".into()).or(reason).or(so_far.reply.finish_reason.take());
    so_far.ended |= event["type"] == "message_stop";

    // The three parts of the prompt come at the start, and some servers mend them at the end.
    let usage = &message["usage"];
    let parts = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]
        .map(|name| usage[name].as_u64());
    if parts.iter().flatten().any(|&tokens| tokens > 0) {
        so_far.prompt_parts = std::array::from_fn(|at| parts[at].or(so_far.prompt_parts[at]));
        let all = so_far
            .prompt_parts
            .iter()
            .flatten()
            .fold(0_u64, |sum, &tokens| sum.saturating_add(tokens));
        (so_far.reply.prompt_tokens, so_far.reply.cached_tokens) =
            (Some(all), so_far.prompt_parts[2]);
    }
    if event["type"] != "message_start" {
        so_far.reply.output_tokens = usage["output_tokens"].as_u64().or(so_far.reply.output_tokens);
    }
}

/// A whole block, its start, or a piece of it.
fn read_block(block: &Value, so_far: &mut SoFar) {
    let (seconds, output) = (so_far.seconds, &mut so_far.output);
    let text = |name: &str| block[name].as_str().unwrap_or_default();
    if let Some(signature) = string(&block["signature"]) {
        output.said.reasoning_seal = signature.into();
    }
    match text("type") {
        "text" | "text_delta" | "thinking" | "thinking_delta" => {
            output.push(seconds, text("thinking"), text("text"))
        }
        "tool_use" => {
            let whole = block["input"].as_object().filter(|input| !input.is_empty());
            let arguments = whole.map(|_| block["input"].to_string()).unwrap_or_default();
            output.push_call(seconds, None, [text("id"), text("name"), &arguments]);
        }
        "input_json_delta" => output.push_call(
            seconds,
            Some(output.said.tool_calls.len().saturating_sub(1)),
            ["", "", text("partial_json")],
        ),
        "" | "signature_delta" => {}
        _ => output.push_unread(seconds),
    }
}
