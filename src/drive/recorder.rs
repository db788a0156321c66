//! Watches the server from outside, and journals each sample with what that shows.

use std::time::Duration;

use anyhow::Result;

use super::driver::Driver;
use super::launcher::{HEALTH_PATIENCE, Launched};
use crate::prompt::{Corpus, without_quotes};
use crate::record::{
    Event, Failure, FailureKind, Note, Role, Sample, StageEdge, TelemetrySource, VisitId,
};
use crate::server::Http;
use crate::telemetry::{Monitor, Watched};

/// A dying process closes its connections a moment before it can be seen to have gone.
const DYING: Duration = Duration::from_millis(500);

pub struct Recorder<'a> {
    driver: &'a Driver<'a>,
    id: VisitId,
    http: Http,
    launched: Option<&'a mut Launched>,
    monitor: Monitor,
    stage: Option<usize>,
    /// The captured request under way. Like the user's corpus, a server may quote it.
    pub captured: &'a str,
    /// The server has died, or has not come back from a stall.
    pub saw_it_fall: bool,
}

impl<'a> Recorder<'a> {
    pub async fn open(
        driver: &'a Driver<'a>,
        id: VisitId,
        http: Http,
        launched: Option<&'a mut Launched>,
    ) -> Result<Self> {
        let (launch, leader) =
            launched.as_ref().map(|running| (&running.launch, running.process.id())).unzip();
        let watched = Watched { url: http.root(), launch, leader };
        let monitor = Monitor::open(&driver.plan.telemetry, watched, &driver.access.redactor).await;
        if let Some(reason) = monitor.no_gpu_reason() {
            driver.journal.write(id, no_gpu(driver, reason))?;
        }
        Ok(Self {
            driver,
            id,
            http,
            launched,
            monitor,
            stage: None,
            captured: "",
            saw_it_fall: false,
        })
    }

    pub async fn close(mut self) -> Result<()> {
        self.enter_stage(None)?;
        let readings = self.monitor.finish().await;
        readings.map_or(Ok(()), |readings| {
            self.driver.journal.write(self.id, Event::Telemetry(readings))
        })
    }

    pub fn enter_stage(&mut self, next: Option<usize>) -> Result<()> {
        let last = std::mem::replace(&mut self.stage, next);
        for (stage, moment) in [(last, StageEdge::After), (next, StageEdge::Before)] {
            let Some(stage) = stage.filter(|_| last != next) else { continue };
            if let Some(gpus) = self.monitor.snapshot() {
                self.driver.journal.write(self.id, Event::GpuSnapshot { stage, moment, gpus })?;
            }
        }
        Ok(())
    }

    /// Gives the sample's failure as it was journalled.
    pub async fn keep(&mut self, mut sample: Sample) -> Result<Option<Failure>> {
        let private = self.private_text(&sample);
        for failure in sample.peers.iter_mut().flat_map(|peer| &mut peer.failure) {
            failure.message = without_quotes(&failure.message, private);
        }
        if let Some(failure) = &mut sample.failure {
            failure.message = without_quotes(&failure.message, private);
            self.diagnose(failure, private).await?;
            // Only the ladder goes on to ask whether a stalled server has recovered.
            let stays_stalled = matches!(sample.step.role, Role::Pattern | Role::Stress)
                && failure.kind == FailureKind::Stalled;
            self.saw_it_fall = failure.kind == FailureKind::Crashed
                || sample.step.role == Role::Ping
                || stays_stalled;
        }
        if let Some(reason) = sample.accepted().and_then(|_| self.monitor.confirm_gpus()) {
            self.driver.journal.write(self.id, no_gpu(self.driver, reason))?;
        }
        self.monitor.mark(&sample);
        if let Some(readings) = self.monitor.drain() {
            self.driver.journal.write(self.id, Event::Telemetry(readings))?;
        }
        let failure = sample.failure.clone();
        self.driver.journal.write(self.id, Event::Sample(Box::new(sample))).map(|()| failure)
    }

    /// As much of the user's text as the server can have seen.
    fn private_text(&self, sample: &Sample) -> &'a str {
        let own: &'a str = &self.driver.corpus.own;
        let seen = &own[..own.floor_char_boundary(Corpus::bytes_for(sample.sent.tokens))];
        if self.captured.is_empty() { seen } else { self.captured }
    }

    /// Tells a dead server from a broken request.
    async fn diagnose(&mut self, failure: &mut Failure, private: &str) -> Result<()> {
        match failure.kind {
            FailureKind::Disconnected | FailureKind::Crashed => {}
            FailureKind::Other if failure.http_status.is_none_or(|status| status >= 500) => {}
            _ => return Ok(()),
        }
        tokio::time::sleep(DYING).await;
        let refuses = self
            .http
            .health(HEALTH_PATIENCE)
            .await
            .is_err_and(|health| health.kind == FailureKind::Disconnected);
        // A large process takes seconds to give its memory back.
        let wait = if refuses { 10 * DYING } else { Duration::ZERO };
        let exit = match &mut self.launched {
            Some(running) => running.process.exit(wait).await,
            None => None,
        };
        if refuses || exit.is_some() {
            failure.kind = FailureKind::Crashed;
        }
        let Some(mut exit) = exit else { return Ok(()) };
        exit.log_tail = without_quotes(&exit.log_tail, private);
        self.driver.journal.write(self.id, Event::ServerExited(exit))
    }

    /// Ours can be restarted. Another's may have been, or may have lost only a worker.
    pub async fn can_go_on(&self) -> bool {
        self.launched.is_some()
            || self.http.health(HEALTH_PATIENCE).await.is_ok_and(|status| status < 500)
    }
}

fn no_gpu(driver: &Driver, reason: String) -> Event {
    let wanted = &driver.plan.telemetry;
    let was_asked_for = wanted.source != TelemetrySource::Auto || !wanted.gpus.is_empty();
    Event::Note(Note::NoGpu { reason, was_asked_for })
}
