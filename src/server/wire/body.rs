//! A request's body, and what of the server shapes it.

use serde_json::{Map, Value};

use crate::record::{Api, Dialect, Requests};
use crate::server::request::Request;

/// Whom a request is written for.
#[derive(Clone)]
pub struct Recipient {
    pub dialect: Dialect,
    pub model: Option<String>,
    pub settings: Requests,
    /// Optional fields that it has refused.
    pub refused_fields: Vec<String>,
    /// Some hosted models refuse a lower limit on the reply.
    pub least_reply: u64,
    /// Its base URL does not end in `/v1`.
    pub lacks_v1: bool,
}

/// A request in a server's own words.
pub struct Body {
    pub path: String,
    pub required: Map<String, Value>,
    /// Fields that a strict server may refuse.
    pub optional: Map<String, Value>,
}

impl Recipient {
    pub fn new(dialect: Dialect, model: Option<String>, settings: Requests) -> Self {
        Self {
            dialect,
            model,
            settings,
            refused_fields: Vec::new(),
            least_reply: 0,
            lacks_v1: false,
        }
    }

    /// Another client's request goes over the API that it was written for.
    pub fn api(&self, request: &Request) -> Api {
        let captured = request.captured.as_ref().map(|captured| captured.api);
        captured.or(request.api).unwrap_or(self.settings.api)
    }

    pub fn path(&self, api: Api) -> String {
        format!("{}{}", if self.lacks_v1 { "" } else { "/v1" }, api.path())
    }

    pub fn reply_limit(&self, request: &Request) -> u64 {
        request.max_tokens.max(self.least_reply)
    }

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

    /// The longest reply that is allowed, once `--extra-body` has had its say.
    pub fn allowed_tokens(&self, request: &Request) -> u64 {
        reply_limit_in(&self.settings.extra_body.clone().into())
            .unwrap_or(self.reply_limit(request))
    }
}

/// A null or a negative number lifts the limit.
pub fn reply_limit_in(body: &Value) -> Option<u64> {
    let places = [
        "/max_tokens",
        "/max_completion_tokens",
        "/max_output_tokens",
        "/n_predict",
        "/options/num_predict",
    ];
    let given = places.iter().find_map(|place| body.pointer(place))?;
    Some(given.as_u64().unwrap_or(NO_LIMIT).min(NO_LIMIT))
}

pub const NO_LIMIT: u64 = u32::MAX as u64;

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
