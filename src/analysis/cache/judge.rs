//! Judges a pattern's requests: what was lost, and by which layer.

use std::collections::BTreeMap;

use super::rounding::Rounding;

use super::{CacheRow, CacheStatus, Tried, findings, fork, rounding};
use crate::analysis::rates::{self, Source};
use crate::analysis::reuse::{self, FULL_MISS, ROUNDING, Reuse, Stopwatch};
use crate::record::{Layer, Pattern, Probe, Purpose, Sample, Visit};

pub struct Judge {
    /// By depth, for servers that report no cached count.
    stopwatches: BTreeMap<u64, Stopwatch>,
    block: Option<u64>,
    /// The counter and the clock tell opposite stories about every request that both can judge.
    conflict: bool,
}

impl Judge {
    pub fn new(visit: &Visit) -> Self {
        let overhead = Stopwatch::overhead(visit.samples.iter().chain(&visit.probes));
        let mut fills: Vec<_> = visit
            .probes
            .iter()
            .filter(|sample| sample.sent.expected_cache_n == 0 && sample.failure.is_none())
            .collect();
        // The deepest of each depth's fills comes last, and is the one kept.
        fills.sort_by_key(|fill| fill.depth());
        let watch = |fill: &Sample| {
            Some((fill.probe.as_ref()?.trial.depth, Stopwatch::new(overhead, fill, fill)?))
        };
        let stopwatches: BTreeMap<_, _> = fills.into_iter().filter_map(watch).collect();
        let by_both = visit
            .probes
            .iter()
            .filter(|sample| sample.sent.expected_cache_n >= ROUNDING)
            .filter_map(|sample| {
                let by_time = stopwatches
                    .get(&sample.probe.as_ref()?.trial.depth)
                    .filter(|watch| watch.is_sure)?
                    .judge(sample)?;
                Some(reuse::contradicts_counter(sample, Some(by_time)))
            });
        let by_both: Vec<_> = by_both.collect();
        // One slow request may be noise.
        let conflict = by_both.len() >= 2 && by_both.iter().all(|&contradicts| contradicts);
        Self { stopwatches, block: rounding::block_size(visit), conflict }
    }

    pub fn rows_of(&self, tried: &Tried) -> Vec<CacheRow> {
        let not_applicable = tried.end.is_some_and(|end| end.not_applicable.is_some());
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
        if not_applicable || rows.is_empty() {
            return vec![CacheRow::blank(
                tried.trial,
                if not_applicable { CacheStatus::NotApplicable } else { CacheStatus::Skipped },
            )];
        }
        let warm = rows
            .iter()
            .take_while(|row| matches!(row.reuse, Some(Reuse::Full | Reuse::Rounded)))
            .count();
        let is_known = rows
            .get(warm)
            .is_none_or(|row| matches!(row.reuse, Some(Reuse::Lost | Reuse::Partial)));
        let control = tried
            .probes
            .iter()
            .find(|(_, probe)| probe.purpose == Purpose::Control)
            .map(|(sample, probe)| self.row(sample, probe));
        if let Some(last) = rows.last_mut() {
            // The conversation that ran last is warm too.
            last.warm_conversations =
                (tried.trial.pattern == Pattern::Switch && is_known).then_some(warm + 1);
            last.slot = tried
                .end
                .and_then(|end| end.slot)
                .filter(|_| tried.trial.pattern == Pattern::Restore);
            // A hit proves a restore only if the control, which was not restored, missed.
            let missed = |row: &CacheRow| {
                row.cache_n
                    .zip(row.expected_cache_n)
                    .is_some_and(|(cached, expected)| cached * 4 < expected)
            };
            if last.slot.is_some() && !missed(last) && !control.as_ref().is_some_and(missed) {
                last.reuse = Some(Reuse::Unknown);
            }
        }
        rows
    }

