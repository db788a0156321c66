//! The reuse of one stage's requests, by counter and clock together.

use super::stopwatch::{Stopwatch, contradicts_counter, is_small, may_be_prefilled, seconds};
use super::{FULL_MISS, ROUNDING, Reuse, classify};
use crate::analysis::rates::{AT_DEPTH_TOKENS, Figure, Source};
use crate::record::{Role, Sample, Visit};

/// A climb's time cannot tell a hit from a miss, since most of its work is new either way. The small
/// requests after it can, and it is the same kind of request.
pub struct StageReuse {
    stopwatch: Option<Stopwatch>,
    /// What the small requests' times say, if they agree.
    by_time: Option<Reuse>,
    /// Seconds per new token of the slowest sample that hit.
    hit_pace: Option<f64>,
    /// The counter and the clock tell opposite stories about every small request.
    pub conflict: bool,
    /// Time shows a loss, or contradicts the counter, but in a single request.
    pub rests_on_one_request: bool,
}

impl StageReuse {
    pub fn of(visit: &Visit, stage: usize) -> Self {
        let climb = visit
            .stage(stage)
            .rfind(|sample| sample.step.role == Role::Climb && sample.failure.is_none());
        let is_cold = |sample: &&Sample| {
            seconds(sample).is_some() && sample.sent.expected_cache_n * 4 <= sample.depth()
        };
        // Streams wait for each other, so their times say nothing of the cache.
        let stopwatch = climb.filter(|climb| climb.peers.is_empty()).and_then(|climb| {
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
        let mut reuse = Self {
            stopwatch,
            by_time: None,
            hit_pace: None,
            conflict: false,
            rests_on_one_request: false,
        };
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
        let is_contradicted = stopwatch.is_some_and(|watch| watch.is_sure)
            && judged.iter().all(|&(sample, verdict)| contradicts_counter(sample, verdict));
        reuse.conflict = is_contradicted && judged.len() > 1;
        if let ([(only, verdict)], Some(_)) = (&judged[..], stopwatch) {
            let is_counted = only.accepted().is_some_and(|reply| reply.cached_tokens.is_some());
            reuse.rests_on_one_request = only.sent.expected_cache_n >= ROUNDING
                && if is_counted {
                    is_contradicted
                } else {
                    !matches!(verdict, Some(Reuse::Full | Reuse::Rounded))
                };
        }
        reuse
    }

    /// The samples hit, and only its own slowness keeps the climb from their verdict.
    pub fn doubts_only(&self, climb: &Sample) -> bool {
        self.by_time.is_some() && !self.conflict && self.verdict(climb).0 == Some(Reuse::Unknown)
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
            // One that is slow among hits was disturbed.
            let is_a_hit = |verdict| matches!(verdict, Some(Reuse::Full | Reuse::Rounded));
            return self
                .by_its_time(sample)
                .filter(|&own| is_a_hit(Some(own)) || !is_a_hit(self.by_time));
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
