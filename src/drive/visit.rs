//! One visit: reach the server, follow the protocols, and restart what dies on the way.

use anyhow::Result;

use super::driver::{Driver, Stop};
use super::executor::Executor;
use super::fidelity::Text;
use super::fit;
use super::launcher::{self, Launcher};
use super::recorder::Recorder;
use super::turns::Turns;
use super::{fidelity, ladder, patterns, shared_text, stress, warm_up};
use crate::record::{Event, Failure, FailureKind, Note, Plan, Role, Visit, VisitId};
use crate::server::Server;

/// More pauses than this in one visit are no nap, and measuring again would never end.
const MOST_PAUSES: usize = 8;

pub async fn make(
    driver: &Driver<'_>,
    id: VisitId,
    launcher: &mut Launcher,
    turns: Option<&Turns<'_>>,
) -> Result<()> {
    let mut pauses = 0;
    loop {
        driver.journal.write(id, Event::Opened)?;
        match attempt(driver, id, launcher, turns).await {
            Err(Stop::CalledOff) => return Ok(()),
            Ok(()) => return driver.journal.write(id, Event::Finished),
            Err(Stop::ServerDown) => launcher.running = None,
            // Only a first attempt shares its text.
            Err(Stop::AlreadyWarm) => {}
            // As after a resume: the server now holds the prompt, so it cannot just be sent again.
            Err(Stop::Paused(pause)) if pauses < MOST_PAUSES => {
                pauses += 1;
                driver
                    .journal
                    .write(id, Event::Note(Note::Paused { seconds: pause.as_secs_f64() }))?;
            }
            Err(Stop::Paused(_)) => {
                let failure = Failure::other(
                    "ctxdive itself keeps being paused, so it can time nothing; keep this machine \
                     awake, and resume",
                );
                return driver.journal.write(id, Event::Abandoned { failure });
            }
            Err(Stop::Abandoned(failure)) => {
                launcher.running = None;
                return driver.journal.write(id, Event::Abandoned { failure });
            }
            Err(Stop::Unwritable(error)) => return Err(error),
        }
    }
}

async fn attempt(
    driver: &Driver<'_>,
    id: VisitId,
    launcher: &mut Launcher,
    turns: Option<&Turns<'_>>,
) -> Result<(), Stop> {
    let plan = driver.plan;
    let http = launcher::reach(driver, id, launcher).await?;
    let server =
        Server::connect(http.clone(), &plan.variants[id.variant], &plan.requests_to(id.variant))
            .await?;
    launcher.visited = Some(server.clone());
    let mut executor = Executor::new(
        driver,
        id,
        server,
        Recorder::open(driver, id, http, launcher.running.as_mut()).await?,
    );
    let ended = match follow_protocols(driver, id, &mut executor, turns).await {
        Err(Stop::ServerDown) if !executor.recorder.can_go_on().await => Ok(()),
        unwritable @ Err(Stop::Unwritable(_)) => return unwritable,
        ended => ended,
    };
    let fell = executor.recorder.saw_it_fall;
    executor.recorder.close().await?;
    launcher.visited.take_if(|_| fell);
    launcher.leave().await;
    launcher.running.take_if(|_| fell);
    ended
}

async fn follow_protocols<'a>(
    driver: &'a Driver<'a>,
    id: VisitId,
    executor: &mut Executor<'a>,
    turns: Option<&Turns<'_>>,
) -> Result<(), Stop> {
    let Driver { plan, journal, .. } = *driver;
    let next: fn(&Plan, &Visit) -> _ = if plan.climbs {
        ladder::next
    } else {
        |plan: &Plan, visit| warm_up::next(&plan.ladder, visit)
    };
    let note_company = async |executor: &Executor<'_>| match executor.server.company().await {
        Some(note) if plan.climbs => journal.write(id, Event::Note(note)),
        _ => Ok(()),
    };
    note_company(executor).await?;
    let next_step = async || match turns {
        Some(turns) => turns.next_step(id.variant).await,
        None => {
            // Later rounds climb what the first did.
            let fit = journal.visit(id, |visit| fit::next(&journal.record().run.plan, visit));
            if let Some(fit) = fit.filter(|_| id.round == 0) {
                journal.write(id, Event::Fitted(fit))?;
            }
            Ok(journal.visit(id, |visit| next(&journal.record().run.plan, visit)))
        }
    };
    let mut has_left_the_ground = false;
    while let Some(step) = next_step().await? {
        executor.ensure_standing()?;
        if step.stage.is_some()
            && !std::mem::replace(&mut has_left_the_ground, true)
            && let Some(opening) = shared_text::opening_for_the_ladder(driver, id)
        {
            executor.composer.share(step.conversation, opening);
        }
        let is_warm_up = step.role == Role::WarmUp;
        let ends_the_visit = |failure: &Failure, executor: &Executor| {
            failure.kind == FailureKind::ServerChanged
                || (is_warm_up && executor.is_hopeless(failure))
        };
        if let Some(failure) = executor.run(step).await?.filter(|it| ends_the_visit(it, executor)) {
            return Err(failure.into());
        }
    }
    executor.recorder.enter_stage(None)?;
    if !executor.recorder.saw_it_fall {
        note_company(executor).await?;
    }
    if id.round == 0 {
        // The patterns go on from the ladder's context, so what would cut that short waits for them.
        if executor.composer.ends_on_the_shared_text() {
            let kept = plan.cache.as_ref().and_then(|cache| cache.depths.first());
            fidelity::run(driver, id, executor, Text::CachedDownTo(kept.copied().unwrap_or(0)))
                .await?;
        }
        if let Some(cache) = &plan.cache {
            patterns::run(driver, cache, id, executor).await?;
        }
        fidelity::run(driver, id, executor, Text::Uncached).await?;
    }
    match &plan.stress {
        Some(stress) => stress::run(driver, stress, id, executor).await,
        None => Ok(()),
    }
}
