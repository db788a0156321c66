//! What each kind of server knows and takes besides its wire: windows, tokenizers, slots, counters.

mod listing;
mod llama_cpp;
mod lm_studio;
mod meters;
mod ollama;
mod sglang;
mod slots;
mod tokenizer;
mod vllm;

pub use meters::Tallies;
pub use ollama::templated as templated_by_ollama;
pub use slots::{SlotAction, Slots};
pub use tokenizer::{detokenize, render, tokenize};

use super::endpoint::Endpoint;
use super::request::Request;
use super::wire::{self, Body};
use crate::record::{Api, Dialect, Identity};

pub fn body(server: &Endpoint, request: &Request, slots: Option<&Slots>) -> Body {
    let mut body = wire::write(&server.recipient, request);
    match server.recipient.dialect {
        // Its converters pass no other fields on.
        _ if server.recipient.api(request) == Api::Messages => {}
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => llama_cpp::extend(&mut body, request, slots),
        Dialect::Vllm => vllm::extend(&mut body, request),
        Dialect::Sglang => sglang::extend(&mut body, request),
        _ => {}
    }
    body
}

/// What a server says of itself. Asked after the first reply, since some servers load a model only then.
pub async fn describe(server: &Endpoint) -> Identity {
    match server.recipient.dialect {
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => llama_cpp::describe(server).await,
        Dialect::Vllm | Dialect::TensorrtLlm => vllm::describe(server).await,
        Dialect::Sglang => sglang::describe(server).await,
        Dialect::Ollama => ollama::describe(server).await,
        Dialect::LmStudio => lm_studio::describe(server).await,
        Dialect::Koboldcpp | Dialect::Tabbyapi => {
            let props = server.peek("/props").await;
            let window =
                props["n_ctx"].as_u64().or(props["default_generation_settings"]["n_ctx"].as_u64());
            Identity {
                window: window.filter(|&tokens| tokens > 0),
                ..listing::describe(server).await
            }
        }
        Dialect::MlxLm | Dialect::Openai => listing::describe(server).await,
    }
}

/// Whether other requests are running now, on servers that show it outside their counters.
pub async fn is_busy(server: &Endpoint) -> bool {
    server.recipient.dialect == Dialect::LlamaCpp && slots::any_is_busy(server).await
}

/// On servers that have them.
pub async fn read_meters(server: &Endpoint) -> Option<Tallies> {
    match server.recipient.dialect {
        Dialect::Vllm => Tallies::read(&server.http, &vllm::METERS).await,
        Dialect::Sglang => Tallies::read(&server.http, &sglang::METERS).await,
        _ => None,
    }
}
