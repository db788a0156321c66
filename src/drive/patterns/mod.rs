//! The cache patterns. Unlike the ladder they send replies back, which the journal does not keep,
//! so each is a script, and a resume starts an unfinished one again.

mod answers;
mod blame;
mod conversation;
mod fork;
mod lineage;
mod player;
mod replay;
mod slots;
mod switch;
mod tools;
mod transcript;
mod turn;
pub mod watch;

use super::driver::{Driver, Stop};
use super::executor::Executor;
use crate::record::{AnswerFault, CachePlan, Event, FailureKind, Pattern, TrialEnd, VisitId};
use player::{Halt, Player};

pub async fn run<'a>(
    driver: &'a Driver<'a>,
    plan: &CachePlan,
    id: VisitId,
    executor: &mut Executor<'a>,
) -> Result<(), Stop> {
    let mut player = Player::new(driver, plan, id, executor);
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
        player.executor.ensure_standing()?;
        player.begin(trial);
        let ended = match trial.pattern {
            Pattern::Repeat => conversation::repeat(&mut player).await,
            Pattern::Grow => conversation::grow(&mut player).await,
            Pattern::Turn => conversation::turn(&mut player).await,
            Pattern::Regenerate => conversation::regenerate(&mut player).await,
            Pattern::Reasoning => conversation::reasoning(&mut player).await,
            Pattern::Edit => conversation::edit(&mut player).await,
            Pattern::System => conversation::system(&mut player).await,
            Pattern::Switch => switch::run(&mut player).await,
            Pattern::Tools => tools::run(&mut player).await,
            Pattern::Fork => fork::run(&mut player).await,
            Pattern::Restore => slots::restore(&mut player).await,
            Pattern::Replay => replay::run(&mut player).await,
        };
        let ended = match ended {
            Ok(()) => conversation::look_for_blocks(&mut player).await,
            halted => halted,
        };
        let mut end = std::mem::take(&mut player.end);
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
