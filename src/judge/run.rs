//! The result of `ctxdive run`: its rows, and what leads them.

use super::findings::{Fault, Finding, Kind, Level, Setup};
use super::ladder::{self, Row};
use super::outcome::Outcome;
use crate::measure::bounds::Bounds;
use crate::measure::curve::Curve;
use crate::measure::ladder::{StageRow, Status, deepest};
use crate::measure::reuse::ROUNDING;
use crate::record::{Metric, Record, Reuse};

pub struct RunResult {
    pub rows: Vec<Row>,
    pub curve: Curve,
    /// None if nothing was measured.
    pub summary: Option<RunSummary>,
    pub outcome: Outcome,
}

pub struct RunSummary {
    pub reached: Reached,
    pub shortfall: Option<Shortfall>,
    /// At the depth reached.
    pub decode_tps: Option<f64>,
    /// None where nothing shows it.
    pub reused_its_prefix: Option<bool>,
    /// The kinds of finding that belong in the first sentences.
    pub remarks: Vec<Kind>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reached {
    Depth(u64),
    ShortOf {
        depth: u64,
        goal: u64,
    },
    /// Short of the goal, but at all that the model was trained for.
    FullLength(u64),
    Ceiling(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortfall {
    ServerChanged,
    Crashed,
    Stalled,
    RequestFailed,
    Abandoned,
    Unfinished,
    Cuts,
    SmallWindow,
}

impl RunResult {
    pub fn of(record: &Record) -> Self {
        let mut rows: Vec<_> =
            record.rounds_of(0).flat_map(|(id, _)| ladder::rows(record, id)).collect();
        let scoring = record.scoring_of(0);
        if let Some(first) = rows.first_mut() {
            first.add(scoring.ended_by.map(Setup::Unscored));
        }
        let mut curve = Curve::of(&ladder::series("", &rows));
        curve.progress = progress(&rows);
        let summary = summary(record, &rows, &curve);
        let samples = || record.visits.values().flat_map(|visit| &visit.samples);
        // A server that could not be reached again has not failed a test.
        let is_a_failure = |it: &Finding| {
            it.level() == Level::Problem && !matches!(it, Finding::Fault(Fault::Abandoned { .. }))
        };
        let outcome = match &summary {
            _ if record.lacks_a_model() => Outcome::Misused,
            _ if samples().any(|it| it.step.stage.is_some())
                && rows.iter().flat_map(|row| &row.findings).any(is_a_failure) =>
            {
                Outcome::Failed
            }
            Some(summary) if matches!(summary.shortfall, None | Some(Shortfall::SmallWindow)) => {
                Outcome::Passed
            }
            _ => Outcome::Unmeasured,
        };
        // A baseline without the scores that were asked for would fail only next month.
        let lacks_scores = record.run.plan.fidelity.is_some()
            && (scoring.depths.is_empty() || scoring.ended_by.is_some());
        let outcome = match outcome {
            Outcome::Passed if lacks_scores => Outcome::Unmeasured,
            outcome => outcome,
        };
        Self { rows, curve, summary, outcome }
    }
}

/// Of the first round's climbs.
fn progress(rows: &[Row]) -> Vec<(u64, f64)> {
    let climbs = rows
        .iter()
        .filter(|row| row.round == 0 && row.measurements.get(Metric::ClimbTps).is_some());
    let (mut points, mut reached) = (Vec::new(), 0);
    for point in climbs.flat_map(|row| &row.prefill_curve) {
        // A server that lost its cache covers the same depths again.
        points.extend((point.depth > reached).then_some((point.depth, point.tps)));
        reached = reached.max(point.depth);
    }
    points
}

fn summary(record: &Record, rows: &[Row], curve: &Curve) -> Option<RunSummary> {
    let measured = rows.iter().filter(|row| row.status == Status::Ok);
    let (top, depth) = measured
        .filter_map(|row| Some((row, row.effective_depth?)))
        .max_by_key(|(row, depth)| (row.stage, *depth))?;
    let ladder = &record.run.plan.ladder;
    let goal = ladder.targets.last().and_then(|last| last.tokens());
    let is_there = goal.is_some_and(|goal| {
        rows.chunk_by(|a, b| a.round == b.round).all(|round| {
            deepest(round.iter().map(|row| &row.measured))
                .is_some_and(|row| row.reaches(goal, ladder.output_tokens))
        })
    });
    let is_at_full_length = !is_there
        && record.rounds_of(0).all(|(id, visit)| {
            let own = rows.iter().filter(|row| row.round == id.round).map(|row| &row.measured);
            let reaches = |(row, full): (&StageRow, u64)| {
                row.reaches(full, ladder.output_tokens)
                    || row.effective_depth >= Some(full - full / 50)
            };
            deepest(own).zip(Bounds::of(ladder, visit).full_length()).is_some_and(reaches)
        });
    let ceiling = rows.iter().filter_map(|row| row.ceiling.as_ref()).map(|it| it.depth).min();
    let reached = match (ceiling, goal) {
        (Some(ceiling), _) => Reached::Ceiling(ceiling),
        _ if is_at_full_length => Reached::FullLength(depth),
        (_, Some(goal)) if !is_there && (top.shrunk || top.target_tokens != Some(goal)) => {
            Reached::ShortOf { depth, goal }
        }
        _ => Reached::Depth(depth),
    };

    let has = |kind| rows.iter().any(|row| row.has(kind));
    let any = |status| rows.iter().any(|row| row.status == status);
    let shortfalls = [
        (record.refusal().is_some(), Shortfall::ServerChanged),
        (any(Status::Crashed), Shortfall::Crashed),
        (any(Status::Stalled), Shortfall::Stalled),
        (any(Status::Failed), Shortfall::RequestFailed),
        (record.visits.values().any(|visit| visit.abandoned.is_some()), Shortfall::Abandoned),
        (record.rounds_of(0).any(|(_, visit)| !visit.has_ended()), Shortfall::Unfinished),
        (has(Kind::Truncation) || any(Status::Truncated), Shortfall::Cuts),
        (has(Kind::Overflow) && !is_there && !is_at_full_length, Shortfall::SmallWindow),
    ];
    let judged: Vec<_> = rows.iter().filter_map(|row| row.reuse).collect();
    // A prefix of a few hundred tokens proves nothing about a cache.
    let is_deep = rows.iter().any(|row| row.expected_cache_n >= Some(ROUNDING));
    let all_hit = is_deep && !judged.is_empty() && judged.iter().copied().all(Reuse::is_hit);
    let lost = has(Kind::CacheLost) || has(Kind::CachePartial);
    let remarks =
        [Kind::Budget, Kind::RecallMissed, Kind::EmptyAnswer, Kind::Cliff, Kind::Expectation];
    let at_the_top = curve.stages.get(&top.target_tokens.unwrap_or(depth));
    Some(RunSummary {
        reached,
        shortfall: shortfalls.into_iter().find_map(|(happened, it)| happened.then_some(it)),
        decode_tps: at_the_top
            .and_then(|stage| stage.median(Metric::DecodeTps))
            .filter(|_| top.ceiling.as_ref().is_none_or(|it| it.depth == depth)),
        reused_its_prefix: (lost || all_hit).then_some(!lost),
        remarks: remarks.into_iter().filter(|&kind| has(kind)).collect(),
    })
}
