//! The result of `ctxdive run`: its rows, and the one sentence that leads them.

use super::bounds::is_well_short;
use super::rates::median;
use super::reuse::Reuse;
use super::stage::{self, StageRow, Status};
use super::{Kind, Outcome, gate};
use crate::record::{Record, Target};
use crate::text::{figure, grouped, short_depth};

pub struct RunResult {
    pub rows: Vec<StageRow>,
    pub headline: String,
    pub outcome: Outcome,
}

impl RunResult {
    pub fn of(record: &Record) -> Self {
        let plan = &record.run.plan;
        let mut rows = Vec::new();
        for (id, visit) in record.rounds_of(0) {
            let mut own = stage::rows(record, id);
            if visit.finished {
                gate::apply(plan, &mut own);
            }
            rows.extend(own);
        }
        let outcome = outcome(record, &rows);
        Self { headline: headline(record, &rows), rows, outcome }
    }
}

fn has(rows: &[StageRow], kind: Kind) -> bool {
    rows.iter().flat_map(|row| &row.findings).any(|finding| finding.kind == kind)
}

fn outcome(record: &Record, rows: &[StageRow]) -> Outcome {
    let was_abandoned = record.visits.values().any(|visit| visit.abandoned.is_some());
    let began_a_stage = record
        .visits
        .values()
        .flat_map(|visit| &visit.samples)
        .any(|sample| sample.step.stage.is_some());
    // What fits is measured after a cut, but a server that cuts without a word does not pass.
    let failed = has(rows, Kind::Truncation)
        || rows.iter().any(|row| !matches!(row.status, Status::Ok | Status::Skipped));
    if record.lacks_a_model() {
        Outcome::Misused
    } else if began_a_stage && (failed || has(rows, Kind::Expectation)) {
        Outcome::Failed
    } else if !was_abandoned && rows.iter().any(|row| row.effective_depth.is_some()) {
        Outcome::Passed
    } else {
        Outcome::Unmeasured
    }
}

fn headline(record: &Record, rows: &[StageRow]) -> String {
    let measured = rows.iter().filter(|row| row.status == Status::Ok);
    let Some((top, depth)) = measured
        .filter_map(|row| Some((row, row.effective_depth?)))
        .max_by_key(|(row, depth)| (row.stage, *depth))
    else {
        return "Nothing was measured.".into();
    };
    let goal = record.run.plan.ladder.targets.last().copied().unwrap_or(Target::MAX);
    let reply = record.run.plan.ladder.output_tokens;
    let is_there = goal.tokens().is_some_and(|goal| {
        let mut rounds = rows.chunk_by(|a, b| a.round == b.round);
        rounds.all(|round| stage::deepest(round).is_some_and(|row| row.reaches(goal, reply)))
    });
    let reached = match (
        goal,
        rows.iter().filter_map(|row| row.ceiling.as_ref()).map(|ceiling| ceiling.depth).min(),
    ) {
        (_, Some(ceiling)) => {
            format!("The deepest prompt that works has {} tokens", grouped(ceiling))
        }
        (Target::Tokens(goal), _)
            if !is_there && (top.shrunk || top.target_tokens != Some(goal)) =>
        {
            format!("Reached {}", short_of(depth, goal))
        }
        _ => format!("Reached {} tokens", grouped(depth)),
    };
    let unfinished = record.rounds_of(0).any(|(_, visit)| !visit.has_ended());
    let any = |status| rows.iter().any(|row| row.status == status);
    let fell_short = [
        (record.refusal().is_some(), "the server changed its model or build"),
        (any(Status::Crashed), "the server crashed"),
        (any(Status::Stalled), "the server stalled"),
        (any(Status::Failed), "a request failed"),
        (record.visits.values().any(|visit| visit.abandoned.is_some()), "the run could not go on"),
        (unfinished, "the run is not finished"),
        (has(rows, Kind::Truncation), "the server cuts longer prompts"),
        (has(rows, Kind::Overflow) && !is_there, "the server's window is too small"),
    ];
    let rounds = rows.iter().filter(|row| {
        row.stage == top.stage && row.effective_depth.is_some_and(|own| !is_well_short(own, depth))
    });
    let decode = median(rounds.filter_map(|row| Some(row.decode_tps?.median)));
    let mut headline = match (fell_short.iter().find(|(happened, _)| *happened), decode) {
        (Some((_, why)), _) => format!("{reached}: {why}."),
        (None, Some(decode))
            if top.ceiling.as_ref().is_none_or(|ceiling| ceiling.depth == depth) =>
        {
            format!("{reached}, where decode runs at {} tok/s.", figure(decode))
        }
        _ => format!("{reached}."),
    };
    let judged: Vec<_> = rows.iter().filter_map(|row| row.reuse).collect();
    let cache_failed = has(rows, Kind::CacheLost) || has(rows, Kind::CachePartial);
    // A prefix of a few hundred tokens proves nothing about a cache.
    let deep = rows.iter().any(|row| row.expected_cache_n >= Some(super::reuse::ROUNDING));
    let remarks = [
        (cache_failed, " The cached prefix was not reused."),
        (
            !cache_failed && deep && !judged.is_empty() && !judged.contains(&Reuse::Unknown),
            " Each stage reused the cached prefix.",
        ),
        (has(rows, Kind::RecallMissed), " Some planted facts were not recalled."),
        (has(rows, Kind::Cliff), " Speed falls off a cliff."),
        (has(rows, Kind::Expectation), " An [expect] limit is not met."),
    ];
    headline.extend(remarks.iter().filter(|(applies, _)| *applies).map(|(_, remark)| *remark));
    headline
}

/// `4k of 128k`, but every digit where rounding would hide the gap.
fn short_of(depth: u64, goal: u64) -> String {
    match (depth + 512) / 1024 {
        thousands @ 2.. if depth * 10 < goal * 8 => {
            format!("{thousands}k of {}", short_depth(goal))
        }
        _ => format!("{} of {} tokens", grouped(depth), grouped(goal)),
    }
}
