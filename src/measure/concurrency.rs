//! Rates of several streams: decode while all of them decode, and prefill until then.

use super::figures::Figure;
use super::rates::{self, LEAST_TIMED_TOKENS};
use super::reuse::StageReuse;
use crate::record::{RequestTimes, Sample, Source, Span};

/// Until the last stream's first token. One stream's own time depends on its place in the queue.
pub fn first_token_seconds(sample: &Sample) -> Option<Figure> {
    sample
        .streams()
        .try_for_each(|stream| rates::first_token_seconds(stream.accepted()?).map(drop))?;
    let RequestTimes { start, decoding, .. } = RequestTimes::of(sample);
    Some(Source::Client.of(Span { from: start, to: decoding?.from }.seconds()))
}

/// The tokens that all streams computed, over that time.
pub fn prefill_rate(reuse: &StageReuse, sample: &Sample) -> Option<Figure> {
    let seconds = first_token_seconds(sample).filter(|seconds| seconds.value > 0.0)?;
    let mut computed = sample.streams().map(|stream| reuse.computed(stream));
    computed.try_fold(seconds.source.of(0.0), |sum, own| {
        Some(sum.source.max(own?.source).of(sum.value + own?.value / seconds.value))
    })
}

/// None if the streams never all decoded at once.
pub fn total_decode_rate(sample: &Sample) -> Option<Figure> {
    let rate = |stream: &Sample| {
        let overlap = stream.accepted()?.overlap?;
        (overlap.tokens >= LEAST_TIMED_TOKENS && overlap.seconds > 0.0)
            .then(|| overlap.tokens as f64 / overlap.seconds)
    };
    Some(Source::Client.of(sample.streams().map(rate).sum::<Option<f64>>()?))
}
