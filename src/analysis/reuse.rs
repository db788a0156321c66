//! How much of the expected prefix the server reused: by its counter, or else by its time.

use schemars::JsonSchema;
use serde::Serialize;

use super::rates::{self, AT_DEPTH_TOKENS, Figure, Source};
use crate::record::{Reply, Role, Sample, Visit};

/// A loss this small is the question and a token at the seam.
pub const FULL_MISS: u64 = 64;
/// A loss up to this is a block or a checkpoint, and a prefix under it is too shallow to judge.
pub const ROUNDING: u64 = 4096;
/// A request's time, as a share of a cold prefill's, that shows a hit or a miss. Between the two
/// it shows nothing.
const HIT_SHARE: f64 = 0.35;
const MISS_SHARE: f64 = 0.6;
/// Scheduling alone can make up a cold prefill shorter than the first. Doubting a counter takes the second.
const LEAST_COLD_SECONDS: f64 = 0.05;
const SURE_COLD_SECONDS: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reuse {
    Unknown,
    Full,
    Lost,
    Rounded,
    Partial,
}

pub fn classify(expected: u64, cached: Option<u64>) -> Option<Reuse> {
    match cached.map(|cached| (cached, expected.saturating_sub(cached))) {
        _ if expected == 0 => None,
        None => Some(Reuse::Unknown),
        Some((_, ..=FULL_MISS)) => Some(Reuse::Full),
        _ if expected < ROUNDING => None,
        Some((cached, _)) if cached * 4 < expected => Some(Reuse::Lost),
        Some((_, ..=ROUNDING)) => Some(Reuse::Rounded),
        Some(_) => Some(Reuse::Partial),
    }
}

/// What recomputing the prefix cost. Early tokens are cheaper, so the progress curve is used where
/// there is one.
pub fn missed_seconds(reply: &Reply, expected: u64) -> Option<f64> {
    let (cached, depth) = (reply.cached_tokens?, reply.prompt_tokens?);
    if cached >= expected {
        return Some(0.0);
    }
    let total = rates::prefill_seconds(reply)?.value;
    let inner = reply
        .progress
        .iter()
        .copied()
        .filter(|&(tokens, seconds)| cached < tokens && tokens < depth && seconds < total);
    let curve: Vec<_> = [(cached, 0.0)].into_iter().chain(inner).chain([(depth, total)]).collect();
    let &[(from, start), (to, end)] = curve.array_windows().find(|[_, (to, _)]| *to >= expected)?;
    Some(start + (end - start) * (expected - from) as f64 / (to - from) as f64)
}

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

/// The reuse of one stage's requests. A climb's time cannot tell a hit from a miss, since most of
/// its work is new either way. The small requests after it can, and it is the same kind of request.
pub struct StageReuse {
    stopwatch: Option<Stopwatch>,
    /// What the small requests' times say, if they agree.
    by_time: Option<Reuse>,
    /// Seconds per new token of the slowest sample that hit.
    hit_pace: Option<f64>,
    /// The counter and the clock tell opposite stories about every small request.
    pub conflict: bool,
}

impl StageReuse {
    pub fn of(visit: &Visit, stage: usize) -> Self {
        let climb = visit
            .stage(stage)
            .rfind(|sample| sample.step.role == Role::Climb && sample.failure.is_none());
        let is_cold = |sample: &&Sample| {
            seconds(sample).is_some() && sample.sent.expected_cache_n * 4 <= sample.depth()
        };
        let stopwatch = climb.and_then(|climb| {
            let cold = visit
                .samples
                .iter()
                .filter(is_cold)
                .filter(|cold| (256..=climb.depth()).contains(&cold.depth()));
            Stopwatch::new(
                Stopwatch::overhead(visit.samples.iter()),
                cold.max_by_key(|cold| cold.depth())?,
                climb,
            )
        });
        let mut reuse = Self { stopwatch, by_time: None, hit_pace: None, conflict: false };
        let small = visit
            .stage(stage)
            .filter(|sample| matches!(sample.step.role, Role::Sample | Role::Recall(_)));
        let judged: Vec<_> = small
            .filter(|sample| is_small(sample))
            .map(|sample| (sample, reuse.by_its_time(sample)))
            .collect();
        let hits: Vec<_> = judged
            .iter()
            .filter_map(|&(sample, verdict)| {
                Some((sample, verdict.filter(|&verdict| verdict != Reuse::Lost)?))
            })
            .collect();
        let all_lost =
            !judged.is_empty() && judged.iter().all(|(_, verdict)| *verdict == Some(Reuse::Lost));
        // Noise only ever slows a request, so the best hit speaks for the rest.
        let best = [Reuse::Full, Reuse::Rounded, Reuse::Partial]
            .into_iter()
            .find(|best| hits.iter().any(|(_, hit)| hit == best));
        reuse.by_time =
            best.filter(|_| hits.len() * 2 >= judged.len()).or(all_lost.then_some(Reuse::Lost));
        let grown =
            hits.iter().filter(|(sample, _)| AT_DEPTH_TOKENS.contains(&sample.new_tokens()));
        reuse.hit_pace = grown
            .filter_map(|(sample, _)| Some(seconds(sample)? / sample.new_tokens() as f64))
            .reduce(f64::max);
        reuse.conflict = stopwatch.is_some_and(|watch| watch.is_sure)
            && !judged.is_empty()
            && judged.iter().all(|&(sample, verdict)| contradicts_counter(sample, verdict));
        reuse
    }

