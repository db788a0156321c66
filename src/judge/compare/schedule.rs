//! What a comparison still has to measure.

use super::change::Word;
use super::changes::Changes;
use super::sides::sides_of;
use crate::record::{ComparePlan, Record};

/// Of a comparison whose rounds so far are all made.
pub fn wants_another_round(record: &Record, plan: &ComparePlan, changes: &Changes) -> bool {
    // A lost cache or depth needs no second look, but one visit's speed may be the machine's doing.
    let has_a_worse_count = changes.with(Word::Worse).any(|row| !row.metric.is_timed());
    let is_settled = has_a_worse_count && changes.is_surely_worse();
    (lacks_intervals(record, plan, record.rounds()) && !is_settled)
        || changes.wants_more(plan, record.rounds())
}

fn lacks_intervals(record: &Record, plan: &ComparePlan, made: usize) -> bool {
    !record.takes_turns() && !record.visits.is_empty() && made < plan.rounds_for_speeds()
}

/// How many rounds the comparison needs, which is more than planned while a question is open.
pub fn rounds_needed(record: &Record) -> usize {
    let wants_another = record.run.plan.compare.as_ref().is_some_and(|plan| {
        record.all_finished()
            && wants_another_round(record, plan, &Changes::of(&sides_of(record), plan))
    });
    record.rounds() + usize::from(wants_another)
}

/// Every visit is made, and no further round is needed.
pub fn is_complete(record: &Record) -> bool {
    record.all_finished() && rounds_needed(record) <= record.rounds()
}

/// How many stages an added round has to climb. None for all of them.
pub fn stages_in_doubt(record: &Record, round: usize) -> Option<usize> {
    let plan = &record.run.plan;
    let compare = plan.compare.as_ref()?;
    if round < plan.rounds || lacks_intervals(record, compare, round) {
        return None;
    }
    let stage = |depth: u64| plan.ladder.targets.iter().position(|it| it.tokens() == Some(depth));
    let changes = Changes::of(&sides_of(record), compare);
    let stages: Option<Vec<_>> = changes.open_to_visits().map(|row| stage(row.depth?)).collect();
    Some(stages?.into_iter().max()? + 1).filter(|&count| count < plan.ladder.targets.len())
}

/// Whether a gated speed of this stage is still open after so many pairs, and gains from more.
pub fn wants_more_pairs(record: &Record, stage: usize, pairs: usize) -> bool {
    let plan = &record.run.plan;
    plan.compare.as_ref().is_some_and(|compare| {
        let changes = Changes::of(&sides_of(record), compare);
        changes.want_more_pairs(plan.ladder.targets[stage].tokens(), pairs)
    })
}
