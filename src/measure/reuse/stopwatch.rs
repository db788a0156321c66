//! Reuse as the time taken shows it, for servers that count none or count wrongly.

use super::verdict::{ROUNDING, is_mostly_lost};
use crate::measure::rates;
use crate::record::{Reuse, Sample};

/// A request's time, as a share of a cold prefill's, that shows a hit or a miss. Between the two
/// it shows nothing.
const HIT_SHARE: f64 = 0.35;
const MISS_SHARE: f64 = 0.6;
const WHOLE_SHARE: f64 = 0.85;
/// Scheduling alone can make up a cold prefill shorter than the first. Doubting a counter takes the second.
const LEAST_COLD_SECONDS: f64 = 0.05;
const SURE_COLD_SECONDS: f64 = 0.25;

/// Tells a hit from a miss by time alone, for a request that is mostly prefix.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    /// What even the quickest request took.
    overhead: f64,
    /// Seconds per token of a prefill known to be cold: the least that a miss can cost.
    cold_pace: f64,
    /// Its times stand far enough above noise to be held against a counter.
    pub is_sure: bool,
    /// Of the request that reached this depth.
    climb_seconds: f64,
    climb_tokens: f64,
}

impl Stopwatch {
    pub fn overhead<'a>(samples: impl Iterator<Item = &'a Sample>) -> f64 {
        samples.filter_map(seconds).reduce(f64::min).unwrap_or(0.0)
    }

    /// None if the cold prefill barely stands out from the overhead, so that times show nothing.
    pub fn new(overhead: f64, cold: &Sample, climb: &Sample) -> Option<Self> {
        let cold_seconds = seconds(cold)
            .filter(|&seconds| seconds - overhead > overhead.max(LEAST_COLD_SECONDS))?;
        Some(Self {
            overhead,
            cold_pace: (cold_seconds - overhead) / cold.depth() as f64,
            is_sure: cold_seconds - overhead >= SURE_COLD_SECONDS,
            climb_seconds: seconds(climb)? - overhead,
            climb_tokens: climb.new_tokens().max(1) as f64,
        })
    }

    /// The tokens that a miss computed: all, unless it was clearly quicker than that.
    pub fn tokens_of_a_miss(&self, sample: &Sample) -> Option<u64> {
        let at_cold_pace = (seconds(sample)? - self.overhead) / self.cold_pace;
        let is_whole = at_cold_pace >= WHOLE_SHARE * sample.depth() as f64;
        Some(if is_whole { sample.depth() } else { sample.new_tokens().max(at_cold_pace as u64) })
    }

    pub fn judge(&self, sample: &Sample) -> Option<Reuse> {
        let seconds = seconds(sample).filter(|_| is_small(sample))? - self.overhead;
        let share = seconds / (self.cold_pace * sample.depth() as f64);
        // Tokens cost more at depth, so a miss must also take as long as a climb with far more new ones.
        let is_as_slow_as_more = self.climb_tokens >= 4.0 * sample.new_tokens() as f64
            && seconds >= MISS_SHARE * self.climb_seconds;
        if share >= MISS_SHARE && is_as_slow_as_more {
            return Some(Reuse::Lost);
        }
        // At the top of a climb a token costs at most twice the climb's average.
        let least_computed = seconds / (2.0 * self.climb_seconds / self.climb_tokens);
        (share <= HIT_SHARE).then_some(
            match (least_computed as u64).saturating_sub(sample.new_tokens()) {
                ..=512 => Reuse::Full,
                513..=ROUNDING => Reuse::Rounded,
                _ => Reuse::Partial,
            },
        )
    }
}

/// A gateway may give up on a request that the server goes on to prefill.
pub fn may_be_prefilled(sample: &Sample) -> bool {
    sample.retries.iter().any(|retry| retry.http_status == 503)
}

pub fn seconds(sample: &Sample) -> Option<f64> {
    let reply = sample.accepted().filter(|_| !may_be_prefilled(sample))?;
    // A reply of a few tokens may come at once without hiding any time that matters here.
    let is_brief = reply.output_tokens.is_some_and(|made| made < rates::LEAST_TIMED_TOKENS);
    rates::prefill_seconds(reply)
        .map(|seconds| seconds.value)
        .or(reply.client.first_token_s.filter(|_| is_brief))
}

/// Mostly prefix, so that a hit and a miss take very different times.
pub fn is_small(sample: &Sample) -> bool {
    sample.failure.is_none() && is_mostly_lost(sample.new_tokens(), sample.depth())
}
