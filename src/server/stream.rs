//! Reads one streamed reply against the clock.

use std::time::{Duration, Instant};

use tokio::time::timeout_at;

use super::framing::{Frame, Framer};
use super::http::{Opened, stalled};
use super::{Output, Patience, Request, Server, dialect, json};
use crate::record::{ClientClock, Failure, FailureKind, Reply};

/// A stream may hold this much, and this much more for each token asked for.
const BASE_BYTES: u64 = 32 << 20;
const BYTES_PER_TOKEN: u64 = 16 << 10;
const MAX_PROGRESS_POINTS: usize = 256;

/// How far a request has come, for display.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// Tokens that had to be computed, so not the cached ones.
    Prefill {
        done: u64,
        total: u64,
    },
    Decode,
}

/// What the dialect has read so far.
#[derive(Default)]
pub struct Reading {
    pub reply: Reply,
    pub output: Output,
    /// Prompt tokens computed, from servers that count those instead of the cached ones.
    pub computed_tokens: Option<u64>,

    /// Prefill tokens done and to do.
    prefill: Option<(u64, u64)>,
    pub ended: bool,
    /// When the event being read arrived.
    pub seconds: f64,
    stray: String,
}

impl Reading {
    /// The first total stands, or a count that runs on for ever would pass for progress.
    pub fn set_prefill(&mut self, done: u64, total: u64) {
        let total = self.prefill.map_or(total, |(_, first)| first);
        self.prefill = Some((done.min(total), total));
    }

    /// Keeps the curve bounded by thinning it, however long the prefill is.
    pub fn add_progress(&mut self, tokens: u64, server_seconds: f64) {
        let points = &mut self.reply.progress;
        if points.len() >= MAX_PROGRESS_POINTS {
            *points = points.iter().copied().step_by(2).collect();
        }
        // b6441 reports days here. No prefill can have run for longer than we have waited.
        if points.last().is_none_or(|&(last, _)| tokens > last) {
            points.push((tokens, server_seconds.min(self.seconds)));
        }
        if server_seconds <= self.seconds {
            self.reply.client.overhead_s.get_or_insert(self.seconds - server_seconds);
        }
    }

    /// What has come of the reply, and of the prefill.
    fn work_done(&self) -> (usize, u64) {
        let calls =
            self.output.tool_calls.iter().map(|call| call.name.len() + call.arguments.len());
        (self.output.chunks() + calls.sum::<usize>(), self.prefill.map_or(0, |(done, _)| done))
    }
}

pub async fn read(
    server: &Server,
    request: &Request,
    Opened { mut response, sent }: Opened,
    patience: Patience,
    watch: &dyn Fn(Progress),
) -> Result<(Reply, Output), Failure> {
    let headers_s = sent.elapsed().as_secs_f64();
    let (mut framer, mut reading) = (Framer::default(), Reading::default());
    let (mut last_progress, mut allowed) = (sent, patience.prefill);
    let mut most_done = (0, 0);
    let mut bytes_left = BASE_BYTES + request.max_tokens * BYTES_PER_TOKEN;
    while !reading.ended {
        let chunk = timeout_at((last_progress + allowed).into(), response.chunk()).await;
        let now = Instant::now();
        let Some(chunk) = chunk
            .map_err(|_| stalled(allowed))?
            .map_err(|error| server.http.disconnected(error))?
        else {
            take(server, framer.finish(), &mut reading)?;
            break;
        };

        reading.seconds = (now - sent).as_secs_f64();
        take(server, framer.push(&chunk)?, &mut reading)?;
        bytes_left = bytes_left.saturating_sub(chunk.len() as u64);
        if bytes_left == 0 || reading.output.chunks() as u64 > request.max_tokens * 16 + 1024 {
            let asked = request.max_tokens;
            return Err(Failure::other(format!(
                "the stream went far past the {asked} tokens asked for and was cut off"
            )));
        }
        // A keep-alive shows that a process lives, not that it works.
        if reading.work_done() > most_done {
            (last_progress, most_done) = (now, reading.work_done());
            if most_done.0 > 0 {
                allowed = patience.decode;
                watch(Progress::Decode);
            } else if let Some((done, total)) = reading.prefill {
                watch(Progress::Prefill { done, total });
            }
        } else if now - last_progress > allowed + Duration::from_millis(1) {
            return Err(stalled(allowed));
        }
    }
    finish(server, reading, headers_s)
}

fn take(server: &Server, frames: Vec<Frame>, reading: &mut Reading) -> Result<(), Failure> {
    for frame in frames {
        match frame {
            Frame::Data(data) if data.trim() == "[DONE]" => reading.ended = true,
            Frame::Data(data) => match json::parse(&data) {
                Some(event) if event["error"].is_null() && event["object"] != "error" => {
                    dialect::read(server.dialect, &event, reading);
                }
                Some(_) => return Err(server.http.refusal(None, &data)),
                // Skipping it would lose tokens unseen.
                None => {
                    let message = format!(
                        "the stream holds an event that is not JSON: {}",
                        server.http.clean(&data)
                    );
                    return Err(Failure::new(FailureKind::Disconnected, message));
                }
            },
            Frame::Error(error) => return Err(server.http.refusal(None, &error)),
            Frame::Comment(comment) => dialect::read_comment(&comment, reading),
            Frame::Stray(line) if reading.stray.len() < 1024 => reading.stray.push_str(&line),
            Frame::Stray(_) => {}
        }
    }
    Ok(())
}

fn finish(server: &Server, reading: Reading, headers_s: f64) -> Result<(Reply, Output), Failure> {
    let Reading { mut reply, output, computed_tokens, stray, .. } = reading;
    match reply.finish_reason.as_deref() {
        None if !stray.is_empty() => {
            return Err(Failure::other(format!(
                "HTTP 200, but not a stream of tokens: {}",
                server.http.clean(&stray)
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
        Some(reason) => reply.finish_reason = Some(server.http.clean(reason)),
    }
    reply.fingerprint = reply.fingerprint.map(|name| server.http.clean(&name));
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
    // The token that ends a reply is counted but has no text.
    let ended_itself =
        |&tokens: &u64| !reply.hit_length_limit() && tokens == output.chunks() as u64 + 1;
    let hidden = if output.reasoned() { 0 } else { output.reasoning_tokens };
    let shown = reply.output_tokens.map(|tokens| tokens.saturating_sub(hidden));
    let mut clock = output.clock(shown.map(|tokens| tokens - u64::from(ended_itself(&tokens))));
    clock.late_start |= hidden > 0;
    // Headers that wait for the first token say nothing of when the prefill began.
    let early_headers =
        clock.first_token_s.filter(|first| headers_s < 0.9 * first).map(|_| headers_s);
    reply.client = ClientClock { overhead_s: reply.client.overhead_s.or(early_headers), ..clock };
    reply.reasoned = output.reasoned() || hidden > 0;
    reply.repetition = output.repetition();
    Ok((reply, output))
}
