//! A request in no server's words.

use serde_json::{Map, Value, json};

use super::message::{Message, Tool, flatten, without_cache_mark};
use crate::record::Api;

/// ctxdive sets these itself.
const OWN_FIELDS: [&str; 11] = [
    "max_output_tokens",
    "min_tokens",
    "store",
    "model",
    "stream",
    "stream_options",
    "max_tokens",
    "max_completion_tokens",
    "n_predict",
    "n",
    "temperature",
];
/// The fields besides the messages that a template renders, as a rule before them.
const RENDERED_FIELDS: [&str; 5] =
    ["system", "instructions", "tools", "chat_template_kwargs", "reasoning_effort"];

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    pub must_call_a_tool: bool,
    pub captured: Option<Captured>,
    /// Where it is not the run's.
    pub api: Option<Api>,
    pub max_tokens: u64,
    /// Asks the server not to end the reply early, where it can be asked.
    pub force_length: bool,
    pub temperature: f64,
    pub seat: Seat,
    pub isolation: Option<Isolation>,
    /// Asks for the ids of the generated tokens, where the server gives them.
    pub wants_token_ids: bool,
    pub wants_probabilities: bool,
    /// As ordinary clients' are. A server that reports progress notices a hang-up sooner.
    pub is_silent_in_prefill: bool,
}

/// What another client's request has besides its messages.
#[derive(Clone, Debug)]
pub struct Captured {
    pub(super) api: Api,
    pub(super) fields: Map<String, Value>,
    /// Added only on the way out.
    pub(super) nonce: Option<u32>,
}

impl Captured {
    pub(super) fn messages_key(api: Api) -> &'static str {
        if api == Api::Responses { "input" } else { "messages" }
    }
}

/// Where a request belongs, on servers that keep conversations in places of their own.
#[derive(Clone, Copy, Debug, Default)]
pub enum Seat {
    /// Wherever the server puts any client's.
    #[default]
    Any,
    /// Always where the first stream is.
    First,
    /// With this stream's earlier prompts, of which it `keeps` so many of its `tokens`.
    Stream { index: usize, keeps: u64, tokens: u64 },
}

/// Keeps a request from the cache without changing its tokens.
#[derive(Clone, Debug)]
pub enum Isolation {
    Cold,
    /// Shares only with requests under the same name, on servers that keep every prefix.
    Namespace(String),
}

/// A prompt as the model gets it.
#[derive(Clone)]
pub struct Rendered {
    pub text: String,
    pub tokens: Vec<u32>,
}

impl Request {
    pub fn from_user(text: impl Into<String>) -> Self {
        Self { messages: vec![Message::User(text.into())], ..Self::default() }
    }

    /// Another client's body, under a nonce that keeps it from what the server holds already.
    pub fn from_capture(api: Api, mut fields: Map<String, Value>, nonce: Option<u32>) -> Self {
        fields.retain(|name, _| !OWN_FIELDS.contains(&name.as_str()));
        let messages = match fields.get_mut(Captured::messages_key(api)).map(Value::take) {
            Some(Value::Array(messages)) => messages,
            Some(text @ Value::String(_)) => vec![json!({"role": "user", "content": text})],
            _ => Vec::new(),
        };
        let messages = messages.into_iter().map(Message::Captured).collect();
        Self { messages, captured: Some(Captured { api, fields, nonce }), ..Self::default() }
    }

    /// The name and the text of what a template puts before the messages.
    pub fn preamble(&self) -> Vec<(&'static str, String)> {
        let own = self.tools.iter().map(|tool| {
            let arguments = tool.arguments.iter().map(|(name, words)| format!("{name}: {words:?}"));
            let arguments = arguments.collect::<Vec<_>>().join(", ");
            ("tools", format!("{}({arguments}) {}", tool.name, tool.description))
        });
        let captured = RENDERED_FIELDS.into_iter().filter_map(|name| {
            let (value, mut text) = (self.captured.as_ref()?.fields.get(name)?, String::new());
            match name {
                "system" | "instructions" => flatten(value, &mut text),
                _ => text = without_cache_mark(value).to_string(),
            }
            Some((name, text))
        });
        own.chain(captured).collect()
    }

    /// None for another client's request, which may hold more than text.
    pub fn text_bytes(&self) -> Option<u64> {
        let bytes = |message: &Message| match message {
            Message::System(text) | Message::User(text) | Message::ToolResult { text, .. } => {
                Some(text.len() as u64)
            }
            Message::Assistant(said) => Some(said.bytes() as u64),
            Message::Captured(_) => None,
        };
        self.messages.iter().map(bytes).sum()
    }

    pub(super) fn captured_messages(&self) -> impl Iterator<Item = &Value> {
        self.messages.iter().filter_map(|message| match message {
            Message::Captured(message) => Some(message),
            _ => None,
        })
    }
}
