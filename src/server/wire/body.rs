//! A request's body, and what of the server shapes it.

use serde_json::{Map, Value};

use crate::record::{Dialect, Requests};

/// Whom a request is written for.
#[derive(Clone)]
pub struct Recipient {
    pub dialect: Dialect,
    pub model: Option<String>,
    pub settings: Requests,
    /// Optional fields that it has refused.
    pub refused_fields: Vec<String>,
}

/// A request in a server's own words.
pub struct Body {
    pub path: &'static str,
    pub required: Map<String, Value>,
    /// Fields that a strict server may refuse.
    pub optional: Map<String, Value>,
}

impl Recipient {
    pub fn model_field(&self) -> Map<String, Value> {
        self.model.iter().map(|model| ("model".into(), model.as_str().into())).collect()
    }

    pub fn refused(&self, field: &str) -> bool {
        self.refused_fields.iter().any(|refused| refused == field)
    }

    /// All of it that this server takes, once `--extra-body` has had its say.
    pub fn seal(&self, Body { mut required, optional, .. }: Body) -> Value {
        required.extend(optional.into_iter().filter(|(name, _)| !self.refused(name)));
        self.with_extra_body(required)
    }

    pub fn with_extra_body(&self, mut body: Map<String, Value>) -> Value {
        merge(&mut body, &self.settings.extra_body);
        Value::Object(body)
    }

    /// The longest reply that is allowed where `max_tokens` are asked for.
    pub fn allowed_tokens(&self, max_tokens: u64) -> u64 {
        let extra = Value::from(self.settings.extra_body.clone());
        let places =
            ["/max_tokens", "/max_completion_tokens", "/n_predict", "/options/num_predict"];
        // A null or a negative number lifts the limit.
        let given = places.iter().find_map(|place| extra.pointer(place));
        given.map_or(max_tokens, |limit| {
            limit.as_u64().unwrap_or(u32::MAX.into()).min(u32::MAX.into())
        })
    }
}

/// Objects merge, so that one of Ollama's `options` can be set without losing the rest. Null removes.
fn merge(body: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (name, value) in extra {
        match (body.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(extra)) => merge(inner, extra),
            (_, Value::Null) => drop(body.shift_remove(name)),
            _ => drop(body.insert(name.clone(), value.clone())),
        }
    }
}
