//! Turns typed requests into JSON, and a stream's bytes into a reply. Does no I/O.

mod body;
mod captured;
mod decoder;
mod extras;
mod framing;
mod messages;
mod ollama;
mod openai;
mod prompt;
mod reading;
mod responses;
#[cfg(test)]
mod tests;

pub use body::{Body, NO_LIMIT, Recipient, reply_limit_in};
pub use decoder::Decoder;
pub use prompt::{plain_text, prompt_fields};

use super::request::Request;
use crate::record::{Api, Dialect};

pub fn write(to: &Recipient, request: &Request) -> Body {
    match (to.api(request), to.dialect) {
        (Api::Messages, _) => messages::write(to, request),
        (Api::Responses, _) => responses::write(to, request),
        (_, Dialect::Ollama) => ollama::write(to, request),
        _ => openai::write(to, request),
    }
}

/// A part of someone else's request that this server would not get.
pub fn left_out(to: &Recipient, request: &Request) -> Option<&'static str> {
    match to.dialect {
        _ if to.api(request).is_converted() => None,
        Dialect::Ollama => ollama::left_out(request),
        _ => openai::left_out(request),
    }
}
