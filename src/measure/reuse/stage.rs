//! What time says of one stage's requests, taken together.

use super::request::{Counter, ReuseJudge, Reused};
use super::stopwatch::{Stopwatch, is_small, may_be_prefilled, seconds};
use super::verdict::{FULL_MISS, ROUNDING, is_mostly_lost};
use crate::measure::figures::Figure;
use crate::measure::rates::AT_DEPTH_TOKENS;
use crate::record::{Reuse, Role, Sample, Source, Visit};

/// What every stage of a visit is held against.
pub struct Baselines<'a> {
    counter: Counter,
    overhead: f64,
    /// Prompts with little to reuse, the deepest last.
    cold: Vec<&'a Sample>,
}

impl<'a> Baselines<'a> {
    pub fn of(visit: &'a Visit) -> Self {
        let is_cold = |it: &&Sample| {
            is_mostly_lost(it.sent.expected_cache_n, it.depth())
                && it.depth() >= 256
                && seconds(it).is_some()
        };
        let mut cold: Vec<_> = visit.samples.iter().filter(is_cold).collect();
        cold.sort_by_key(|sample| sample.depth());
        Self {
            counter: Counter::of(visit),
            overhead: Stopwatch::overhead(visit.samples.iter()),
            cold,
        }
    }

    fn stopwatch(&self, climb: &Sample) -> Option<Stopwatch> {
        let no_deeper = self.cold.partition_point(|cold| cold.depth() <= climb.depth());
        Stopwatch::new(self.overhead, self.cold[..no_deeper].last()?, climb)
    }
}

/// A climb's time cannot tell a hit from a miss, since most of its work is new either way. The small
/// requests after it can, and it is the same kind of request.
pub struct StageReuse {
    pub judge: ReuseJudge,
    stopwatch: Option<Stopwatch>,
    /// What the small requests' times say, if they agree.
    by_time: Option<Reuse>,
    /// Seconds per new token of the slowest sample that hit.
    hit_pace: Option<f64>,
    /// Time shows a loss, or contradicts the counter, but in a single request.
    pub rests_on_one_request: bool,
}

impl StageReuse {
    pub fn of(visit: &Visit, baselines: &Baselines, stage: usize) -> Self {
        let climb =
            visit.stage(stage).rfind(|it| it.step.role == Role::Climb && it.failure.is_none());
        // Streams wait for each other, so their times say nothing of the cache.
        let stopwatch =
            climb.filter(|it| it.peers.is_empty()).and_then(|it| baselines.stopwatch(it));
        let small = visit
            .stage(stage)
            .filter(|it| matches!(it.step.role, Role::Sample | Role::Recall(_)) && is_small(it));
        let timed: Vec<_> =
            small.map(|it| (it, stopwatch.and_then(|watch| watch.judge(it)))).collect();
        let kept_some =
            || timed.iter().filter(|(_, verdict)| verdict.is_some_and(|it| it != Reuse::Lost));

        // Noise only ever slows a request, so the best hit speaks for the rest.
        let best = [Reuse::Full, Reuse::Rounded, Reuse::Partial]
            .into_iter()
            .find(|&best| kept_some().any(|(_, verdict)| *verdict == Some(best)));
        let all_lost = !timed.is_empty() && timed.iter().all(|(_, it)| *it == Some(Reuse::Lost));
        let grown =
            kept_some().filter(|(sample, _)| AT_DEPTH_TOKENS.contains(&sample.new_tokens()));
        let counter = baselines.counter;
        let contradictions: Vec<_> =
            timed.iter().map(|(it, _)| counter.contradicts(it, stopwatch) == Some(true)).collect();
        let rests_on_one_request = match (&timed[..], stopwatch) {
            ([(only, verdict)], Some(_)) if only.sent.expected_cache_n >= ROUNDING => {
                match only.accepted().and_then(|reply| counter.cached(reply)) {
                    Some(_) => contradictions[0],
                    None => !verdict.is_some_and(Reuse::is_hit),
                }
            }
            _ => false,
        };
        Self {
            judge: ReuseJudge::new(counter, &contradictions),
            stopwatch,
            by_time: best
                .filter(|_| kept_some().count() * 2 >= timed.len())
                .or(all_lost.then_some(Reuse::Lost)),
            hit_pace: grown
                .filter_map(|(it, _)| Some(seconds(it)? / it.new_tokens() as f64))
                .reduce(f64::max),
            rests_on_one_request,
        }
    }

    pub fn of_request(&self, sample: &Sample) -> Reused {
        self.judge.judge(sample, sample.sent.expected_cache_n, self.by_time(sample))
    }

    /// The samples hit, and only its own slowness keeps the climb from their verdict.
    pub fn doubts_only(&self, climb: &Sample) -> bool {
        self.by_time.is_some() && self.of_request(climb).verdict == Some(Reuse::Unknown)
    }

    fn by_time(&self, sample: &Sample) -> Option<Reuse> {
        if sample.step.role != Role::Climb {
            // One that is slow among hits was disturbed.
            let among_hits = self.by_time.is_some_and(Reuse::is_hit);
            return self.stopwatch?.judge(sample).filter(|own| own.is_hit() || !among_hits);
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
        let (depth, expected) = (sample.accepted()?.prompt_tokens?, sample.sent.expected_cache_n);
        let Reused { cached, missed, .. } = self.of_request(sample);
        if let Some((cached, missed)) = cached.zip(missed) {
            return Some(missed.source.of(depth.saturating_sub(cached) as f64));
        }
        let tokens = match self.by_time(sample) {
            _ if may_be_prefilled(sample) => return None,
            Some(Reuse::Lost) => self.stopwatch?.tokens_of_a_miss(sample)?,
            Some(Reuse::Full) => sample.new_tokens(),
            // So little could be cached that it hardly matters whether it was.
            _ if expected <= FULL_MISS.max(depth / 50) && is_mostly_lost(expected, depth) => {
                sample.new_tokens()
            }
            _ => return None,
        };
        Some(Source::Inferred.of(tokens as f64))
    }

    /// The same, if the request is "at depth": a few hundred tokens on top of a reused prefix.
    pub fn computed_at_depth(&self, sample: &Sample) -> Option<Figure> {
        let computed =
            self.computed(sample).filter(|it| AT_DEPTH_TOKENS.contains(&(it.value as u64)))?;
        let (reused, expected) =
            (sample.depth() - computed.value as u64, sample.sent.expected_cache_n);
        let refilled = expected > *AT_DEPTH_TOKENS.start() && is_mostly_lost(reused, expected);
        let on_a_prefix = if sample.step.role == Role::Climb {
            reused * 2 >= sample.depth()
        } else {
            expected > 0
        };
        (on_a_prefix && !refilled).then_some(computed)
    }
}
