//! The cache patterns. Unlike the ladder they send replies back, which the journal does not keep,
//! so each is a script, and a resume starts an unfinished one again.

mod answers;
mod bench;
mod blame;
mod conversation;
mod fork;
mod replay;
mod slots;
mod switch;
mod tools;
mod transcript;

use super::executor::Executor;
use super::{Driver, Stop};
use crate::record::{AnswerFault, CachePlan, Event, FailureKind, Pattern, TrialEnd, VisitId};
use bench::{Bench, Halt};

/// Four turns, the growth of the document, and the questions of all the patterns.
const TURNS_TOKENS: u64 = 1200;

pub async fn run<'a>(
    driver: &'a Driver<'a>,
    plan: &CachePlan,
    id: VisitId,
    executor: &mut Executor<'a>,
) -> Result<(), Stop> {
    let mut bench = Bench::new(driver, plan, id, executor);
    for trial in plan.trials() {
        let (done, wrong) = driver.journal.visit(id, |visit| {
            let wrong = |end: &TrialEnd| {
                matches!(end.answers, Some(AnswerFault::Foreign | AnswerFault::WrongWhenWarm))
            };
            (visit.trials.contains_key(&trial), visit.trials.values().any(wrong))
        });
        // No speed matters once a cache has given a wrong answer.
        if done || wrong {
            continue;
        }
        bench.executor.ensure_standing()?;
        bench.begin(trial);
        let ended = match trial.pattern {
            Pattern::Repeat => conversation::repeat(&mut bench).await,
            Pattern::Grow => conversation::grow(&mut bench).await,
            Pattern::Turn => conversation::turn(&mut bench).await,
            Pattern::Regenerate => conversation::regenerate(&mut bench).await,
            Pattern::Reasoning => conversation::reasoning(&mut bench).await,
            Pattern::Edit => conversation::edit(&mut bench).await,
            Pattern::Switch => switch::run(&mut bench).await,
            Pattern::Tools => tools::run(&mut bench).await,
            Pattern::Fork => fork::run(&mut bench).await,
            Pattern::Restore => slots::restore(&mut bench).await,
            Pattern::Replay => replay::run(&mut bench).await,
        };
        let mut end = std::mem::take(&mut bench.end);
        match ended {
            Err(Halt::Failed(Some(failure))) if failure.kind == FailureKind::ServerChanged => {
                return Err(failure.into());
            }
            Ok(()) | Err(Halt::Failed(_)) => {}
            Err(Halt::NotApplicable(why)) => end.not_applicable = Some(why),
            Err(Halt::Stopped(stop)) => return Err(stop),
        }
        driver.journal.write(id, Event::TrialEnded { trial, end })?;
    }
    Ok(())
}

/// The tokens by which a conversation grows past its depth.
fn headroom(plan: &CachePlan) -> u64 {
    let own = |pattern: &Pattern| match pattern {
        Pattern::Regenerate => plan.regenerate_tokens,
        Pattern::Fork => plan.suffix_lengths.iter().copied().max().unwrap_or(0),
        _ => 0,
    };
    TURNS_TOKENS + plan.patterns.iter().map(own).max().unwrap_or(0)
}
