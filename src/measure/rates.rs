//! Rates from a reply's counts and times. Servers' own rates are never used: builds define them
//! differently.

use std::ops::RangeInclusive;

use super::figures::Figure;
use crate::record::{Reply, Source};

/// Fewer computed tokens are mostly overhead, and more are no longer "at" one depth.
pub const AT_DEPTH_TOKENS: RangeInclusive<u64> = 256..=4096;
pub const LEAST_TIMED_TOKENS: u64 = 8;

/// Whether a prefill of this many tokens has a rate worth showing. A bare question is all overhead.
pub fn is_long_prefill(tokens: f64) -> bool {
    tokens.round() >= *AT_DEPTH_TOKENS.start() as f64
}

/// The share of all their drafts that these replies took.
pub fn acceptance<'a>(replies: impl IntoIterator<Item = &'a Reply>) -> Option<Figure> {
    let drafts = replies.into_iter().filter_map(|reply| reply.drafts);
    let (accepted, proposed) =
        drafts.fold((0, 0), |sum, it| (sum.0 + it.accepted, sum.1 + it.proposed));
    (proposed > 0).then(|| Source::Server.of(accepted as f64 / proposed as f64))
}

/// Until the first token, as a user waits for it.
pub fn first_token_seconds(reply: &Reply) -> Option<Figure> {
    // A burst's first token waited for its last, unless the whole reply took no time to make.
    let held_back = (reply.client.burst || reply.client.late_start)
        && reply.server.decode_s.is_none_or(|decode| decode > 0.02);
    reply.client.first_token_s.filter(|_| !held_back).map(|seconds| Source::Client.of(seconds))
}

pub fn prefill_seconds(reply: &Reply) -> Option<Figure> {
    reply.server.prefill_s.map(|seconds| Source::Server.of(seconds)).or(first_token_seconds(reply))
}

/// From the first token to the last.
pub fn decode_seconds(reply: &Reply) -> Option<Figure> {
    reply
        .server
        .decode_s
        .map(|seconds| Source::Server.of(seconds))
        .or(client_decode_seconds(reply).map(|seconds| Source::Client.of(seconds)))
}

pub fn client_decode_seconds(reply: &Reply) -> Option<f64> {
    Some(reply.client.last_token_s? - reply.client.first_token_s?)
        .filter(|&seconds| !reply.client.burst && seconds > 0.0)
}

/// The first token is the prefill's work, as is all of the first chunk on the client's clock.
pub fn decode_rate(reply: &Reply) -> Option<Figure> {
    let made = reply.output_tokens.filter(|&made| made >= LEAST_TIMED_TOKENS)?;
    let seconds = decode_seconds(reply)?;
    let tokens =
        if seconds.source == Source::Server { made - 1 } else { reply.client.timed_tokens? };
    (tokens > 0).then(|| seconds.source.of(tokens as f64 / seconds.value))
}

/// `computed` must leave cached tokens out.
pub fn prefill_rate(reply: &Reply, computed: Figure) -> Option<Figure> {
    let seconds =
        prefill_seconds(reply).filter(|seconds| seconds.value > 0.0 && computed.value > 0.0)?;
    Some(seconds.source.max(computed.source).of(computed.value / seconds.value))
}

/// A step of a prefill, between two of the server's progress events.
pub struct Batch {
    /// At its end.
    pub depth: u64,
    pub tokens: f64,
    pub seconds: f64,
}

impl Batch {
    pub fn tps(&self) -> f64 {
        self.tokens / self.seconds
    }
}

/// Without the few tokens that a checkpoint splits off at the end, which are too few to time.
pub fn batches(reply: &Reply) -> impl Iterator<Item = Batch> {
    let all = reply.progress.array_windows().map(|[from, to]| Batch {
        depth: to.0,
        tokens: to.0.saturating_sub(from.0) as f64,
        seconds: to.1 - from.1,
    });
    all.filter(|batch| is_long_prefill(batch.tokens) && batch.seconds > 0.0)
}
