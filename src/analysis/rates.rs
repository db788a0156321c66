//! Rates from a reply's counts and times. Servers' own rates are never used: builds define them
//! differently.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Serialize;

use crate::record::Reply;
pub use crate::record::Source;

/// Fewer computed tokens are mostly overhead, and more are no longer "at" one depth.
pub const AT_DEPTH_TOKENS: RangeInclusive<u64> = 256..=4096;
pub const LEAST_TIMED_TOKENS: u64 = 8;

/// Whether a prefill of this many tokens has a rate worth showing. A bare question is all overhead.
pub fn is_long_prefill(tokens: f64) -> bool {
    tokens.round() >= *AT_DEPTH_TOKENS.start() as f64
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    pub value: f64,
    pub source: Source,
}

impl Source {
    pub fn of(self, value: f64) -> Figure {
        Figure { value, source: self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
    pub n: usize,
    /// The least direct among the samples.
    pub source: Source,
    /// For a figure at depth: the tokens that a sample computed, as a median.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
}

impl Spread {
    pub fn of(figures: impl IntoIterator<Item = Figure>) -> Option<Self> {
        let (values, sources): (Vec<_>, Vec<_>) =
            figures.into_iter().map(|figure| (figure.value, figure.source)).unzip();
        Some(Self {
            median: median(values.iter().copied())?,
            min: values.iter().copied().reduce(f64::min)?,
            max: values.iter().copied().reduce(f64::max)?,
            n: values.len(),
            source: sources.into_iter().max()?,
            tokens: None,
        })
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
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
