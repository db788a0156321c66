//! The result of `ctxdive cache`: is the cache broken?

use std::collections::BTreeSet;

use super::causes::{self, Cause};
use super::findings::{self, PatternRow, counts, is_essential, is_judged};
use crate::judge::findings::{Caching, Cost, Finding, Kind, Unmet};
use crate::judge::outcome::Outcome;
use crate::judge::visit;
use crate::measure::patterns::{CacheRow, CacheStatus};
use crate::record::{Command, Layer, Pattern, Plan, Record, Reuse, Sample, Visit, VisitId};

type PatternSet = BTreeSet<Pattern>;

pub struct CacheResult {
    pub rows: Vec<PatternRow>,
    pub verdict: CacheVerdict,
    pub kept: PatternSet,
    /// For the server, the template and the client in turn.
    pub losses: [Losses; 3],
    /// In which every reply is computed again for a reason that cannot be seen.
    pub replies_lost: PatternSet,
    /// In which a request failed.
    pub failed: PatternSet,
    pub misses_a_limit: bool,
    /// Of a replay's losses, the costliest first.
    pub causes: Vec<Cause>,
    /// A failed request is then the client's own affair.
    pub is_watched: bool,
    pub has_ended: bool,
}

#[derive(Debug, PartialEq)]
pub enum CacheVerdict {
    WrongAnswers,
    /// With the layer whose change the server could not go back to, if one set it off.
    Broken(PatternSet, Option<Layer>),
    LostEntirely(PatternSet),
    NoModelChosen,
    /// Every captured request went to a path that the server does not have.
    LacksTheApi,
    NothingMeasured,
    TooShallow,
    Unknown,
    NotRun(PatternSet),
    NotJudged(PatternSet),
    Abandoned,
    Works,
}

/// What one layer loses.
pub struct Losses {
    pub layer: Layer,
    pub prefix_in: PatternSet,
    pub reply_in: PatternSet,
    /// Of a replay. The tokens are None where one of them has no count.
    pub requests: usize,
    pub tokens: Option<u64>,
}

impl CacheResult {
    pub fn of(record: &Record) -> Self {
        let (plan, visit) = (&record.run.plan, record.visit(VisitId { variant: 0, round: 0 }));
        let mut rows = findings::rows(record, 0);
        if visit.finished {
            apply_limits(plan, &mut rows);
        }
        rows[0].add(visit::abandoned(visit));
        rows[0].add(visit::of_server(visit));
        let built_in = |row: &PatternRow| row.pattern != Pattern::Replay;
        let lost = patterns(&rows, loses);
        let hit = patterns(&rows, |row| {
            built_in(row) && counts(row) && row.reuse.is_some_and(Reuse::is_hit)
        });
        Self {
            verdict: verdict(record, visit, &rows),
            kept: &hit - &lost,
            losses: [Layer::Server, Layer::Template, Layer::Client].map(|it| losses(it, &rows)),
            replies_lost: patterns(&rows, |row| row.has(Kind::ReplyRecomputed)),
            failed: patterns(&rows, |row| row.status == CacheStatus::Failed),
            misses_a_limit: rows.iter().any(|row| row.has(Kind::Expectation)),
            has_ended: visit.has_ended(),
            causes: causes::ranked(&rows),
            is_watched: plan.command == Command::Watch,
            rows,
        }
    }

    pub fn outcome(&self) -> Outcome {
        use CacheVerdict::*;
        match self.verdict {
            LacksTheApi => Outcome::Misused,
            _ if (!self.failed.is_empty() && !self.is_watched) || self.misses_a_limit => {
                Outcome::Failed
            }
            WrongAnswers | Broken(..) | LostEntirely(_) => Outcome::Failed,
            NoModelChosen => Outcome::Misused,
            Works => Outcome::Passed,
            _ => Outcome::Unmeasured,
        }
    }
}

fn patterns(rows: &[PatternRow], applies: impl Fn(&PatternRow) -> bool) -> PatternSet {
    rows.iter().filter(|row| applies(row)).map(|row| row.pattern).collect()
}

/// The warm-up was answered, so it is not the address or the model that is wrong.
fn lacks_the_captures_api(record: &Record) -> bool {
    let is_a_replay =
        record.run.plan.cache.as_ref().is_some_and(|it| it.patterns.is_empty() && !it.is_watched);
    let status = |it: &Sample| it.failure.as_ref()?.http_status;
    let mut statuses =
        record.visits.values().flat_map(|visit| &visit.probes).map(status).peekable();
    is_a_replay && statuses.peek().is_some() && statuses.all(|it| matches!(it, Some(404 | 405)))
}

