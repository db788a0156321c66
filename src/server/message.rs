//! The parts of a conversation, in no server's words.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Map, Value};

use crate::record::value_text;

#[derive(Clone, Debug)]
pub enum Message {
    User(String),
    Assistant(Said),
    ToolResult {
        call_id: String,
        text: String,
    },
    /// Another client's, in the chat format, sent on as it is.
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

/// A message as text, in the order in which a model writes it.
pub struct PlainMessage<'a> {
    pub role: &'a str,
    pub reasoning: String,
    pub rest: String,
}

impl Message {
    pub fn plain(&self) -> PlainMessage<'_> {
        let (role, reasoning, rest) = match self {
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
                (
                    message["role"].as_str().unwrap_or_default(),
                    text_under(&["reasoning_content", "reasoning", "thinking"]),
                    text_under(&["content", "tool_calls"]),
                )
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
    fn parsed_arguments(&self) -> Option<Map<String, Value>> {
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
fn flatten(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.push_str(string),
        Value::Array(items) => items.iter().for_each(|item| flatten(item, text)),
        Value::Object(fields) => match (fields.get("text"), fields.get("function")) {
            (Some(inner), _) => flatten(inner, text),
            (_, Some(call)) => {
                let name = call["name"].as_str().unwrap_or_default();
                text.push_str(&call_text(name, &value_text(&call["arguments"])));
            }
            _ => {
                let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(value.to_string());
                text.push_str(&format!("[attachment {:08x}]", hash as u32));
            }
        },
        _ => {}
    }
}