    fn row(&self, sample: &Sample, probe: &Probe) -> CacheRow {
        let mut row = CacheRow::blank(probe.trial, CacheStatus::Failed);
        if let Purpose::Row(case) = &probe.purpose {
            row.case.clone_from(case);
        }
        let Some(reply) = sample.accepted() else {
            row.findings.extend(sample.failure.as_ref().map(findings::failure));
            return row;
        };
        let (expected, shared, cached) =
            (probe.reusable_tokens, sample.sent.expected_cache_n, reply.cached_tokens);
        row.status = CacheStatus::Ok;
        row.depth =
            if probe.trial.pattern == Pattern::Replay { sample.depth() } else { probe.trial.depth };
        (row.expected_cache_n, row.cache_n, row.effective_depth) =
            (Some(expected), cached, reply.prompt_tokens);
        if self.conflict && expected > 0 {
            row.reuse = Some(Reuse::Unknown);
            row.findings.push(reuse::conflict());
            return row;
        }
        row.missed_tokens = cached.map(|cached| expected.saturating_sub(cached));
        row.missed_seconds = reuse::missed_seconds(reply, expected);
        row.prefill_s = rates::prefill_seconds(reply).map(|seconds| seconds.value);
        row.expected_source = Some(if probe.saw_rendered && expected == shared {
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
        let by_time =
            self.stopwatches.get(&probe.trial.depth).and_then(|watch| watch.judge(sample));
        (row.reuse, row.reuse_source) = match (cached, by_time) {
            (Some(_), _) => (
                reuse::classify(expected, cached),
                Some(if reply.counts_inferred { Source::Inferred } else { Source::Server }),
            ),
            // No server can reuse more than the tokens that match.
            (None, _) if expected > shared + FULL_MISS.max(shared) => {
                (reuse::classify(expected, Some(shared)), Some(Source::Inferred))
            }
            (None, Some(verdict)) => (
                (verdict == Reuse::Full || expected >= ROUNDING).then_some(verdict),
                Some(Source::Inferred),
            ),
            (None, None) => (reuse::classify(expected, None), None),
        };
        let by_server = match cached {
            Some(cached) => shared.saturating_sub(cached),
            None => by_time.filter(|&verdict| verdict != Reuse::Full).map_or(0, |_| shared),
        };
        row.blame = blame(probe, shared, by_server, row.reply_recomputed);
        row.difference = probe.difference.clone().filter(|_| row.blame.is_some());
        let is_small = row.reuse != Some(Reuse::Lost) && by_server <= ROUNDING;
        row.rounding = cached
            .filter(|_| row.blame == Some(Layer::Server) && is_small)
            .and_then(|cached| Rounding::of(self.block, probe, shared, cached));
        row
    }
}

/// `shared` tokens matched, and `by_server` of those were computed again.
fn blame(
    probe: &Probe,
    shared: u64,
    by_server: u64,
    reply_recomputed: Option<bool>,
) -> Option<Layer> {
    let upstream = probe.reusable_tokens.saturating_sub(shared);
    let is_no_checkpoint =
        by_server > ROUNDING || (by_server > FULL_MISS && by_server * 4 > shared * 3);
    // Two conversations of a capture have a few phrases in common by chance.
    let is_another_conversation = probe.trial.pattern == Pattern::Replay && upstream <= FULL_MISS;
    let difference = probe.difference.as_ref().filter(|_| !is_another_conversation);
    let changed_by = difference.map(|difference| difference.layer);
    let reply_lost = probe.sent_back.is_some() && reply_recomputed != Some(false);
    let matched_reply_lost =
        reply_recomputed == Some(true) && probe.sent_back.is_some_and(|back| back.verified);
    match changed_by {
        // Going back to a checkpoint is the price of the change, but no change explains more.
        _ if is_no_checkpoint && by_server > upstream => Some(Layer::Server),
        Some(layer) if upstream > 0 || reply_lost => Some(layer),
        _ => (by_server >= FULL_MISS / 2 || matched_reply_lost).then_some(Layer::Server),
    }
}
