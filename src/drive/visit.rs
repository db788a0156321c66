//! One visit: start or reach the server, follow the protocol, and restart what dies on the way.

use std::time::Duration;

use anyhow::Result;
use reqwest::Url;

use super::executor::Executor;
use super::{Driver, ladder};
use crate::plan::variant::{PORT, parse_url};
use crate::record::{Event, Failure, FailureKind, Launch, Moment, Note, Role, Sample, VisitId};
use crate::server::launch::{Process, free_port};
use crate::server::{Http, Server};
use crate::telemetry::{Monitor, Watched};

/// For calls other than generations, unless `--stall-timeout` says otherwise.
const SIDE_CALL_PATIENCE: Duration = Duration::from_secs(120);
const HEALTH_PATIENCE: Duration = Duration::from_secs(2);
/// A dying process closes its connections a moment before it can be seen to have gone.
const DYING: Duration = Duration::from_millis(500);
/// Room in a requested window for questions, landing errors and an answer's reasoning.
const WINDOW_SPARE: u64 = 2048;

/// A server of ours, which the next visit takes over if it has the same launch line.
pub struct Launched {
    launch: Launch,
    port: u16,
    process: Process,
}

/// Why an epoch ended with work still to do.
enum Stop {
    ServerDown,
    Abandoned(Failure),
    Unwritable(anyhow::Error),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Abandoned(failure)
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Unwritable(error)
    }
}

pub async fn make(driver: &Driver<'_>, id: VisitId, launched: &mut Option<Launched>) -> Result<()> {
    let mut stay = Stay { driver, id, launched, monitor: None, stage: None };
    loop {
        driver.journal.write(id, Event::Opened)?;
        let ended = stay.epoch().await;
        if !matches!(ended, Err(Stop::Unwritable(_))) {
            stay.enter_stage(None)?;
            stay.close_monitor().await?;
        }
        match ended {
            Ok(()) => return driver.journal.write(id, Event::Finished),
            Err(Stop::ServerDown) => *stay.launched = None,
            Err(Stop::Abandoned(failure)) => {
                *stay.launched = None;
                return driver.journal.write(id, Event::Abandoned { failure });
            }
            Err(Stop::Unwritable(error)) => return Err(error),
        }
    }
}

struct Stay<'a> {
    driver: &'a Driver<'a>,
    id: VisitId,
    launched: &'a mut Option<Launched>,
    monitor: Option<Monitor>,
    stage: Option<usize>,
}

