//! The stress trials. Like the cache patterns they are scripts, and a resume starts an unfinished
//! one again.

mod cancel;
mod capacity;
mod crowd;
mod interference;
mod session;
mod workload;

use super::driver::{Driver, Stop};
use super::executor::Executor;
use crate::record::{Event, StressPlan, StressTrial, VisitId};
use crowd::{Break, Crowd};

pub async fn run<'a>(
    driver: &'a Driver<'a>,
    plan: &StressPlan,
    id: VisitId,
    executor: &mut Executor<'a>,
) -> Result<(), Stop> {
    for load in plan.loads() {
        if driver.journal.visit(id, |visit| visit.ended_loads.contains(&load)) {
            continue;
        }
        executor.ensure_standing()?;
        executor.server.clear_own().await;
        let trial = async {
            let mut crowd = Crowd::gather(driver, plan, id, executor, load).await?;
            match load.trial {
                StressTrial::Capacity => capacity::run(&mut crowd).await,
                StressTrial::Interference => interference::run(&mut crowd).await,
                StressTrial::Cancel => cancel::run(&mut crowd).await,
            }
        };
        if let Err(Break::Stopped(stop)) = trial.await {
            return Err(stop);
        }
        driver.journal.write(id, Event::LoadEnded { load })?;
    }
    Ok(())
}
