//! Only a dialect knows its server's JSON.

mod llama_cpp;
mod lm_studio;
mod ollama;
mod openai;
mod sglang;
mod slots;
mod vllm;

use serde_json::{Map, Value, json};

pub use openai::read_comment;
pub use slots::{SlotAction, Slots};

use super::meters::Names;
use super::stream::Reading;
use super::{Rendered, Request, Server};
use crate::record::{Dialect, Failure, Identity};

/// A request in a server's own words.
pub struct Wire {
    pub path: &'static str,
    pub required: Map<String, Value>,
    /// Fields that a strict server may refuse.
    pub optional: Map<String, Value>,
}

pub fn wire(server: &Server, request: &Request) -> Wire {
    if server.dialect == Dialect::Ollama {
        return ollama::wire(server, request);
    }
    let mut wire = openai::wire(server, request);
    match server.dialect {
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => {
            llama_cpp::extend(&mut wire, request, server.slots.as_deref())
        }
        Dialect::Vllm => vllm::extend(&mut wire, request),
        Dialect::Sglang => sglang::extend(&mut wire, request),
        _ => {}
    }
    wire
}

pub fn read(dialect: Dialect, event: &Value, reading: &mut Reading) {
    if dialect == Dialect::Ollama {
        return ollama::read(event, reading);
    }
    // A gateway hides which server is behind it, but often passes that server's extras on.
    for reader in [openai::read, llama_cpp::read, vllm::read, sglang::read] {
        reader(event, reading);
    }
}

/// What a server says of itself. Asked after the first reply, since some servers load a model only then.
pub async fn describe(server: &Server) -> Identity {
    match server.dialect {
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => llama_cpp::describe(server).await,
        Dialect::Vllm | Dialect::TensorrtLlm => vllm::describe(server).await,
        Dialect::Sglang => sglang::describe(server).await,
        Dialect::Ollama => ollama::describe(server).await,
        Dialect::LmStudio => lm_studio::describe(server).await,
        Dialect::MlxLm | Dialect::Openai => openai::describe(server).await,
    }
}

/// A part of someone else's request that this server would not get.
pub fn left_out(dialect: Dialect, request: &Request) -> Option<&'static str> {
    match dialect {
        Dialect::Ollama => ollama::left_out(request),
        _ => request
            .messages
            .iter()
            .any(|message| message["images"][0].is_string())
            .then_some("pictures in Ollama's own form"),
    }
}

/// The tokens of a request's prompt, template included.
pub async fn tokenize(server: &Server, request: &Request) -> Result<Vec<u32>, Failure> {
    match server.dialect {
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => {
            Ok(llama_cpp::render(server, request).await?.tokens)
        }
        Dialect::Vllm | Dialect::Sglang => vllm::tokenize(server, request).await,
        _ => Err(Failure::other("this server has no tokenizer to ask")),
    }
}

pub async fn render(server: &Server, request: &Request) -> Result<Rendered, Failure> {
    if server.dialect.is_llama_cpp() {
        return llama_cpp::render(server, request).await;
    }
    let tokens = tokenize(server, request).await?;
    Ok(Rendered { text: detokenize(server, &tokens).await?, tokens })
}

pub async fn detokenize(server: &Server, tokens: &[u32]) -> Result<String, Failure> {
    let mut body = openai::model_field(server);
    body.extend(object(json!({"tokens": tokens, "skip_special_tokens": false})));
    let answer = server.http.ask("/detokenize", &body.into()).await.unwrap_or_default();
    // In turn llama.cpp's name for it, vLLM's and SGLang's.
    ["content", "prompt", "text"]
        .iter()
        .find_map(|key| string(&answer[key]))
        .ok_or_else(|| Failure::other("/detokenize gave no text"))
}

/// Whether other requests are running now, on servers that show it outside their counters.
pub async fn is_busy(server: &Server) -> bool {
    server.dialect == Dialect::LlamaCpp && slots::any_is_busy(server).await
}

pub fn meter_names(dialect: Dialect) -> Option<&'static Names> {
    match dialect {
        Dialect::Vllm => Some(&vllm::METERS),
        Dialect::Sglang => Some(&sglang::METERS),
        _ => None,
    }
}

fn object(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

fn string(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// A time that is known: no work takes 0.
fn seconds(value: &Value, per_second: f64) -> Option<f64> {
    value.as_f64().filter(|&time| time > 0.0).map(|time| time / per_second)
}

#[derive(serde::Deserialize)]
struct Tokens {
    tokens: Vec<u32>,
}
