//! Makes one reply of a stream's bytes and the times at which they came.

use serde_json::Value;

use super::framing::{Frame, Framer};
use super::reading::SoFar;
use super::{extras, messages, ollama, openai, responses};
use crate::record::{ClientClock, Failure, FailureKind, HUNG_UP, Reply};
use crate::server::output::Output;
use crate::server::{json, refusal};

/// A stream may hold this much, and this much more for each token asked for.
const BASE_BYTES: u64 = 32 << 20;
const BYTES_PER_TOKEN: u64 = 16 << 10;

pub struct Decoder<'a> {
    max_tokens: u64,
    /// Makes a server's text fit to keep.
    clean: &'a (dyn Fn(&str) -> String + Sync),
    framer: Framer,
    bytes: u64,
    /// Lines of no known format.
    stray: String,
    pub so_far: SoFar,
}

impl<'a> Decoder<'a> {
    pub fn new(max_tokens: u64, clean: &'a (dyn Fn(&str) -> String + Sync)) -> Self {
        let (framer, stray, so_far) = Default::default();
        Self { max_tokens, clean, framer, bytes: 0, stray, so_far }
    }

    /// `seconds` counts from when the request was sent.
    pub fn push(&mut self, seconds: f64, bytes: &[u8]) -> Result<(), Failure> {
        self.so_far.seconds = seconds;
        self.framer.push(bytes)?.into_iter().try_for_each(|frame| self.take(frame))?;
        self.bytes += bytes.len() as u64;
        let asked = self.max_tokens;
        if self.bytes >= BASE_BYTES + asked * BYTES_PER_TOKEN
            || self.so_far.output.chunks() as u64 > asked * 16 + 1024
        {
            return Err(Failure::other(format!(
                "the stream went far past the {asked} tokens asked for and was cut off"
            )));
        }
        Ok(())
    }

    pub fn finish(mut self, headers_s: f64) -> Result<(Reply, Output), Failure> {
        if !self.so_far.ended {
            let rest = std::mem::take(&mut self.framer).finish();
            rest.into_iter().try_for_each(|frame| self.take(frame))?;
        }
        complete(self, headers_s)
    }

    /// What had come when the client hung up.
    pub fn cut_short(mut self, headers_s: f64) -> Result<(Reply, Output), Failure> {
        self.so_far.reply.finish_reason.get_or_insert_with(|| HUNG_UP.into());
        complete(self, headers_s)
    }

    fn refusal(&self, error: &str) -> Failure {
        let failure = refusal::classify(None, error, self.clean);
        Failure { is_refusal: failure.is_refusal && self.so_far.work_done() == (0, 0), ..failure }
    }

    fn take(&mut self, frame: Frame) -> Result<(), Failure> {
        let so_far = &mut self.so_far;
        match frame {
            Frame::Data(data) if data.trim() == "[DONE]" => so_far.ended = true,
            Frame::Data(data) => match json::parse(&data) {
                Some(event) if is_an_error(&event) => return Err(self.refusal(&data)),
                Some(event) => {
                    reader_of(&event)(&event, so_far);
                    extras::read(&event, so_far);
                }
                // Skipping it would lose tokens unseen.
                None => {
                    let event = (self.clean)(&data);
                    let message = format!("the stream holds an event that is not JSON: {event}");
                    return Err(Failure::new(FailureKind::Disconnected, message));
                }
            },
            Frame::Error(error) => return Err(self.refusal(&error)),
            Frame::Comment(comment) => extras::read_comment(&comment, so_far),
            Frame::Stray(line) if self.stray.len() < 1024 => self.stray.push_str(&line),
            Frame::Stray(_) => {}
        }
        Ok(())
    }
}

fn is_an_error(event: &Value) -> bool {
    !event["error"].is_null()
        || event["object"] == "error"
        || event["type"] == "error"
        || !event["response"]["error"].is_null()
}

/// By the event's own shape, since a relay does not choose the API.
fn reader_of(event: &Value) -> fn(&Value, &mut SoFar) {
    match event["type"].as_str().unwrap_or_default() {
        _ if event["choices"].is_array() => openai::read,
        kind if kind.starts_with("response.") || event["object"] == "response" => responses::read,
        kind if kind.starts_with("message") || kind.starts_with("content_block") => messages::read,
        _ if event["done"].is_boolean() || event["message"].is_object() => ollama::read,
        _ => openai::read,
    }
}

fn complete(decoder: Decoder, headers_s: f64) -> Result<(Reply, Output), Failure> {
    let Decoder { so_far, stray, clean, max_tokens, .. } = decoder;
    let SoFar { mut reply, mut output, computed_tokens, .. } = so_far;
    match reply.finish_reason.as_deref() {
        None if !stray.is_empty() => {
            return Err(Failure::other(format!(
                "HTTP 200, but not a stream of tokens: {}",
                clean(&stray)
            )));
        }
        None => {
            let hint = if output.repetition() > 0.0 {
                ", as Ollama's does when a model repeats one token"
            } else {
                ""
            };
            let message = format!(
                "the stream ended after {} chunks without a finish reason{hint}",
                output.chunks()
            );
            return Err(Failure::new(FailureKind::Disconnected, message));
        }
        Some(reason @ ("abort" | "error")) => {
            return Err(Failure::other(format!("the server ended the reply with `{reason}`")));
        }
        Some(reason) => reply.finish_reason = Some(clean(reason)),
    }
    reply.fingerprint = reply.fingerprint.map(|name| clean(&name));
    // Gateways fill in zeros for counts that they do not have.
    reply.prompt_tokens = reply.prompt_tokens.filter(|&tokens| tokens > 0);
    reply.output_tokens = reply.output_tokens.filter(|&tokens| tokens > 0 || output.chunks() == 0);
    if let Some(computed) = computed_tokens {
        reply.prompt_tokens = reply
            .prompt_tokens
            .or(reply.cached_tokens.map(|cached| cached.saturating_add(computed)));
        reply.cached_tokens =
            reply.cached_tokens.or(reply.prompt_tokens.and_then(|all| all.checked_sub(computed)));
    }
    // Some servers say `stop` whatever ended the reply.
    if reply.output_tokens >= Some(max_tokens) {
        reply.finish_reason = Some("length".into());
    }
    let hidden = output.set_hidden_reasoning_aside();
    // The token that ends a reply is counted but has no text.
    let ended_itself =
        |&tokens: &u64| !reply.hit_length_limit() && tokens == output.chunks() as u64 + 1;

    let shown = reply.output_tokens.map(|tokens| tokens.saturating_sub(hidden));
    let mut clock = output.clock(shown.map(|tokens| tokens - u64::from(ended_itself(&tokens))));
    clock.late_start |= hidden > 0;
    // Headers that wait for the first token say nothing of when the prefill began.
    let early_headers =
        clock.first_token_s.filter(|first| headers_s < 0.9 * first).map(|_| headers_s);
    reply.client = ClientClock { overhead_s: reply.client.overhead_s.or(early_headers), ..clock };
    reply.reasoned = output.reasoned() || hidden > 0;
    reply.repetition = output.repetition();
    reply.is_empty = output.chunks() == 0 && output.said.tool_calls.is_empty();
    Ok((reply, output))
}
