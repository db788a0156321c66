//! A request in no server's words.

use serde_json::{Map, Value, json};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub messages: Vec<Value>,
    /// For a prompt that someone else wrote. It is added only on the way out.
    pub nonce: Option<u32>,
    pub max_tokens: u64,
    /// Asks the server not to end the reply early, where it can be asked.
    pub force_length: bool,
    pub temperature: f64,
    /// Keeps it in the slot of this stream, on servers that have slots.
    pub pinned_stream: Option<usize>,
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
        // Not a part of its own: some templates render only a message's first part.
        let first_text =
            messages.iter_mut().find_map(|message| match message.get_mut("content")? {
                Value::Array(parts) => parts.iter_mut().find_map(|part| part.get_mut("text")),
                text => Some(text).filter(|text| text.is_string()),
            });
        if let (Some(nonce), Some(Value::String(text))) = (self.nonce, first_text) {
            text.insert_str(0, &format!("Run {nonce:08x}.\n\n"));
        }
        messages
    }

    /// Some templates put the tools first, so the nonce leads those too.
    pub(super) fn fields_to_send(&self) -> Map<String, Value> {
        let mut fields = self.fields.clone();
        let tools = fields.get_mut("tools").and_then(Value::as_array_mut);
        if let Some((nonce, tools)) = self.nonce.zip(tools.filter(|tools| !tools.is_empty())) {
            let name = format!("run_{nonce:08x}");
            let parameters = json!({"type": "object", "properties": {}});
            let function = json!({"name": name, "description": name, "parameters": parameters});
            tools.insert(0, json!({"type": "function", "function": function}));
        }
        fields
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