fn apply_limits(plan: &Plan, rows: &mut [PatternRow]) {
    let expected = &plan.expect.patterns;
    for row in rows.iter_mut().filter(|row| expected.contains(&row.pattern) && counts(row)) {
        row.add((!keeps_its_cache(row)).then_some(Unmet::PatternNotKept(row.pattern)));
    }
    // One file may serve both a replay and the built-in patterns.
    let chosen = plan.cache.as_ref().map_or(&[][..], |cache| &cache.patterns);
    let not_run = expected
        .iter()
        .filter(|&&it| it != Pattern::Replay && !chosen.is_empty() && !chosen.contains(&it));
    rows[0].add(not_run.copied().map(Unmet::PatternNotRun));
}

fn keeps_its_cache(row: &CacheRow) -> bool {
    let is_no_fault = row.rounding.is_some() || row.blame == Some(Layer::Tokenizer);
    let is_timed_as_a_hit = row.blame.is_none() && row.reuse.is_some_and(Reuse::is_hit);
    row.expected_cache_n == Some(0)
        || row.reuse == Some(Reuse::Full)
        || is_timed_as_a_hit
        || (is_no_fault && !row.reuse.is_some_and(Reuse::is_loss))
}

fn loses(row: &PatternRow) -> bool {
    counts(row)
        && (row.reuse.is_some_and(Reuse::is_loss) || (row.difference.is_some() && row.lost_most()))
}

fn losses(layer: Layer, rows: &[PatternRow]) -> Losses {
    let is_its = |row: &PatternRow| row.blame == Some(layer) && row.rounding.is_none();
    let built_in = |row: &PatternRow| is_its(row) && row.pattern != Pattern::Replay;
    let replayed = rows
        .iter()
        .filter(|row| row.pattern == Pattern::Replay && causes::culprit(row) == Some(layer));
    Losses {
        layer,
        prefix_in: patterns(rows, |row| built_in(row) && loses(row)),
        // A client loses one only where the pattern makes it.
        reply_in: patterns(rows, |row| {
            built_in(row)
                && row.reply_recomputed == Some(true)
                && !loses(row)
                && layer != Layer::Client
        }),
        requests: replayed.clone().count(),
        tokens: replayed.map(|row| row.missed_tokens).sum(),
    }
}

fn verdict(record: &Record, visit: &Visit, rows: &[PatternRow]) -> CacheVerdict {
    let with = |is: fn(&Caching) -> bool| {
        patterns(rows, |row| {
            row.findings.iter().any(|it| matches!(it, Finding::Caching(it) if is(it)))
        })
    };
    let broken = with(|it| matches!(it, Caching::ByServer { breaks_the_cache: true, .. }));
    let set_off_by = rows
        .iter()
        .filter(|row| broken.contains(&row.pattern))
        .flat_map(|row| &row.findings)
        .find_map(|finding| match finding {
            Finding::Caching(Caching::Changed { difference, cost: Cost::SetOffALoss, .. }) => {
                Some(difference.layer)
            }
            _ => None,
        });
    let lost_entirely = with(|it| matches!(it, Caching::LostEntirely));
    // At a shallow depth a hit can be seen but a loss cannot be judged.
    let is_a_shallow_loss = |row: &PatternRow| {
        is_essential(row)
            && row.reuse.is_none()
            && row.blame == Some(Layer::Server)
            && row.rounding.is_none()
    };
    let not_run = patterns(rows, |row| row.status == CacheStatus::Skipped);
    let are_named = record.run.plan.cache.as_ref().is_some_and(|cache| cache.named);
    let trials = rows.chunk_by(|a, b| (a.pattern, a.depth) == (b.pattern, b.depth));
    let not_judged: PatternSet = trials
        .filter(|trial| are_named && !trial.iter().any(|row| counts(row) && is_judged(row)))
        .map(|trial| trial[0].pattern)
        .filter(|&pattern| pattern != Pattern::Replay)
        .collect();
    match () {
        () if rows.iter().any(|row| row.has(Kind::WrongHit)) => CacheVerdict::WrongAnswers,
        () if !broken.is_empty() => CacheVerdict::Broken(broken, set_off_by),
        () if !lost_entirely.is_empty() => CacheVerdict::LostEntirely(lost_entirely),
        () if record.lacks_a_model() => CacheVerdict::NoModelChosen,
        () if lacks_the_captures_api(record) => CacheVerdict::LacksTheApi,
        () if visit.probes.is_empty() => CacheVerdict::NothingMeasured,
        () if rows.iter().any(is_a_shallow_loss) => CacheVerdict::TooShallow,
        () if !rows.iter().any(|row| is_judged(row)) => CacheVerdict::Unknown,
        () if !not_run.is_empty() => CacheVerdict::NotRun(not_run),
        () if !not_judged.is_empty() => CacheVerdict::NotJudged(not_judged),
        () if !visit.finished => CacheVerdict::Abandoned,
        () => CacheVerdict::Works,
    }
}
