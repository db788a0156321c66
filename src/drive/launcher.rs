//! Gets a visit its server: the one at its URL, the one still running, or a newly launched one.

use std::time::Duration;

use super::{Driver, Stop};
use crate::plan::variant::root_url;
use crate::record::{Event, Failure, Launch, VisitId};
use crate::server::Http;
use crate::server::launch::{Process, free_port};
use crate::telemetry;

/// For calls other than generations, unless `--stall-timeout` says otherwise.
const SIDE_CALL_PATIENCE: Duration = Duration::from_secs(120);
pub const HEALTH_PATIENCE: Duration = Duration::from_secs(2);

/// A server of ours, which the next visit may take over if it asks for the same launch.
pub struct Launched {
    asked_for: Launch,
    /// What runs, which differs from what was asked for after a fallback.
    pub launch: Launch,
    event: Event,
    http: Http,
    pub process: Process,
}

/// What one visit leaves for the next.
#[derive(Default)]
pub struct Launcher {
    pub running: Option<Launched>,
    /// Settings that share a launch need not each wait for it to fail.
    failed: Option<(Launch, Failure)>,
}

pub async fn reach(
    driver: &Driver<'_>,
    id: VisitId,
    launcher: &mut Launcher,
) -> Result<Http, Stop> {
    let Launcher { running: launched, failed } = launcher;
    let variant = &driver.plan.variants[id.variant];
    // The last server goes first, so that its memory is free for the next.
    launched.take_if(|running| {
        Some(&running.asked_for) != variant.launch.as_ref() || running.process.has_ended()
    });
    if let Some(running) = launched {
        driver.journal.write(id, running.event.clone())?;
        return Ok(running.http.clone());
    }
    let Some(asked_for) = &variant.launch else { return http(driver, id, 0) };
    failed.take_if(|(launch, _)| launch != asked_for);
    if let Some((_, failure)) = failed {
        return Err(failure.clone().into());
    }
    if let Some(celsius) = driver.plan.cool_down_celsius {
        telemetry::cool_down(&driver.plan.telemetry, celsius).await;
    }
    let mut started = start(driver, id, asked_for, None).await;
    for fallback in 0..variant.fallbacks.len() {
        if matches!(started, Err(Stop::Abandoned(_))) {
            started = start(driver, id, asked_for, Some(fallback)).await;
        }
    }
    if let Err(Stop::Abandoned(failure)) = &started {
        *failed = Some((asked_for.clone(), failure.clone()));
    }
    Ok(launched.insert(started?).http.clone())
}

async fn start(
    driver: &Driver<'_>,
    id: VisitId,
    asked_for: &Launch,
    fallback: Option<usize>,
) -> Result<Launched, Stop> {
    let launch =
        fallback.map_or(asked_for, |index| &driver.plan.variants[id.variant].fallbacks[index]);
    let port = free_port()?;
    let http = http(driver, id, port)?;
    if http.health(HEALTH_PATIENCE).await.is_ok_and(|status| status != 502) {
        let message = "another server already answers at the launched server's `url`; stop it, or it would be measured instead";
        return Err(Failure::other(message).into());
    }
    let (log, file) = driver.journal.open_log(id)?;
    let event = Event::Launched { port, log, fallback };
    driver.journal.write(id, event.clone())?;
    let mut process = Process::start(launch, port, file, &driver.access.redactor)?;
    process.ready(&http).await?;
    Ok(Launched { asked_for: asked_for.clone(), launch: launch.clone(), event, http, process })
}

fn http(driver: &Driver<'_>, id: VisitId, port: u16) -> Result<Http, Stop> {
    let Driver { plan, access, .. } = *driver;
    let root = root_url(&plan.variants[id.variant].url, port)?;
    let patience =
        plan.requests.stall_timeout_s.map_or(SIDE_CALL_PATIENCE, Duration::from_secs_f64);
    Ok(Http::new(
        root,
        access.headers[id.variant].clone(),
        &access.certificates,
        access.redactor.clone(),
        patience,
    )?)
}
