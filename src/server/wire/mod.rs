//! Turns typed requests into JSON, and a stream's bytes into a reply. Does no I/O.

mod body;
mod decoder;
mod extras;
mod framing;
mod ollama;
mod openai;
mod prompt;
mod reading;
#[cfg(test)]
mod tests;

pub use body::{Body, Recipient};
pub use decoder::Decoder;
pub use prompt::{plain_text, prompt_fields};

use super::request::Request;
use crate::record::Dialect;

pub fn write(to: &Recipient, request: &Request) -> Body {
    match to.dialect {
        Dialect::Ollama => ollama::write(to, request),
        _ => openai::write(to, request),
    }
}

/// A part of someone else's request that this server would not get.
pub fn left_out(dialect: Dialect, request: &Request) -> Option<&'static str> {
    match dialect {
        Dialect::Ollama => ollama::left_out(request),
        _ => openai::left_out(request),
    }
}
