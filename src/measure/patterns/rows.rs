//! What each request of a pattern lost, and by which layer.

use std::collections::BTreeMap;

use super::blame::Loss;
use super::fork::{self, Fork};
use super::row::{CacheRow, CacheStatus};
use super::trial::Tried;
use crate::measure::rates;
use crate::measure::reuse::{Counter, FULL_MISS, ReuseJudge, Rounding, Stopwatch, is_mostly_lost};
use crate::record::{
    CachePlan, Layer, Pattern, Probe, Purpose, REPEATS, Reuse, Sample, Source, Visit,
};

/// What all the patterns of a visit are held against.
pub struct Patterns<'a> {
    plan: &'a CachePlan,
    /// By depth, for servers that report no cached count.
    stopwatches: BTreeMap<u64, Stopwatch>,
    pub reuse: ReuseJudge,
}

impl<'a> Patterns<'a> {
    pub fn of(plan: &'a CachePlan, visit: &Visit) -> Self {
        let overhead = Stopwatch::overhead(visit.samples.iter().chain(&visit.probes));
        let is_a_fill = |it: &&Sample| {
            let cached = it.accepted().map(|reply| reply.cached_tokens.unwrap_or(0));
            // One that goes on from the ladder's context is no cold prefill.
            it.sent.expected_cache_n == 0
                && cached.is_some_and(|kept| is_mostly_lost(kept, it.depth()))
        };
        let mut fills: Vec<_> = visit.probes.iter().filter(is_a_fill).collect();
        // The deepest of each depth's fills comes last, and is the one kept.
        fills.sort_by_key(|fill| fill.depth());
        let depth = |sample: &Sample| Some(sample.probe.as_ref()?.trial.depth);
        let watch = |fill: &Sample| Some((depth(fill)?, Stopwatch::new(overhead, fill, fill)?));
        let stopwatches: BTreeMap<_, _> = fills.into_iter().filter_map(watch).collect();
        let counter = Counter::of(visit);
        let contradicts =
            |it: &Sample| counter.contradicts(it, stopwatches.get(&depth(it)?).copied());
        let contradictions: Vec<_> = visit.probes.iter().filter_map(contradicts).collect();
        Self { plan, reuse: ReuseJudge::new(counter, &contradictions), stopwatches }
    }

    /// Never none.
    pub fn rows(&self, tried: &Tried) -> Vec<CacheRow> {
        if tried.end.is_some_and(|end| end.not_applicable.is_some()) {
            return vec![CacheRow::blank(tried.trial, CacheStatus::NotApplicable)];
        }
        let worst_fork = fork::worst(tried).filter(|_| tried.end.is_some());
        let gets_a_row = |(sample, probe): &&(&Sample, &Probe)| {
            matches!(probe.purpose, Purpose::Row(_))
                || sample.failure.is_some()
                || worst_fork.is_some_and(|worst| std::ptr::eq(worst, *sample))
        };
        let mut rows: Vec<_> = tried
            .probes
            .iter()
            .filter(gets_a_row)
            .map(|(sample, probe)| self.row(sample, probe))
            .collect();
        let first_tries = if tried.trial.pattern == Pattern::Repeat { REPEATS - 1 } else { 0 };
        rows.iter_mut().take(first_tries).for_each(|row| row.is_a_first_try = true);
        let warm = rows.iter().take_while(|row| row.reuse.is_some_and(Reuse::is_hit)).count();
        let is_known = rows.get(warm).is_none_or(|row| row.reuse.is_some_and(Reuse::is_loss));
        let Some(last) = rows.last_mut() else {
            return vec![CacheRow::blank(tried.trial, CacheStatus::Skipped)];
        };
        match tried.trial.pattern {
            // The conversation that ran last is warm too.
            Pattern::Switch => last.warm_conversations = is_known.then_some(warm + 1),
            Pattern::Fork if last.status == CacheStatus::Ok => {
                last.fork = Fork::of(self.plan, tried)
            }
            Pattern::Restore => {
                last.slot = tried.end.and_then(|end| end.slot);
                let control = tried.probes.iter().find(|(_, it)| it.purpose == Purpose::Control);
                let control_missed =
                    control.is_some_and(|(sample, probe)| self.row(sample, probe).lost_most());
                // A hit proves a restore only if the control, which was not restored, missed.
                if last.slot.is_some() && !last.lost_most() && !control_missed {
                    last.reuse = Some(Reuse::Unknown);
                }
            }
            _ => {}
        }
        rows
    }

