//! Reads a generation that passed the relay.

use std::borrow::Cow;
use std::io::Read;

use serde_json::Value;

use super::call::Exchange;
use super::http::Http;
use super::json;
use super::output::Output;
use super::relay::{Content, MOST_BYTES, Passed};
use super::request::Request;
use super::wire::{Decoder, NO_LIMIT, reply_limit_in};
use crate::record::{Failure, FailureKind, Reply};

pub struct Overheard {
    pub request: Request,
    pub model: Option<String>,
    pub allowed_tokens: u64,
    /// The server keeps the earlier turns, so the request holds only a part of the prompt.
    pub is_partial: bool,
    pub exchange: Exchange,
}

impl Content {
    /// None for an encoding that we cannot undo.
    pub fn decoded(&self) -> Option<Cow<'_, [u8]>> {
        let packed: Box<dyn Read> = match self.encoding.as_deref() {
            None | Some("identity") => return Some(Cow::Borrowed(&self.bytes)),
            Some("gzip") => Box::new(flate2::read::MultiGzDecoder::new(&self.bytes[..])),
            Some("deflate") => Box::new(flate2::read::ZlibDecoder::new(&self.bytes[..])),
            Some("zstd") => {
                Box::new(ruzstd::decoding::StreamingDecoder::new(&self.bytes[..]).ok()?)
            }
            Some(_) => return None,
        };
        let mut bytes = Vec::new();
        packed.take(MOST_BYTES as u64).read_to_end(&mut bytes).ok()?;
        Some(Cow::Owned(bytes))
    }
}

impl Passed {
    pub fn body(&self) -> Option<Value> {
        json::parse(self.request.decoded()?).filter(Value::is_object)
    }

    pub fn read(&self, body: Value, http: &Http) -> Option<Overheard> {
        let (model, allowed_tokens) =
            (json::string(&body["model"]), reply_limit_in(&body).unwrap_or(NO_LIMIT));
        let result = self.reply(&self.response.decoded()?, allowed_tokens, http);
        Some(Overheard {
            model,
            allowed_tokens,
            is_partial: !body["previous_response_id"].is_null() || !body["conversation"].is_null(),
            request: Request::from_capture(self.api, json::object(body), None),
            exchange: Exchange {
                started_at: self.started_at,
                wall_s: self.wall_s,
                retries: Vec::new(),
                result,
            },
        })
    }

    fn reply(
        &self,
        bytes: &[u8],
        allowed_tokens: u64,
        http: &Http,
    ) -> Result<(Reply, Output), Failure> {
        let hung_up = || Failure::new(FailureKind::HungUp, "the client hung up");
        match (&self.broke, self.status) {
            (Some(why), _) => return Err(Failure::new(FailureKind::Disconnected, http.clean(why))),
            (None, None) => return Err(hung_up()),
            (None, Some(200..300)) => {}
            (None, Some(status)) => return Err(http.refusal(status, &self.path, bytes)),
        }
        let clean = |foreign: &str| http.clean(foreign);
        let mut decoder = Decoder::new(allowed_tokens, &clean);
        match json::parse(bytes) {
            Some(whole) => decoder.push(self.wall_s, format!("{whole}\n").as_bytes())?,
            None if self.response.encoding.is_some() => decoder.push(self.wall_s, bytes)?,
            None => {
                let starts = [0].into_iter().chain(self.pieces.iter().map(|&(_, end)| end));
                starts.zip(&self.pieces).try_for_each(|(start, &(seconds, end))| {
                    decoder.push(seconds, &bytes[start..end])
                })?;
            }
        }
        match decoder.so_far.reply.finish_reason {
            Some(_) => decoder.finish(f64::MAX),
            None if decoder.so_far.output.chunks() > 0 => decoder.cut_short(f64::MAX),
            None => Err(hung_up()),
        }
    }
}
