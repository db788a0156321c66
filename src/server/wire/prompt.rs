//! A request's prompt as the fields of a chat or a completion, for generating and for tokenizing.

use serde_json::{Map, Value, json};

use super::body::Recipient;
use crate::record::Api;
use crate::server::message::{Message, Said, Tool, ToolCall};
use crate::server::request::Request;

pub fn prompt_fields(to: &Recipient, request: &Request) -> Map<String, Value> {
    let mut fields = tool_fields(request);
    fields.extend(to.model_field());
    match to.settings.api {
        Api::Chat => fields.insert("messages".into(), messages(request).into()),
        Api::Completion => fields.insert("prompt".into(), plain_text(request).into()),
    };
    fields
}

/// What `--api completion` sends.
pub fn plain_text(request: &Request) -> String {
    request.messages.iter().map(|message| message.plain().rest).collect::<Vec<_>>().join("\n\n")
}

fn messages(request: &Request) -> Vec<Value> {
    let mut messages: Vec<_> = request.messages.iter().map(message).collect();
    // Not a part of its own: some templates render only a message's first part.
    let first_text = messages.iter_mut().find_map(|message| match message.get_mut("content")? {
        Value::Array(parts) => parts.iter_mut().find_map(|part| part.get_mut("text")),
        text => Some(text).filter(|text| text.is_string()),
    });
    if let (Some(captured), Some(Value::String(text))) = (&request.captured, first_text) {
        text.insert_str(0, &format!("Run {:08x}.\n\n", captured.nonce));
    }
    messages
}

fn message(message: &Message) -> Value {
    match message {
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Assistant(said) => reply(said),
        Message::ToolResult { call_id, text } => {
            json!({"role": "tool", "tool_call_id": call_id, "content": text})
        }
        Message::Captured(message) => message.clone(),
    }
}

fn reply(said: &Said) -> Value {
    let mut message = json!({"role": "assistant", "content": said.content});
    if !said.reasoning.is_empty() {
        message[said.reasoning_key] = said.reasoning.as_str().into();
    }
    let call = |call: &ToolCall| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        json!({"id": call.id, "type": "function", "function": function})
    };
    if !said.tool_calls.is_empty() {
        message["tool_calls"] = said.tool_calls.iter().map(call).collect();
    }
    message
}

fn tool_fields(request: &Request) -> Map<String, Value> {
    let Some(captured) = &request.captured else {
        let tools = Some(&request.tools).filter(|tools| !tools.is_empty());
        let tools = tools.map(|tools| ("tools".into(), tools.iter().map(tool).collect()));
        let choice = request.must_call_a_tool.then(|| ("tool_choice".into(), "required".into()));
        return tools.into_iter().chain(choice).collect();
    };
    let mut fields = captured.fields.clone();
    // Some templates put the tools first, so the nonce leads those too.
    let tools = fields.get_mut("tools").and_then(Value::as_array_mut);
    if let Some(tools) = tools.filter(|tools| !tools.is_empty()) {
        let name = format!("run_{:08x}", captured.nonce);
        tools.insert(0, function(&name, &name, json!({"type": "object", "properties": {}})));
    }
    fields
}

fn tool(tool: &Tool) -> Value {
    let arguments = tool.arguments.iter();
    let properties =
        arguments.clone().map(|&(name, words)| (name, json!({"type": "string", "enum": words})));
    let parameters = json!({
        "type": "object",
        "properties": Value::from_iter(properties),
        "required": Value::from_iter(arguments.map(|&(name, _)| name)),
        "additionalProperties": false,
    });
    function(tool.name, tool.description, parameters)
}

fn function(name: &str, description: &str, parameters: Value) -> Value {
    let function = json!({"name": name, "description": description, "parameters": parameters});
    json!({"type": "function", "function": function})
}