    pub fn row(&self, sample: &Sample, probe: &Probe) -> CacheRow {
        let mut row = CacheRow::blank(probe.trial, CacheStatus::Failed);
        if let Purpose::Row(case) = &probe.purpose {
            row.case.clone_from(case);
        }
        let Some(reply) = sample.accepted() else {
            return CacheRow { failure: sample.failure.clone(), ..row };
        };
        let (reusable, shared) = (probe.reusable_tokens, sample.sent.expected_cache_n);
        let by_time =
            self.stopwatches.get(&probe.trial.depth).and_then(|watch| watch.judge(sample));
        let reused = self.reuse.judge(sample, reusable, by_time);
        let cached = reused.cached;
        row.status = CacheStatus::Ok;
        row.depth =
            if probe.trial.pattern == Pattern::Replay { sample.depth() } else { probe.trial.depth };
        (row.expected_cache_n, row.cache_n, row.effective_depth) =
            (Some(reusable), cached, reply.prompt_tokens);
        (row.reuse, row.reuse_source, row.missed_tokens) =
            (reused.verdict, reused.source, reused.counted_miss());
        (row.missed, row.missed_seconds) =
            (reused.missed, reused.missed_seconds.map(|it| it.value));
        row.prefill_s = rates::prefill_seconds(reply).map(|seconds| seconds.value);
        row.expected_source = Some(if probe.saw_rendered && reusable == shared {
            Source::Server
        } else {
            Source::Inferred
        });
        row.correct = sample.correct;
        row.reply_tokens = probe.sent_back.map(|back| back.tokens);
        row.reply_missed_tokens = row.reply_tokens.zip(cached).map(|(tokens, cached)| {
            tokens.min((probe.previous_tokens + tokens).saturating_sub(cached))
        });
        // A token at the seam with the template may merge with its neighbour.
        row.reply_recomputed = row.reply_missed_tokens.map(|missed| missed > 1);

        // A server that shifts its cache loses nothing by a change, whatever follows it.
        let upstream = reusable.saturating_sub(shared.max(cached.unwrap_or(0)));
        // Two conversations of a capture have a few phrases in common by chance.
        let is_another_conversation =
            probe.trial.pattern == Pattern::Replay && upstream <= FULL_MISS;
        let difference = probe.difference.as_ref().filter(|_| !is_another_conversation);
        let verified_reply = probe.sent_back.filter(|back| back.verified);
        let block = self.reuse.counter.block;
        let loss = Loss {
            changed_by: difference.map(|difference| difference.layer),
            upstream,
            shared,
            by_server: match cached {
                Some(cached) => shared.saturating_sub(cached),
                None => by_time.filter(|verdict| verdict.is_loss()).map_or(0, |_| shared),
            },
            block,
            reply_lost: probe.sent_back.is_some() && row.reply_recomputed != Some(false),
            matched_reply_lost: row.reply_recomputed == Some(true) && verified_reply.is_some(),
        };
        row.blame = loss.blame();
        row.difference = difference.filter(|_| row.blame.is_some()).cloned();
        let matched = shared + verified_reply.map_or(0, |back| back.tokens);
        let is_no_loss = row.blame == Some(Layer::Server) && !reused.is_loss();
        row.rounding = cached
            .filter(|_| is_no_loss)
            .and_then(|cached| Rounding::of(block, shared, matched, cached));
        row
    }
}
