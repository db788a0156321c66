//! What became of a prefill whose client hung up.

use schemars::JsonSchema;
use serde::Serialize;

use super::turn::{duty, waited, with_duty};
use crate::measure::reuse::Counter;
use crate::record::{Duty, FailureKind, Sample, Source};

/// Servers look for a closed connection about once a second.
const NOTICING_SECONDS: f64 = 1.25;
pub const LEAST_INTERRUPTIBLE_SECONDS: f64 = 2.0;
/// A retry that takes this share of a cold prefill's time has kept nothing worth telling from noise.
const AS_IF_COLD: f64 = 0.85;

pub fn is_back_to_normal(knock: &Sample, alone: &Sample) -> bool {
    knock.failure.is_none() && waited(knock) <= 3.0 * waited(alone) + 0.025
}

/// The keys of the cancel trial.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Cancel {
    /// How long the prefill had run.
    pub hung_up_s: Option<f64>,
    /// From then until tiny requests are answered as soon as before.
    pub freed_s: Option<f64>,
    /// The server computed the whole prompt although its client had left.
    pub ran_to_its_end: Option<bool>,
    pub sent_tokens: Option<u64>,
    /// What the retry reused. Inferred from time, it is a lower bound.
    pub kept_tokens: Option<u64>,
    pub kept_source: Option<Source>,
    pub retry_ttft_s: Option<f64>,
    /// Of the same depth, where another trial timed it.
    pub cold_ttft_s: Option<f64>,
}

impl Cancel {
    pub fn of(samples: &[Sample], counter: Counter, cold_s: Option<f64>) -> Self {
        let abandoned = with_duty(samples, Duty::Abandoned);
        let cold_ttft_s = cold_s.or(abandoned.filter(|it| it.failure.is_none()).map(waited));
        Self { cold_ttft_s, ..Self::interrupted(samples, counter, cold_s).unwrap_or_default() }
    }

    fn interrupted(samples: &[Sample], counter: Counter, cold_s: Option<f64>) -> Option<Self> {
        let abandoned =
            with_duty(samples, Duty::Abandoned).filter(|it| it.failed_with(FailureKind::HungUp))?;
        let alone = with_duty(samples, Duty::Newcomer { is_alone: true })?;
        let knocks: Vec<_> = samples.iter().filter(|it| duty(it) == Some(Duty::Knock)).collect();
        knocks.last().filter(|last| is_back_to_normal(last, alone))?;
        // The answer to the last slow one is the first sign of a free server.
        let freeing = knocks[knocks.len().saturating_sub(2)];
        let freed_s = (freeing.started_at - abandoned.started_at).as_seconds_f64()
            + waited(freeing)
            - abandoned.wall_s;

        let retry = with_duty(samples, Duty::Retry)?;
        let (reply, retry_s) = (retry.accepted()?, waited(retry));
        let by_time =
            cold_s.map(|cold| if retry_s < AS_IF_COLD * cold { 1.0 - retry_s / cold } else { 0.0 });
        let inferred =
            by_time.map(|share| ((share * retry.depth() as f64) as u64, Source::Inferred));
        let (kept_tokens, kept_source) =
            counter.cached(reply).map(|tokens| (tokens, Source::Server)).or(inferred).unzip();
        let kept_all = kept_tokens.map(|kept| kept * 20 >= retry.depth() * 19);
        let took_as_long = cold_s.map(|cold| freed_s >= AS_IF_COLD * (cold - abandoned.wall_s));
        let ran_to_its_end = kept_all.max(took_as_long);
        // It ended by itself before any server could have noticed.
        let is_too_short =
            ran_to_its_end == Some(true) && freed_s < NOTICING_SECONDS && knocks.len() > 1;
        (!is_too_short).then_some(Self {
            hung_up_s: Some(abandoned.wall_s),
            freed_s: Some(freed_s),
            ran_to_its_end,
            sent_tokens: reply.prompt_tokens,
            kept_tokens,
            kept_source,
            retry_ttft_s: Some(retry_s),
            cold_ttft_s: None,
        })
    }
}
