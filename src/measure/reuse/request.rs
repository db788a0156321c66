//! The one judge of a request's reuse, for the ladder and the cache patterns alike.

use super::rounding::block_size;
use super::stopwatch::Stopwatch;
use super::verdict::{FULL_MISS, ROUNDING, classify};
use crate::measure::figures::Figure;
use crate::measure::rates;
use crate::record::{Dialect, Reply, Reuse, Sample, Source, Visit};

/// What a whole visit shows of the server's count of cached tokens.
#[derive(Clone, Copy, Default)]
pub struct Counter {
    pub block: Option<u64>,
    /// SGLang leaves the count out when it is 0.
    omits_zero: bool,
    /// Ollama fills in a 0 where an API requires the count and it has none.
    is_a_placeholder: bool,
}

impl Counter {
    pub fn of(visit: &Visit) -> Self {
        let samples = visit.requests();
        let is = |dialect| visit.identity.as_ref().is_some_and(|it| it.dialect == dialect);
        let has_hit =
            samples.clone().filter_map(Sample::accepted).any(|it| it.cached_tokens > Some(0));
        let counts =
            samples.clone().filter_map(Sample::accepted).any(|it| it.cached_tokens.is_some());
        let (block, is_set_to) =
            visit.identity.as_ref().map(|it| (it.block, it.counts_cached)).unwrap_or_default();
        Self {
            block: block.or_else(|| block_size(samples)),
            omits_zero: is_set_to || (is(Dialect::Sglang) && counts),
            is_a_placeholder: is(Dialect::Ollama) && !has_hit,
        }
    }

    pub fn cached(self, reply: &Reply) -> Option<u64> {
        reply
            .cached_tokens
            .filter(|_| !self.is_a_placeholder)
            .or(reply.prompt_tokens.filter(|_| self.omits_zero && !reply.shared).map(|_| 0))
    }

    /// None unless both the counter and the clock have a say.
    pub fn contradicts(self, sample: &Sample, stopwatch: Option<Stopwatch>) -> Option<bool> {
        let expected = Some(sample.sent.expected_cache_n).filter(|&tokens| tokens >= ROUNDING)?;
        let by_time = stopwatch.filter(|watch| watch.is_sure)?.judge(sample)?;
        let by_counter = classify(expected, Some(self.cached(sample.accepted()?)?), self.block)?;
        // Time cannot tell a loss from a block that is most of the prompt.
        let is_explained = self.block.is_some_and(|block| block > expected / 4);
        Some(
            !is_explained
                && ((by_counter.is_hit() && by_time == Reuse::Lost)
                    || (by_counter == Reuse::Lost && by_time.is_hit())),
        )
    }
}

#[derive(Clone, Copy, Default)]
pub struct ReuseJudge {
    pub counter: Counter,
    /// The counter and the clock tell opposite stories throughout, so only the clock is heard.
    pub distrusts_counter: bool,
}

/// What one request reused.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reused {
    /// Only a count that is trusted.
    pub cached: Option<u64>,
    pub verdict: Option<Reuse>,
    pub source: Option<Source>,
    /// Without a count only the two extremes show, and only on a long prefix.
    pub missed: Option<Figure>,
    /// What recomputing the missed tokens cost.
    pub missed_seconds: Option<Figure>,
}

impl Reused {
    pub fn counted_miss(&self) -> Option<u64> {
        self.cached.and(self.missed).map(|missed| missed.value as u64)
    }

    pub fn is_loss(&self) -> bool {
        self.verdict.is_some_and(Reuse::is_loss)
    }
}

impl ReuseJudge {
    /// `contradictions` has an item for each request that both the counter and the clock can judge.
    pub fn new(counter: Counter, contradictions: &[bool]) -> Self {
        // One slow request may be noise.
        Self {
            counter,
            distrusts_counter: contradictions.len() > 1 && contradictions.iter().all(|&it| it),
        }
    }

    /// `reusable` is what the request could have reused had nothing upstream changed its prompt.
    pub fn judge(&self, sample: &Sample, reusable: u64, by_time: Option<Reuse>) -> Reused {
        let Some(reply) = sample.accepted() else { return Reused::default() };
        let (shared, block) = (sample.sent.expected_cache_n, self.counter.block);
        let cached = self.counter.cached(reply).filter(|_| !self.distrusts_counter);
        let counted_by = if reply.counts_inferred { Source::Inferred } else { Source::Server };
        let (verdict, source) = match (cached, by_time) {
            _ if reusable == 0 => (None, cached.map(|_| counted_by)),
            (Some(_), _) => (classify(reusable, cached, block), Some(counted_by)),
            // No server can reuse more than the tokens that match.
            _ if reusable > shared + FULL_MISS.max(shared) => {
                (classify(reusable, Some(shared), None), Some(Source::Inferred))
            }
            (None, Some(verdict)) => (
                (verdict == Reuse::Full || reusable >= ROUNDING).then_some(verdict),
                Some(Source::Inferred),
            ),
            (None, None) => (Some(Reuse::Unknown), None),
        };
        let kept = match (cached, verdict) {
            (Some(cached), _) => Some(counted_by.of(cached as f64)),
            (None, Some(Reuse::Full)) if reusable >= ROUNDING => {
                Some(Source::Inferred.of(reusable as f64))
            }
            (None, Some(Reuse::Lost)) => Some(Source::Inferred.of(0.0)),
            _ => None,
        };
        Reused {
            cached,
            verdict,
            source,
            missed: kept.map(|kept| kept.source.of((reusable as f64 - kept.value).max(0.0))),
            missed_seconds: kept.and_then(|kept| missed_seconds(reply, kept, reusable)),
        }
    }
}

/// Early tokens are cheaper, so the progress curve is used where there is one.
fn missed_seconds(reply: &Reply, kept: Figure, expected: u64) -> Option<Figure> {
    let (cached, depth) = (kept.value as u64, reply.prompt_tokens?);
    if cached >= expected {
        return Some(kept.source.of(0.0));
    }
    let total = rates::prefill_seconds(reply)?;
    let inner =
        reply.progress.iter().copied().filter(|&(tokens, seconds)| {
            cached < tokens && tokens < depth && seconds < total.value
        });
    let curve: Vec<_> =
        [(cached, 0.0)].into_iter().chain(inner).chain([(depth, total.value)]).collect();
    let &[(from, start), (to, end)] = curve.array_windows().find(|[_, (to, _)]| *to >= expected)?;
    Some(
        kept.source
            .max(total.source)
            .of(start + (end - start) * (expected - from) as f64 / (to - from) as f64),
    )
}