impl Stay<'_> {
    async fn epoch(&mut self) -> Result<(), Stop> {
        let Driver { plan, journal, .. } = *self.driver;
        let variant = &plan.variants[self.id.variant];
        let http = self.reach().await?;
        let window = plan.ladder.deepest().map(|deepest| {
            (deepest + deepest / 100 + plan.ladder.output_tokens + WINDOW_SPARE)
                .next_multiple_of(1024)
        });
        let server = Server::connect(http.clone(), variant, &plan.requests, window).await?;
        self.open_monitor(http.root()).await?;
        let mut executor = Executor::new(self.driver, self.id, server);
        let mut down = false;
        while let Some(step) = journal.visit(self.id, |visit| ladder::next(&plan.ladder, visit)) {
            if down {
                // Someone else's server may have been restarted for us, or have lost only a worker.
                let can_go_on = self.launched.is_some()
                    || http.health(HEALTH_PATIENCE).await.is_ok_and(|status| status < 500);
                return if can_go_on { Err(Stop::ServerDown) } else { Ok(()) };
            }
            self.enter_stage(step.stage)?;
            let mut sample = executor.run(step).await?;
            self.diagnose(&http, &mut sample).await?;
            down = sample.failed_with(FailureKind::Crashed)
                || (sample.step.role == Role::Ping && sample.failure.is_some());
            let hopeless = super::warm_up::is_hopeless(&sample, executor.has_been_answered());
            let failure = sample.failure.clone();
            if let Some(readings) = self.monitor.as_mut().and_then(Monitor::drain) {
                journal.write(self.id, Event::Telemetry(readings))?;
            }
            journal.write(self.id, Event::Sample(Box::new(sample)))?;
            if let Some(failure) = failure.filter(|_| hopeless) {
                return Err(failure.into());
            }
        }
        if down {
            *self.launched = None;
        }
        Ok(())
    }

    /// Starts the server if it is ours to start and is not running yet.
    async fn reach(&mut self) -> Result<Http, Stop> {
        let Driver { plan, access, journal, .. } = *self.driver;
        let launch = plan.variants[self.id.variant].launch.as_ref();
        // The last server goes first, so that its memory is free for the next.
        self.launched.take_if(|running| Some(&running.launch) != launch);
        let (Some(launch), None) = (launch, &self.launched) else {
            return self.http(self.launched.as_ref().map_or(0, |running| running.port));
        };
        let port = free_port()?;
        let http = self.http(port)?;
        if http.health(HEALTH_PATIENCE).await.is_ok_and(|status| status != 502) {
            let message = "another server already answers at the launched server's `url`; stop it, or it would be measured instead";
            return Err(Failure::other(message).into());
        }
        let (log, file) = journal.open_log(self.id)?;
        journal.write(self.id, Event::Launched { port, log, fallback: None })?;
        let mut process = Process::start(launch, port, file, &access.redactor)?;
        process.ready(&http).await?;
        *self.launched = Some(Launched { launch: launch.clone(), port, process });
        Ok(http)
    }

    fn http(&self, port: u16) -> Result<Http, Stop> {
        let Driver { plan, access, .. } = *self.driver;
        let root = parse_url(&plan.variants[self.id.variant].url.replace(PORT, &port.to_string()))?;
        let patience =
            plan.requests.stall_timeout_s.map_or(SIDE_CALL_PATIENCE, Duration::from_secs_f64);
        Ok(Http::new(
            root,
            access.headers[self.id.variant].clone(),
            &access.certificates,
            access.redactor.clone(),
            patience,
        )?)
    }

    /// Tells a dead server from a broken request.
    async fn diagnose(&mut self, http: &Http, sample: &mut Sample) -> Result<()> {
        let suspect = |failure: &&mut Failure| match failure.kind {
            FailureKind::Disconnected | FailureKind::Crashed => true,
            FailureKind::Other => failure.http_status.is_none_or(|status| status >= 500),
            _ => false,
        };
        let Some(failure) = sample.failure.as_mut().filter(suspect) else { return Ok(()) };
        tokio::time::sleep(DYING).await;
        let refuses = http
            .health(HEALTH_PATIENCE)
            .await
            .is_err_and(|health| health.kind == FailureKind::Disconnected);
        // A large process takes seconds to give its memory back.
        let wait = if refuses { 10 * DYING } else { Duration::ZERO };
        let exit = match self.launched {
            Some(running) => running.process.exit(wait).await,
            None => None,
        };
        if refuses || exit.is_some() {
            failure.kind = FailureKind::Crashed;
        }
        exit.map_or(Ok(()), |exit| self.driver.journal.write(self.id, Event::ServerExited(exit)))
    }

    async fn open_monitor(&mut self, url: &Url) -> Result<()> {
        let Driver { plan, access, journal, .. } = *self.driver;
        let (launch, leader) =
            self.launched.as_ref().map(|running| (&running.launch, running.process.id())).unzip();
        let monitor =
            Monitor::open(&plan.telemetry, Watched { url, launch, leader }, &access.redactor).await;
        let no_gpu = self.monitor.insert(monitor).no_gpu_reason();
        no_gpu.map_or(Ok(()), |reason| journal.write(self.id, Event::Note(Note::NoGpu { reason })))
    }

    async fn close_monitor(&mut self) -> Result<()> {
        let Some(monitor) = self.monitor.take() else { return Ok(()) };
        monitor.finish().await.map_or(Ok(()), |readings| {
            self.driver.journal.write(self.id, Event::Telemetry(readings))
        })
    }

    fn enter_stage(&mut self, next: Option<usize>) -> Result<()> {
        let last = std::mem::replace(&mut self.stage, next);
        for (stage, moment) in [(last, Moment::After), (next, Moment::Before)] {
            let Some(stage) = stage.filter(|_| last != next) else { continue };
            if let Some(gpus) = self.monitor.as_ref().and_then(Monitor::snapshot) {
                self.driver.journal.write(self.id, Event::GpuSnapshot { stage, moment, gpus })?;
            }
        }
        Ok(())
    }
}
