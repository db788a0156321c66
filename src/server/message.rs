//! The parts of a conversation, in no server's words.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Map, Value, json};

use crate::record::value_text;

#[derive(Clone, Debug)]
pub enum Message {
    System(String),
    User(String),
    Assistant(Said),
    ToolResult {
        call_id: String,
        text: String,
    },
    /// Another client's, in its own API's format, sent on as it is.
    Captured(Value),
}

/// What a model said.
#[derive(Clone, Debug, Default)]
pub struct Said {
    /// As sent, with any `<think>` block that the server left in it.
    pub content: String,
    pub reasoning: String,
    /// The key under which the reasoning came, which is the one to send it back under.
    pub reasoning_key: &'static str,
    /// What the server wants back with its reasoning, such as a signature.
    pub reasoning_seal: Value,
    pub tool_calls: Vec<ToolCall>,
}

#[derive(Clone, Debug, Default)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON, as it was emitted.
    pub arguments: String,
}

/// Each argument is required, and is one of a few words.
#[derive(Clone, Debug)]
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub arguments: &'static [(&'static str, &'static [&'static str])],
}

impl Tool {
    pub fn schema_of(arguments: &[(&str, &[&str])]) -> Value {
        let properties =
            arguments.iter().map(|&(name, words)| (name, json!({"type": "string", "enum": words})));
        json!({
            "type": "object",
            "properties": Value::from_iter(properties),
            "required": Value::from_iter(arguments.iter().map(|&(name, _)| name)),
            "additionalProperties": false,
        })
    }
}

/// A message as text, in the order in which a model writes it.
pub struct PlainMessage<'a> {
    pub role: &'a str,
    pub reasoning: String,
    pub rest: String,
}

impl Message {
    pub fn plain(&self) -> PlainMessage<'_> {
        let (role, reasoning, rest) = match self {
            Self::System(text) => ("system", String::new(), text.clone()),
            Self::User(text) => ("user", String::new(), text.clone()),
            Self::ToolResult { text, .. } => ("tool", String::new(), text.clone()),
            Self::Assistant(said) => {
                let calls = said.tool_calls.iter().map(|it| call_text(&it.name, &it.arguments));
                let rest = [said.content.clone()].into_iter().chain(calls).collect();
                ("assistant", said.reasoning.clone(), rest)
            }
            Self::Captured(message) => {
                let text_under = |keys: &[&str]| {
                    let mut text = String::new();
                    keys.iter().for_each(|key| flatten(&message[key], &mut text));
                    text
                };
                let role =
                    message["role"].as_str().or(message["type"].as_str()).unwrap_or_default();
                let mut reasoning = text_under(&["reasoning_content", "reasoning", "thinking"]);
                let mut rest = text_under(&["content", "tool_calls"]);
                match message["content"].as_array() {
                    _ if role == "reasoning" => {
                        reasoning = std::mem::take(&mut rest) + &text_under(&["summary"])
                    }
                    Some(blocks) => {
                        blocks.iter().for_each(|block| flatten(&block["thinking"], &mut reasoning))
                    }
                    // A call or its result, in the Responses API.
                    None if message["role"].is_null() => flatten(message, &mut rest),
                    None => {}
                }
                (role, reasoning, rest)
            }
        };
        PlainMessage { role, reasoning, rest }
    }
}

impl Said {
    pub fn bytes(&self) -> usize {
        let calls = self.tool_calls.iter().map(|call| call.name.len() + call.arguments.len());
        self.reasoning.len() + self.content.len() + calls.sum::<usize>()
    }
}

impl ToolCall {
    pub(super) fn parsed_arguments(&self) -> Option<Map<String, Value>> {
        serde_json::from_str(&self.arguments).ok()
    }

    pub fn is_whole(&self) -> bool {
        self.parsed_arguments().is_some()
    }

    /// Sorted, as many JSON libraries write it, or reversed if it already was. None for a single
    /// argument.
    pub fn in_another_order(&self) -> Option<Self> {
        let mut entries = Vec::from_iter(self.parsed_arguments().filter(|all| all.len() > 1)?);
        if entries.is_sorted_by_key(|(name, _)| name) {
            entries.reverse();
        } else {
            entries.sort_by(|a, b| a.0.cmp(&b.0));
        }
        Some(Self { arguments: Value::from_iter(entries).to_string(), ..self.clone() })
    }
}

fn call_text(name: &str, arguments: &str) -> String {
    format!("{name}({arguments})")
}

/// Pictures and sound stand as a hash: their bytes are neither text nor tokens.
pub(super) fn flatten(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.push_str(string),
        Value::Array(items) => items.iter().for_each(|item| flatten(item, text)),
        Value::Object(fields) if fields.contains_key("thinking") => {}
        Value::Object(fields) => {
            let call = fields.get("function").unwrap_or(value);
            let arguments = call.get("arguments").or(call.get("input"));
            match ["text", "content", "output"].iter().find_map(|&key| fields.get(key)) {
                Some(inner) => flatten(inner, text),
                None if let Some((name, arguments)) = call["name"].as_str().zip(arguments) => {
                    text.push_str(&call_text(name, &value_text(arguments)))
                }
                None => {
                    let hash = BuildHasherDefault::<DefaultHasher>::new()
                        .hash_one(without_cache_mark(value).to_string());
                    text.push_str(&format!("[attachment {:08x}]", hash as u32));
                }
            }
        }
        _ => {}
    }
}

/// Clients move Anthropic's mark along with each turn, and no model sees it.
pub(super) fn without_cache_mark(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_cache_mark).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| *key != "cache_control")
            .map(|(key, it)| (key.clone(), it.clone()))
            .collect(),
        other => other.clone(),
    }
}
