//! OpenAI's Responses API, which Codex speaks.

use serde_json::{Value, json};

use super::body::{Body, Recipient};
use super::prompt::Spelling;
use super::reading::SoFar;
use crate::record::Api;
use crate::server::json::{object, string};
use crate::server::message::{Message, Said, ToolCall};
use crate::server::request::Request;

const SPELLING: Spelling = Spelling {
    api: Api::Responses,
    message: items,
    tool: |name, description, parameters| json!({"type": "function", "name": name, "description": description, "parameters": parameters}),
    must_call_a_tool: || "required".into(),
};

pub fn write(to: &Recipient, request: &Request) -> Body {
    let mut required = SPELLING.fields(to, request);
    required.extend(object(json!({"max_output_tokens": to.reply_limit(request), "stream": true})));
    let mut optional = object(json!({"store": false, "temperature": request.temperature}));
    optional.extend(to.dialect.gets_a_seed().then(|| ("seed".into(), to.settings.seed.into())));
    optional.extend(request.force_length.then(|| ("ignore_eos".into(), true.into())));
    Body { path: to.path(Api::Responses), required, optional }
}

fn items(message: &Message) -> Vec<Value> {
    let from = |role, text| vec![json!({"role": role, "content": text})];
    match message {
        Message::System(text) => from("system", text),
        Message::User(text) => from("user", text),
        Message::Assistant(said) => reply(said),
        Message::ToolResult { call_id, text } => {
            vec![json!({"type": "function_call_output", "call_id": call_id, "output": text})]
        }
        Message::Captured(item) => vec![item.clone()],
    }
}

fn reply(said: &Said) -> Vec<Value> {
    let reasoning = Some(said.reasoning_seal.clone()).filter(Value::is_object);
    let has_text = !said.content.is_empty() || said.tool_calls.is_empty();
    let content = json!([{"type": "output_text", "text": said.content, "annotations": []}]);
    let text = has_text.then(|| json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}));
    let call = |call: &ToolCall| json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments});
    reasoning.into_iter().chain(text).chain(said.tool_calls.iter().map(call)).collect()
}

pub fn read(event: &Value, so_far: &mut SoFar) {
    let (seconds, output) = (so_far.seconds, &mut so_far.output);
    let (delta, item) = (event["delta"].as_str().unwrap_or_default(), &event["item"]);
    let last_call = Some(output.said.tool_calls.len().saturating_sub(1));
    let kind = event["type"].as_str().unwrap_or_default().trim_start_matches("response.");
    match (kind, item["type"].as_str()) {
        ("output_text.delta" | "refusal.delta", _) => output.push(seconds, "", delta),
        ("reasoning_text.delta" | "reasoning_summary_text.delta" | "reasoning.delta", _) => {
            output.push(seconds, delta, "")
        }
        ("function_call_arguments.delta", _) => {
            output.push_call(seconds, last_call, ["", "", delta])
        }
        ("output_item.added", Some("function_call")) => {
            output.push_call(seconds, None, call_of(item))
        }
        ("output_item.done", Some("reasoning")) => output.said.reasoning_seal = item.clone(),
        _ if kind.ends_with(".delta") => output.push_unread(seconds),
        _ => {}
    }

    // A reply that is not streamed is one whole response.
    let response = event.get("response").unwrap_or(event);
    output.model = output.model.take().or_else(|| string(&response["model"]));
    let reason =
        match (response["status"].as_str(), response["incomplete_details"]["reason"].as_str()) {
            (Some("completed"), _) => "stop",
            (Some("incomplete"), None | Some("max_output_tokens" | "max_tokens")) => "length",
            (Some("incomplete"), Some(other)) => other,
            (Some("failed" | "cancelled"), _) => "error",
            _ => return,
        };
    let items = response["output"].as_array().map_or(&[][..], Vec::as_slice);
    if output.chunks() == 0 {
        let parts = items.iter().filter_map(|item| item["content"].as_array()).flatten();
        output.push(
            seconds,
            "",
            &parts.filter_map(|part| part["text"].as_str()).collect::<String>(),
        );
    }
    // The pieces of calls that ran side by side may have been mixed up.
    let calls = items.iter().filter(|item| item["type"] == "function_call").map(call_of);
    let calls: Vec<_> = calls
        .map(|[id, name, arguments]| ToolCall {
            id: id.into(),
            name: name.into(),
            arguments: arguments.into(),
        })
        .collect();
    if !calls.is_empty() {
        output.said.tool_calls = calls;
    }
    (so_far.reply.finish_reason, so_far.ended) = (Some(reason.into()), true);
    so_far.count(&response["usage"], ["input_tokens", "output_tokens"]);
}

fn call_of(item: &Value) -> [&str; 3] {
    ["call_id", "name", "arguments"].map(|key| item[key].as_str().unwrap_or_default())
}
