//! Rates of several streams: decode while all of them decode, and prefill until then.

use schemars::JsonSchema;
use serde::Serialize;

use super::rates::{self, Figure, LEAST_TIMED_TOKENS, Source, Spread, is_long_prefill};
use super::reuse::{Reuse, classify};
use super::stage::Stage;
use super::{Finding, Kind};
use crate::record::{Moments, Sample, Span};
use crate::text::counted;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Concurrent {
    pub streams: usize,
    /// Null if the streams never all decoded at once.
    pub per_stream_tps: Option<Spread>,
    pub total_tps: Option<Spread>,
    /// Of all streams together.
    pub climb_tps: Option<f64>,
}

impl Concurrent {
    /// None for a single stream.
    pub fn of(stage: &Stage) -> Option<Self> {
        let streams = Some(stage.climb?.streams().count()).filter(|&streams| streams > 1)?;
        let totals: Vec<f64> =
            stage.timed.iter().filter_map(|(sample, _)| sample.streams().map(rate).sum()).collect();
        let spread =
            |share: f64| Spread::of(totals.iter().map(|total| Source::Client.of(total / share)));
        let is_long = |computed: Figure| is_long_prefill(computed.value);
        let climb = stage.climb.filter(|climb| stage.reuse.computed(climb).is_some_and(is_long));
        let climb_tps = climb.and_then(|climb| prefill_rate(stage, climb)).map(|rate| rate.value);
        Some(Self {
            streams,
            per_stream_tps: spread(streams as f64),
            total_tps: spread(1.0),
            climb_tps,
        })
    }

    pub fn findings(&self, stage: &Stage) -> Vec<Finding> {
        let streams = || stage.timed.iter().flat_map(|(sample, _)| sample.streams());
        let was_measured =
            streams().any(|stream| stream.accepted().is_some_and(|reply| reply.overlap.is_some()));
        let slots = stage
            .visit
            .identity
            .as_ref()
            .and_then(|server| server.slots)
            .filter(|&slots| slots < self.streams as u64);
        let remedy = match slots {
            Some(slots) => format!("It has {}: start it with -np {}.", counted(slots as usize, "slot"), self.streams),
            None => "Let it run more requests at once, or raise --output-tokens so that replies outlast the other prefills.".into(),
        };
        let queued = (was_measured && self.total_tps.is_none()).then(|| {
            Kind::Queued.with(format!("The server queued the {} streams: they never all decoded at once, so there is no total rate. {remedy}", self.streams))
        });
        let verdict = |stream: &Sample| {
            classify(stream.sent.expected_cache_n, stream.accepted()?.cached_tokens)
        };
        let evicted = streams().any(|stream| matches!(verdict(stream), Some(Reuse::Lost | Reuse::Partial))).then(|| {
            Kind::CacheLost.with(format!(
                "With {} contexts at once, at least one lost its cached prefix. They evict each other unless the server's cache holds them all.",
                self.streams
            ))
        });
        queued.into_iter().chain(evicted).collect()
    }
}

/// Until the last stream's first token. One stream's own time depends on its place in the queue.
pub fn first_token_seconds(sample: &Sample) -> Option<Figure> {
    sample
        .streams()
        .try_for_each(|stream| rates::first_token_seconds(stream.accepted()?).map(drop))?;
    let Moments { start, decoding, .. } = Moments::of(sample);
    Some(Source::Client.of(Span { from: start, to: decoding?.from }.seconds()))
}

/// The tokens that all streams computed, over that time.
pub fn prefill_rate(stage: &Stage, sample: &Sample) -> Option<Figure> {
    let seconds = first_token_seconds(sample).filter(|seconds| seconds.value > 0.0)?;
    let mut computed = sample.streams().map(|stream| stage.reuse.computed(stream));
    computed.try_fold(seconds.source.of(0.0), |sum, own| {
        Some(sum.source.max(own?.source).of(sum.value + own?.value / seconds.value))
    })
}

fn rate(stream: &Sample) -> Option<f64> {
    let overlap = stream
        .accepted()?
        .overlap
        .filter(|overlap| overlap.tokens >= LEAST_TIMED_TOKENS && overlap.seconds > 0.0)?;
    Some(overlap.tokens as f64 / overlap.seconds)
}
