//! Rates of several streams, over the time in which all of them decode.

use schemars::JsonSchema;
use serde::Serialize;

use super::rates::{LEAST_TIMED_TOKENS, Source, Spread};
use super::reuse::{Reuse, classify};
use super::stage::Stage;
use super::{Finding, Kind};
use crate::record::Sample;
use crate::text::counted;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Concurrent {
    pub streams: usize,
    /// Null if the streams never all decoded at once.
    pub per_stream_tps: Option<Spread>,
    pub total_tps: Option<Spread>,
}

impl Concurrent {
    /// None for a single stream.
    pub fn of(stage: &Stage) -> Option<Self> {
        let streams = Some(stage.climb?.streams().count()).filter(|&streams| streams > 1)?;
        let totals: Vec<f64> =
            stage.timed.iter().filter_map(|(sample, _)| sample.streams().map(rate).sum()).collect();
        let spread =
            |share: f64| Spread::of(totals.iter().map(|total| Source::Client.of(total / share)));
        Some(Self { streams, per_stream_tps: spread(streams as f64), total_tps: spread(1.0) })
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
                "With {} contexts at once, one lost its cached prefix. They evict each other unless the server's cache holds them all.",
                self.streams
            ))
        });
        queued.into_iter().chain(evicted).collect()
    }
}

fn rate(stream: &Sample) -> Option<f64> {
    let overlap = stream
        .accepted()?
        .overlap
        .filter(|overlap| overlap.tokens >= LEAST_TIMED_TOKENS && overlap.seconds > 0.0)?;
    Some(overlap.tokens as f64 / overlap.seconds)
}
