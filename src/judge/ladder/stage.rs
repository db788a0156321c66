//! What a reader should know about one stage's depth, cache and answers.

use crate::judge::findings::{
    Answering, CacheState, Caching, Fault, Finding, LargerWindow, Left, Reach, Skipped, TooLong,
};
use crate::measure::ladder::{Ascent, Stage, StageRow, Status};
use crate::measure::{bounds, recall};
use crate::record::{FailureKind, Identity, Reuse, Role, SAMPLE_TOKENS, Sample};

/// `cache` is None if the server never answered.
pub fn findings(stage: &Stage, row: &StageRow, cache: Option<&CacheState>) -> Vec<Finding> {
    let visit = stage.ascent.visit;
    let failure = row.failure.clone().map(|failure| Fault::Stage {
        failure,
        was_looked_for: matches!(row.status, Status::Ok | Status::Skipped),
    });
    let missed_aim = stage.summit.filter(|climb| bounds::missed_its_aim(climb));
    let not_cold = stage.reused_when_fresh().zip(cache);
    let all = [
        failure.map(Finding::from),
        cache.and_then(|cache| too_long(stage, row, &cache.server)),
        cache.and_then(|cache| loss(stage, row, cache)).map(Finding::from),
        row.ceiling.clone().map(|ceiling| Reach::Ceiling(ceiling).into()),
        missed_aim.map(|climb| Reach::MissedAim { aim: climb.aim(), depth: climb.depth() }.into()),
        not_cold.map(|(cached, cache)| {
            Caching::NotCold { cached, dialect: cache.server.dialect }.into()
        }),
        smaller_steps(stage).map(Finding::from),
    ];
    let mut findings: Vec<_> = all.into_iter().flatten().collect();
    findings.extend(answers(stage, row).map(Finding::from));
    if row.status == Status::Skipped && findings.is_empty() && visit.abandoned.is_none() {
        let why = if visit.finished { Skipped::AfterAFailure } else { Skipped::NotYet };
        findings.push(Fault::NotMeasured(why).into());
    }
    findings
}

fn too_long(stage: &Stage, row: &StageRow, server: &Identity) -> Option<Finding> {
    let (Ascent { ladder, visit, bounds, .. }, target) = (stage.ascent, row.target_tokens?);
    let was_tried = || {
        visit.finished || visit.samples.iter().rev().any(|it| it.step.stage >= Some(stage.index))
    };
    let did_not_fit = stage.climb.is_none()
        && bounds.room().is_some_and(|room| room < target.max(1))
        && !bounds.is_barred(stage.index)
        && was_tried();
    // A stage that was added after a cut still holds the deeper prompt that showed it.
    let is_its_own =
        |it: &&Sample| it.step.role == Role::Sample || it.aim() <= target + SAMPLE_TOKENS;
    let was_cut =
        stage.requests().filter(is_its_own).any(|it| it.failed_with(FailureKind::Truncated));
    if !(row.shrunk || did_not_fit || was_cut) {
        return None;
    }
    let previous = stage.index.checked_sub(1).and_then(|index| ladder.targets[index].tokens());
    let full_length = bounds.full_length();
    if row.status == Status::Skipped && previous > bounds.room() {
        let why = full_length.map_or(Skipped::NothingDeeperFits, |_| Skipped::BeyondTheModel);
        return Some(Fault::NotMeasured(why).into());
    }
    let reply = ladder.output_tokens;
    let left = match (row.effective_depth, row.status) {
        (Some(depth), _) if row.shrunk => Left::MeasuredAt(depth),
        (_, Status::Skipped | Status::Truncated) => Left::NothingDeeper,
        (_, Status::Failed) if row.failure.is_none() => Left::NoRoomForReply,
        _ => Left::Unchanged,
    };
    let first = |kind| {
        let mut failures = visit.samples.iter().flat_map(|sample| &sample.failure);
        failures.find(|failure| failure.kind == kind).map(|failure| failure.message.clone())
    };
    let goal = ladder.targets.last().and_then(|last| last.tokens());
    let is_enough = full_length.is_some() || goal.is_some_and(|goal| row.reaches(goal, reply));
    let cause = match (first(FailureKind::Truncated), bounds.window) {
        (Some(seen), _) => TooLong::Cut(seen),
        (_, Some(window)) if server.cuts_for_others && !is_enough => TooLong::CutForOthers(window),
        (_, Some(window)) if full_length.is_some() => TooLong::Trained(window),
        (_, Some(window)) => TooLong::Window(window),
        _ => TooLong::Refused(first(FailureKind::Overflow)?),
    };
    let larger =
        (!is_enough || !matches!(cause, TooLong::Window(_) | TooLong::Trained(_))).then(|| {
            LargerWindow {
                server: server.clone(),
                needed: ladder.deepest().unwrap_or(target) + reply + 16,
                streams: visit.samples.iter().map(|it| it.streams().count()).max().unwrap_or(1)
                    as u64,
            }
        });
    Some(Reach::TooLong { cause, left, reply, larger }.into())
}

fn loss(stage: &Stage, row: &StageRow, cache: &CacheState) -> Option<Caching> {
    let fewer = stage.requests().filter(|it| matches!(it.step.role, Role::Fewer { .. }));
    let streams =
        stage.timed.iter().map(|(sample, _)| *sample).chain(fewer).flat_map(Sample::streams);
    let mut judged = streams.map(|stream| (stream, stage.reuse().of_request(stream)));
    match (judged.find(|(_, reused)| reused.is_loss()), &row.concurrency) {
        (Some(_), Some(together)) => Some(Caching::Evicted { streams: together.streams }),
        (Some((sample, reused)), None) => Some(Caching::OnTheLadder {
            verdict: reused.verdict?,
            was_the_climb: sample.step.role == Role::Climb,
            cached: reused.cached,
            expected: sample.sent.expected_cache_n,
            seconds: reused.missed_seconds,
            cache: cache.clone(),
        }),
        (None, _) => (row.reuse == Some(Reuse::Rounded)).then_some(Caching::Rounded(None)),
    }
}

fn answers(stage: &Stage, row: &StageRow) -> impl Iterator<Item = Answering> + use<> {
    let at = |answer| {
        let positions = row.recall?.by_position().into_iter();
        let places: Vec<_> = positions.filter(|it| it.1 == answer).map(|(name, _)| name).collect();
        Some(places).filter(|places| !places.is_empty())
    };
    let asked = stage.requests().filter(|sample| matches!(sample.step.role, Role::Recall(_)));
    let failure = asked.clone().find_map(|it| it.failure.as_ref()).map(|it| it.message.clone());
    let unknown = match asked.filter(|sample| recall::is_empty(sample)).count() {
        0 => at(None).map(|places| Answering::Unknown { places, failure }),
        answers => Some(Answering::Empty { answers }),
    };
    at(Some(false)).map(Answering::Forgot).into_iter().chain(unknown)
}

fn smaller_steps(stage: &Stage) -> Option<Reach> {
    let timed_out = |it: &&Sample| {
        it.failed_with(FailureKind::GatewayTimeout) && !stage.ascent.bounds.is_fatal(it)
    };
    let sample = stage.requests().find(timed_out)?;
    Some(Reach::SmallerSteps {
        waited_s: sample.wall_s,
        cause: sample.failure.as_ref()?.message.clone(),
    })
}
