//! Gets a visit its server: the one at its URL, the one still running, or a newly launched one.

use std::time::Duration;

use super::driver::{Driver, Stop};
use crate::plan::Access;
use crate::plan::variant::{ANY_PORT, remote_host, root_url};
use crate::record::{Dialect, Event, Failure, Launch, Plan, VisitId};
use crate::server::launch::{Process, free_port};
use crate::server::{self, Http, Server};
use crate::telemetry;

/// Someone is waiting at the terminal for the answer.
const RECOGNITION_PATIENCE: Duration = Duration::from_secs(5);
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
    /// The server of the visit under way, which must be left in good order even if that is interrupted.
    pub visited: Option<Server>,
    /// One for each side, while they take turns.
    pub of_sides: Vec<Launcher>,
}

impl Launcher {
    pub async fn leave(&mut self) {
        let of_sides = self.of_sides.iter().map(|side| &side.visited);
        for server in of_sides.chain([&self.visited]).flatten() {
            server.leave().await;
        }
        self.visited = None;
    }
}

/// Whether a variant is a remote server that gets a key, and is of no kind that people host themselves.
pub async fn may_bill(plan: &Plan, access: &Access, index: usize) -> bool {
    let variant = &plan.variants[index];
    let Ok(root) = root_url(&variant.url, ANY_PORT) else { return false };
    let has_a_key = access.headers[index].keys().any(|name| name != "anthropic-version")
        || !root.username().is_empty();
    let is_remote = variant.launch.is_none() && remote_host(variant).is_ok_and(|it| it.is_some());
    if !has_a_key || !is_remote || variant.dialect.is_some_and(|it| it != Dialect::Openai) {
        return false;
    }
    match access.http(index, root, Some(RECOGNITION_PATIENCE)) {
        Ok(http) => !server::is_self_hosted(&http).await,
        Err(_) => false,
    }
}

pub async fn reach(
    driver: &Driver<'_>,
    id: VisitId,
    launcher: &mut Launcher,
) -> Result<Http, Stop> {
    let Launcher { running: launched, failed, .. } = launcher;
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
        let message = "another server already answers at the launched server's `url`; stop it, or \
                       it would be measured instead";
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
    Ok(access.http(id.variant, root, plan.requests.stall_timeout_s.map(Duration::from_secs_f64))?)
}
