//! A server's own view of a prompt, on those that show it.

use serde::Deserialize;
use serde_json::json;

use crate::record::{Api, Dialect, Failure};
use crate::server::endpoint::Endpoint;
use crate::server::json::{object, string};
use crate::server::request::{Rendered, Request};
use crate::server::wire::{plain_text, prompt_fields};

#[derive(Deserialize)]
struct Tokens {
    tokens: Vec<u32>,
}

#[derive(Deserialize)]
struct Templated {
    prompt: String,
}

/// The tokens of a request's prompt, template included.
pub async fn tokenize(server: &Endpoint, request: &Request) -> Result<Vec<u32>, Failure> {
    let to = &server.recipient;
    match to.dialect {
        Dialect::LlamaCpp | Dialect::IkLlamaCpp => Ok(in_two_calls(server, request).await?.tokens),
        Dialect::Vllm | Dialect::Sglang => {
            let body = to.with_extra_body(prompt_fields(to, request));
            Ok(server.http.post::<Tokens>("/tokenize", &body).await?.tokens)
        }
        _ => Err(Failure::other("this server has no tokenizer to ask")),
    }
}

pub async fn render(server: &Endpoint, request: &Request) -> Result<Rendered, Failure> {
    if server.recipient.dialect.is_llama_cpp() {
        return in_two_calls(server, request).await;
    }
    let tokens = tokenize(server, request).await?;
    Ok(Rendered { text: detokenize(server, &tokens).await?, tokens })
}

pub async fn detokenize(server: &Endpoint, tokens: &[u32]) -> Result<String, Failure> {
    let mut body = server.recipient.model_field();
    body.extend(object(json!({"tokens": tokens, "skip_special_tokens": false})));
    let answer = server.http.ask("/detokenize", &body.into()).await.unwrap_or_default();
    // In turn llama.cpp's name for it, vLLM's and SGLang's.
    ["content", "prompt", "text"]
        .iter()
        .find_map(|key| string(&answer[key]))
        .ok_or_else(|| Failure::other("/detokenize gave no text"))
}

/// llama.cpp applies its template in one call, and tokenizes in another.
async fn in_two_calls(server: &Endpoint, request: &Request) -> Result<Rendered, Failure> {
    let to = &server.recipient;
    let text = match to.api(request) {
        Api::Completion => plain_text(request),
        _ => {
            let body = to.with_extra_body(prompt_fields(to, request));
            server.http.post::<Templated>("/apply-template", &body).await?.prompt
        }
    };
    let mut body = to.model_field();
    body.extend(object(json!({"content": text, "add_special": true})));
    let Tokens { tokens } = server.http.post("/tokenize", &body.into()).await?;
    Ok(Rendered { tokens, text })
}