    fn by_its_time(&self, sample: &Sample) -> Option<Reuse> {
        self.stopwatch?.judge(sample)
    }

    pub fn verdict(&self, sample: &Sample) -> (Option<Reuse>, Option<Source>) {
        let expected = sample.sent.expected_cache_n;
        match sample.accepted().map(|reply| (reply.cached_tokens, reply.counts_inferred)) {
            _ if expected == 0 => (None, None),
            Some((Some(_), _)) if self.conflict => (Some(Reuse::Unknown), None),
            Some((cached @ Some(_), inferred)) => (
                classify(expected, cached),
                Some(if inferred { Source::Inferred } else { Source::Server }),
            ),
            _ => match self.inferred(sample) {
                Some(Reuse::Full) => (Some(Reuse::Full), Some(Source::Inferred)),
                Some(loss) => ((expected >= ROUNDING).then_some(loss), Some(Source::Inferred)),
                None => (Some(Reuse::Unknown), None),
            },
        }
    }

    fn inferred(&self, sample: &Sample) -> Option<Reuse> {
        if sample.step.role != Role::Climb {
            return self.by_its_time(sample);
        }
        // A climb that is slower, token for token, than the deeper samples after it did more work.
        let too_slow = |pace: f64| {
            seconds(sample).is_some_and(|seconds| seconds > 1.5 * pace * sample.new_tokens() as f64)
        };
        self.by_time
            .filter(|&verdict| verdict == Reuse::Lost || !self.hit_pace.is_some_and(too_slow))
    }

    /// The prompt tokens that the server computed, as far as that can be known.
    pub fn computed(&self, sample: &Sample) -> Option<Figure> {
        let reply = sample.accepted()?;
        let depth = reply.prompt_tokens?;
        let expected = sample.sent.expected_cache_n;
        match reply.cached_tokens {
            // A fresh nonce leaves nothing to reuse, whatever the counter is worth.
            _ if self.conflict && expected > FULL_MISS => None,
            Some(cached) => Some(
                if reply.counts_inferred { Source::Inferred } else { Source::Server }
                    .of((depth - cached) as f64),
            ),
            None if may_be_prefilled(sample) => None,
            None => match self.inferred(sample) {
                Some(Reuse::Lost) => Some(depth),
                Some(Reuse::Full) => Some(sample.new_tokens()),
                // So little could be cached that it hardly matters whether it was.
                _ => (expected <= FULL_MISS.max(depth / 50) && expected * 4 <= depth)
                    .then(|| sample.new_tokens()),
            }
            .map(|tokens| Source::Inferred.of(tokens as f64)),
        }
    }

    /// The same, if the request is "at depth": a few hundred tokens on top of a reused prefix.
    pub fn computed_at_depth(&self, sample: &Sample) -> Option<Figure> {
        let computed = self
            .computed(sample)
            .filter(|computed| AT_DEPTH_TOKENS.contains(&(computed.value as u64)))?;
        let reused = sample.depth() - computed.value as u64;
        let refilled = sample.sent.expected_cache_n > FULL_MISS * 4
            && reused * 4 < sample.sent.expected_cache_n;
        let on_a_prefix = if sample.step.role == Role::Climb {
            reused * 2 >= sample.depth()
        } else {
            sample.sent.expected_cache_n > 0
        };
        (on_a_prefix && !refilled).then_some(computed)
    }
}

/// A gateway may give up on a request that the server goes on to prefill.
fn may_be_prefilled(sample: &Sample) -> bool {
    sample.retries.iter().any(|retry| retry.http_status == 503)
}

fn seconds(sample: &Sample) -> Option<f64> {
    let reply = sample.accepted().filter(|_| !may_be_prefilled(sample))?;
    // A reply of a few tokens may come at once without hiding any time that matters here.
    let is_brief = reply.output_tokens.is_some_and(|made| made < rates::LEAST_TIMED_TOKENS);
    rates::prefill_seconds(reply)
        .map(|seconds| seconds.value)
        .or(reply.client.first_token_s.filter(|_| is_brief))
}

/// Mostly prefix, so that a hit and a miss take very different times.
fn is_small(sample: &Sample) -> bool {
    sample.failure.is_none() && sample.new_tokens() * 4 <= sample.depth()
}

pub fn contradicts_counter(sample: &Sample, by_time: Option<Reuse>) -> bool {
    let by_counter = classify(
        sample.sent.expected_cache_n,
        sample.accepted().and_then(|reply| reply.cached_tokens),
    );
    sample.sent.expected_cache_n >= ROUNDING
        && matches!(
            (by_counter, by_time),
            (Some(Reuse::Full | Reuse::Rounded), Some(Reuse::Lost))
                | (Some(Reuse::Lost), Some(Reuse::Full | Reuse::Rounded))
        )
}
