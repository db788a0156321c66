//! What one request of a stress trial shows.

use schemars::JsonSchema;
use serde::Serialize;

use crate::measure::rates;
use crate::measure::reuse::{Counter, ReuseJudge, Reused, Stopwatch, is_mostly_lost};
use crate::record::{Duty, FailureKind, LEAST_SESSION, Load, Reuse, Sample, StressPlan, Visit};

/// In the order of blame: a lost cache also makes turns slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GaveOut {
    Crashed,
    Refused,
    Cache,
    FirstToken,
    Decode,
}

/// The target, or what the window leaves of it beside a short reply and an estimate's error.
pub fn session_depth(load: Load, visit: &Visit) -> Option<u64> {
    let window = visit.identity.as_ref().and_then(|server| server.window);
    let room = window.map_or(u64::MAX, |window| (window - window / 16).saturating_sub(256));
    Some(load.depth.min(room)).filter(|&depth| depth >= LEAST_SESSION)
}

/// Until the first text, as its client waited for it.
pub fn waited(sample: &Sample) -> f64 {
    sample.reply.as_ref().and_then(|reply| reply.client.first_token_s).unwrap_or(sample.wall_s)
}

pub(super) fn duty(sample: &Sample) -> Option<Duty> {
    Some(sample.errand?.duty)
}

pub(super) fn with_duty(samples: &[Sample], wanted: Duty) -> Option<&Sample> {
    samples.iter().find(|sample| duty(sample) == Some(wanted))
}

/// The first session of any trial at this depth, which had the server to itself.
fn cold_fill(visit: &Visit, load: Load) -> Option<&Sample> {
    let at_the_depth = visit.errands.iter().filter(|(other, _)| other.depth == load.depth);
    at_the_depth
        .filter_map(|(_, all)| with_duty(all, Duty::Fill { sessions: 1 }))
        .find(|it| it.failure.is_none())
}

pub fn cold_seconds(visit: &Visit, load: Load) -> Option<f64> {
    cold_fill(visit, load).map(waited)
}

/// At the warm-up's pace. Deeper tokens only cost more.
pub fn least_cold_seconds(visit: &Visit, depth: u64) -> f64 {
    let deepest =
        visit.samples.iter().filter(|it| it.failure.is_none()).max_by_key(|it| it.new_tokens());
    deepest.map_or(0.0, |it| waited(it) * depth as f64 / it.new_tokens().max(1) as f64)
}

/// As its client saw it, stalls included.
pub(super) fn decode_rate(sample: &Sample) -> Option<f64> {
    let reply = sample.accepted()?;
    let tokens = reply.client.timed_tokens.filter(|&tokens| tokens >= rates::LEAST_TIMED_TOKENS);
    let by_client = tokens
        .zip(rates::client_decode_seconds(reply))
        .map(|(tokens, seconds)| tokens as f64 / seconds);
    by_client.or(rates::decode_rate(reply).map(|rate| rate.value))
}

pub struct TurnJudge {
    reuse: ReuseJudge,
    stopwatch: Option<Stopwatch>,
}

impl TurnJudge {
    pub fn of(visit: &Visit, load: Load) -> Self {
        let overhead = Stopwatch::overhead(visit.samples.iter());
        Self {
            reuse: ReuseJudge::new(Counter::of(visit), &[]),
            stopwatch: cold_fill(visit, load).and_then(|fill| Stopwatch::new(overhead, fill, fill)),
        }
    }

    pub fn reused(&self, sample: &Sample) -> Reused {
        // Beside other requests, only the server's own clock tells a miss from a wait in a queue.
        let may_have_queued =
            !matches!(duty(sample), Some(Duty::Check { .. } | Duty::Warm { is_alone: true }))
                && sample.accepted().is_none_or(|reply| reply.server.prefill_s.is_none());
        let by_time = self.stopwatch.and_then(|watch| watch.judge(sample));
        self.reuse.judge(
            sample,
            sample.sent.expected_cache_n,
            by_time.filter(|it| it.is_hit() || !may_have_queued),
        )
    }

    /// None where nothing shows it.
    pub fn is_hit(&self, sample: &Sample) -> Option<bool> {
        let reused = self.reused(sample);
        match reused.verdict {
            Some(Reuse::Unknown) => None,
            Some(verdict) => Some(verdict.is_hit()),
            None => Some(!is_mostly_lost(reused.cached?, sample.sent.expected_cache_n))
                .filter(|_| sample.sent.expected_cache_n > 0),
        }
    }

    /// Each way in which a request of the capacity trial fell short.
    pub fn shortcomings(
        &self,
        plan: &StressPlan,
        sample: &Sample,
    ) -> impl Iterator<Item = GaveOut> + use<> {
        let failure = sample.failure.as_ref().map(|failure| match failure.kind {
            FailureKind::Crashed | FailureKind::Stalled => GaveOut::Crashed,
            _ => GaveOut::Refused,
        });
        let is_a_turn = failure.is_none() && matches!(duty(sample), Some(Duty::Turn { .. }));
        let is_judged = is_a_turn || matches!(duty(sample), Some(Duty::Check { .. }));
        let all = [
            failure,
            (is_judged && self.is_hit(sample) == Some(false)).then_some(GaveOut::Cache),
            (is_a_turn && waited(sample) > plan.max_first_token_s).then_some(GaveOut::FirstToken),
            (is_a_turn && decode_rate(sample).is_some_and(|rate| rate < plan.min_decode_tps))
                .then_some(GaveOut::Decode),
        ];
        all.into_iter().flatten()
    }
}
