//! A request's prompt as the fields of its API, for generating and for tokenizing.

use serde_json::{Map, Value, json};

use super::body::Recipient;
use super::captured;
use crate::record::Api;
use crate::server::message::{Message, Said, Tool, ToolCall};
use crate::server::request::{Captured, Request};

/// How one API spells a conversation.
pub struct Spelling {
    pub api: Api,
    pub message: fn(&Message) -> Vec<Value>,
    /// From a name, a description and the arguments' schema.
    pub tool: fn(&str, &str, Value) -> Value,
    pub must_call_a_tool: fn() -> Value,
}

impl Spelling {
    pub fn fields(&self, to: &Recipient, request: &Request) -> Map<String, Value> {
        let mut fields = match &request.captured {
            Some(captured) => captured::fields(captured, request, self.tool),
            None => {
                let tool =
                    |it: &Tool| (self.tool)(it.name, it.description, Tool::schema_of(it.arguments));
                let tools = (!request.tools.is_empty())
                    .then(|| ("tools", request.tools.iter().map(tool).collect()));
                let choice =
                    request.must_call_a_tool.then(|| ("tool_choice", (self.must_call_a_tool)()));
                let messages = (
                    Captured::messages_key(self.api),
                    request.messages.iter().flat_map(self.message).collect(),
                );
                tools
                    .into_iter()
                    .chain(choice)
                    .chain([messages])
                    .map(|(name, value)| (name.into(), value))
                    .collect()
            }
        };
        fields.extend(to.model_field());
        fields
    }
}

const CHAT: Spelling = Spelling {
    api: Api::Chat,
    message: |it| vec![message(it)],
    tool: |name, description, parameters| json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}),
    must_call_a_tool: || "required".into(),
};

/// As a completion if that is the API, and otherwise as a chat.
pub fn prompt_fields(to: &Recipient, request: &Request) -> Map<String, Value> {
    match to.api(request) {
        Api::Completion => to
            .model_field()
            .into_iter()
            .chain([("prompt".into(), plain_text(request).into())])
            .collect(),
        _ => CHAT.fields(to, request),
    }
}

/// What `--api completion` sends.
pub fn plain_text(request: &Request) -> String {
    request.messages.iter().map(|message| message.plain().rest).collect::<Vec<_>>().join("\n\n")
}

fn message(message: &Message) -> Value {
    match message {
        Message::System(text) => json!({"role": "system", "content": text}),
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
