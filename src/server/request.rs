//! A request in no server's words.

use serde_json::{Map, Value, json};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub messages: Vec<Value>,
    /// Sent before the first message's text, though no part of what a client wrote.
    pub nonce: Option<String>,
    pub max_tokens: u64,
    /// Asks the server not to end the reply early, where it can be asked.
    pub force_length: bool,
    pub temperature: f64,
    /// llama.cpp's slot to pin.
    pub slot: Option<usize>,
    /// Further fields of a chat request, such as `tools`.
    pub fields: Map<String, Value>,
    pub isolation: Option<Isolation>,
    /// Asks for the ids of the generated tokens, where the server gives them.
    pub wants_token_ids: bool,
    pub wants_probabilities: bool,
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
        Self { messages: vec![user_message(text)], ..Self::default() }
    }

    pub(super) fn messages_to_send(&self) -> Vec<Value> {
        let mut messages = self.messages.clone();
        match (&self.nonce, messages.first_mut().and_then(|first| first.get_mut("content"))) {
            (Some(nonce), Some(Value::String(text))) => text.insert_str(0, nonce),
            (Some(nonce), Some(Value::Array(parts))) => {
                parts.insert(0, json!({"type": "text", "text": nonce}))
            }
            _ => {}
        }
        messages
    }

    /// What `--api completion` sends.
    pub(super) fn plain_text(&self) -> String {
        self.messages
            .iter()
            .filter_map(|message| message["content"].as_str())
            .collect::<Vec<_>>()
            .join("\n\n")
    }
}

pub fn user_message(text: impl Into<String>) -> Value {
    let mut message = json!({"role": "user"});
    message["content"] = Value::String(text.into());
    message
}
