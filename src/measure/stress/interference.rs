//! What a long, cold prompt did to the others.

use schemars::JsonSchema;
use serde::Serialize;

use super::turn::{TurnJudge, duty, waited, with_duty};
use crate::record::{Duty, HUNG_UP, Sample, Stretch, seconds_after};

/// A reply that keeps this much of its speed has not shared the server with a prefill.
const UNDISTURBED: f64 = 0.6;
/// Scheduling alone delays an answer this long.
const JITTER_SECONDS: f64 = 0.025;

/// What the others got.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Service {
    /// In the running reply.
    pub longest_gap_s: Option<f64>,
    /// The share of its speed that it kept.
    pub decode_kept: Option<f64>,
    pub newcomer_ttft_s: Option<f64>,
    /// For a turn of 512 tokens.
    pub warm_ttft_s: Option<f64>,
    /// Whether that reused its prefix.
    pub warm_reused: Option<bool>,
    /// Of the long prompt. Alone, it is the warm session's first.
    pub long_ttft_s: Option<f64>,
}

/// The keys of the interference trial.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Interference {
    #[serde(flatten)]
    pub beside: Service,
    /// The same without the long prompt.
    pub alone: Service,
    /// Nobody else was served until the reply ended. Null if it ended too soon to tell.
    pub queues: Option<bool>,
}

fn running(samples: &[Sample], alone: bool) -> Option<(&Sample, Stretch)> {
    samples.iter().find_map(|sample| match duty(sample)? {
        Duty::Running { is_alone, stretch }
            if is_alone == alone && !sample.accepted()?.client.burst =>
        {
            Some((sample, stretch?))
        }
        _ => None,
    })
}

impl Interference {
    pub fn of(samples: &[Sample], judge: &TurnJudge) -> Self {
        let accepted = |duty| with_duty(samples, duty).filter(|it| it.failure.is_none());
        let service = |is_alone| Service {
            longest_gap_s: running(samples, is_alone).map(|(_, stretch)| stretch.longest_gap_s),
            decode_kept: running(samples, is_alone)
                .and_then(|(_, stretch)| kept(stretch, running(samples, true)?)),
            newcomer_ttft_s: accepted(Duty::Newcomer { is_alone }).map(waited),
            warm_ttft_s: accepted(Duty::Warm { is_alone }).map(waited),
            warm_reused: accepted(Duty::Warm { is_alone }).and_then(|turn| judge.is_hit(turn)),
            long_ttft_s: accepted(if is_alone { Duty::Fill { sessions: 1 } } else { Duty::Long })
                .map(waited),
        };
        let (mut beside, alone) = (service(false), service(true));
        let queues = queues(samples, &beside, &alone);
        // A reply that ended before the prefill was under way has only seemed undisturbed.
        if queues.is_none() {
            (beside.longest_gap_s, beside.decode_kept) = (None, None);
        }
        Self { beside, alone, queues }
    }
}

/// By chunks where each is a token, and else by bytes, since speculation fills chunks unevenly.
fn kept(own: Stretch, (sample, alone): (&Sample, Stretch)) -> Option<f64> {
    let is_one_a_chunk =
        sample.accepted()?.output_tokens.is_none_or(|tokens| tokens * 5 < (alone.chunks + 1) * 6);
    let rate = |it: Stretch| if is_one_a_chunk { it.chunks } else { it.bytes } as f64 / it.seconds;
    Some(rate(own) / rate(alone)).filter(|share| share.is_finite())
}

fn queues(samples: &[Sample], beside: &Service, alone: &Service) -> Option<bool> {
    let (sample, _) = running(samples, false)?;
    let reply = sample.accepted()?;
    let ended_at = seconds_after(sample.started_at, reply.client.last_token_s?);
    let others = [Duty::Long, Duty::Newcomer { is_alone: false }, Duty::Warm { is_alone: false }];
    let others = others
        .into_iter()
        .filter_map(|duty| with_duty(samples, duty))
        .filter(|it| it.failure.is_none());
    let served_one = others.clone().any(|it| seconds_after(it.started_at, waited(it)) < ended_at);
    if served_one
        || reply.finish_reason.as_deref() == Some(HUNG_UP)
        || beside.decode_kept? < UNDISTURBED
    {
        return Some(false);
    }
    let newcomer = with_duty(samples, Duty::Newcomer { is_alone: false })?;
    let had_time = (ended_at - newcomer.started_at).as_seconds_f64()
        > 3.0 * alone.newcomer_ttft_s? + JITTER_SECONDS;
    had_time.then_some(true)
}
