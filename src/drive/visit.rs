//! One visit: reach the server, follow the protocols, and restart what dies on the way.

use anyhow::Result;

use super::executor::Executor;
use super::launcher::{self, Launcher};
use super::witness::Witness;
use super::{Driver, Stop, ladder, patterns, warm_up};
use crate::record::{Event, Plan, Role, Visit, VisitId};
use crate::server::Server;

/// Room in a requested window for questions, landing errors and an answer's reasoning.
const WINDOW_SPARE: u64 = 2048;

pub async fn make(driver: &Driver<'_>, id: VisitId, launcher: &mut Launcher) -> Result<()> {
    loop {
        driver.journal.write(id, Event::Opened)?;
        match epoch(driver, id, launcher).await {
            Ok(()) => return driver.journal.write(id, Event::Finished),
            Err(Stop::ServerDown) => launcher.running = None,
            Err(Stop::Abandoned(failure)) => {
                launcher.running = None;
                return driver.journal.write(id, Event::Abandoned { failure });
            }
            Err(Stop::Unwritable(error)) => return Err(error),
        }
    }
}

async fn epoch(driver: &Driver<'_>, id: VisitId, launcher: &mut Launcher) -> Result<(), Stop> {
    let plan = driver.plan;
    let http = launcher::reach(driver, id, launcher).await?;
    let server = Server::connect(
        http.clone(),
        &plan.variants[id.variant],
        &plan.requests,
        needed_window(driver),
    )
    .await?;
    server.forget_earlier_requests().await;
    let mut executor = Executor::new(
        driver,
        id,
        server,
        Witness::open(driver, id, http, launcher.running.as_mut()).await?,
    );
    let ended = match follow_protocols(driver, id, &mut executor).await {
        Err(Stop::ServerDown) if !executor.witness.can_go_on().await => Ok(()),
        unwritable @ Err(Stop::Unwritable(_)) => return unwritable,
        ended => ended,
    };
    let fell = executor.witness.saw_it_fall;
    executor.witness.close().await?;
    launcher.running.take_if(|_| fell);
    ended
}

async fn follow_protocols(
    driver: &Driver<'_>,
    id: VisitId,
    executor: &mut Executor<'_>,
) -> Result<(), Stop> {
    let Driver { plan, journal, .. } = *driver;
    let next: fn(_, &Visit) -> _ = if plan.climbs { ladder::next } else { warm_up::next };
    while let Some(step) = journal.visit(id, |visit| next(&plan.ladder, visit)) {
        executor.ensure_standing()?;
        let is_warm_up = step.role == Role::WarmUp;
        if let Some(failure) =
            executor.run(step).await?.filter(|failure| is_warm_up && executor.is_hopeless(failure))
        {
            return Err(failure.into());
        }
    }
    executor.witness.enter_stage(None)?;
    match &plan.cache {
        Some(cache) if id.round == 0 => patterns::run(driver, cache, id, executor).await,
        _ => Ok(()),
    }
}

/// None where the run will take all that there is.
fn needed_window(driver: &Driver) -> Option<u64> {
    let Plan { ladder, cache, climbs, .. } = driver.plan;
    let climbing = if *climbs { ladder.deepest()? + ladder.output_tokens } else { 0 };
    let deepest =
        climbing.max(cache.as_ref().map_or(0, |cache| patterns::deepest(cache, driver.capture)));
    Some((deepest + deepest / 100 + WINDOW_SPARE).next_multiple_of(1024))
}
