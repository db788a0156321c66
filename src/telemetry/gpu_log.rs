//! Follows one source of GPU readings, and notices when it fails or falls silent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::meter::Meter;
use super::place::Place;
use super::reading::{Gpu, Poll};
use super::source::GpuSource;
use super::worker::{Link, Worker};
use crate::record::{
    Devices, GpuReading, GpuState, Span, Telemetry, TelemetryPlan, TelemetrySource,
};

/// How long the first request waits for the first reading. NVML takes seconds to start on a GPU
/// that nothing holds open, and so may ssh. A slower source joins in when it is ready.
const OPENING: Duration = Duration::from_secs(4);
/// A source that is this late, beyond two of its periods, has stopped.
const SILENCE: Duration = Duration::from_secs(2);

/// Set while the last source opened has given nothing, so that a dead one is waited for only once.
static NEVER_ANSWERED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct GpuLog {
    pub period: Duration,
    /// The last request has ended, so a reading can disturb nothing.
    pub is_closing: bool,
    pending: Telemetry,
    /// The GPUs of the first reading. Figures of other ones would not add up with theirs.
    devices: Option<Devices>,
    /// With the time at which the source last answered.
    latest: Option<(DateTime<Utc>, Vec<Gpu>)>,
    states: Vec<GpuState>,
    /// Unknown for an exporter's first answer, which may be long out of date.
    taken_at: Option<DateTime<Utc>>,
    meter: Meter,
    refusal: Option<String>,
    has_faulted: bool,
}

impl GpuLog {
    /// Without a place, the source is read whichever server it may belong to.
    pub async fn open(
        plan: TelemetryPlan,
        place: Option<Arc<Place>>,
    ) -> Result<Worker<Self>, String> {
        let worker = Worker::spawn(Self::default(), async move |link| {
            let refusal = follow(&plan, place.as_deref(), link).await.err();
            link.with(|log| log.refusal = refusal);
        })?;
        let has_answered = |log: &Self| log.latest.is_some() || log.refusal.is_some();
        let patience = if NEVER_ANSWERED.load(Ordering::Relaxed) { OPENING / 20 } else { OPENING };
        worker.wait(patience, has_answered).await;
        NEVER_ANSWERED.store(!worker.with(|log| has_answered(log)), Ordering::Relaxed);
        worker.with(|log| log.refusal.take()).map_or(Ok(worker), Err)
    }

    /// Empty once the source has fallen silent.
    pub fn latest(&self) -> &[GpuState] {
        let is_recent = self.latest.as_ref().is_some_and(|(at, _)| !self.is_late(*at, Utc::now()));
        if is_recent { &self.states } else { &[] }
    }

    /// The same, if it is known to have been taken after this moment.
    pub fn latest_after(&self, moment: DateTime<Utc>) -> &[GpuState] {
        if self.taken_at > Some(moment) { self.latest() } else { &[] }
    }

    pub fn has_passed(&self, moment: DateTime<Utc>) -> bool {
        let last = self.meter.last_at().or(self.latest.as_ref().map(|(at, _)| *at));
        last.is_some_and(|last| last > moment)
    }

    pub fn take(&mut self) -> Telemetry {
        std::mem::take(&mut self.pending)
    }

    /// Records why readings are missing, if the source never answered after `end`.
    pub fn close(&mut self, end: DateTime<Utc>) {
        match (self.refusal.take(), &self.latest) {
            (Some(refusal), _) => self.fault(refusal),
            (None, None) => self.fault("their source never answered".into()),
            (None, Some((at, _))) if *at <= end => self.fault("their source fell silent".into()),
            _ => {}
        }
    }

    fn is_late(&self, from: DateTime<Utc>, to: DateTime<Utc>) -> bool {
        Span { from, to }.seconds() > (SILENCE + 2 * self.period).as_secs_f64()
    }

    /// Only the first is kept: a broken source repeats itself at every poll.
    fn fault(&mut self, reason: String) {
        if !std::mem::replace(&mut self.has_faulted, true) {
            self.pending.fault = Some(reason);
        }
    }

    fn add(&mut self, source: &GpuSource, Poll { at, driver, gpus }: Poll) {
        let devices = Devices {
            source: source.name().into(),
            driver,
            gpus: gpus.iter().map(|gpu| gpu.device.clone()).collect(),
        };
        match &self.devices {
            None => self.pending.devices = Some(self.devices.insert(devices).clone()),
            Some(first) if first.gpus == devices.gpus => {}
            Some(_) => return self.fault("their source changed to other GPUs".into()),
        }
        let before = self.latest.replace((at, gpus.clone()));
        if before.as_ref().is_some_and(|(then, _)| self.is_late(*then, at)) {
            self.fault("their source was silent for a while".into());
        }
        self.states = gpus.iter().map(|gpu| gpu.state.clone()).collect();
        // An exporter repeats its last collection until it makes the next.
        let is_news = before.as_ref().is_some_and(|(_, before)| *before != gpus);
        if source.repeats_itself() && !is_news {
            return;
        }
        self.taken_at = Some(at);
        self.pending.energy.extend(self.meter.add(at, &gpus, source.timing()));
        self.pending.gpu.push(GpuReading { at, gpus: self.states.clone() });
    }
}

/// Ends only if there never was a reading.
async fn follow(
    plan: &TelemetryPlan,
    place: Option<&Place>,
    link: &Link<GpuLog>,
) -> Result<(), String> {
    // Any other source is the user's word on where the server's GPUs are.
    let place = place.filter(|_| plan.source == TelemetrySource::Auto);
    place.map_or(Ok(()), Place::check_address)?;
    let mut source = GpuSource::open(plan)?;
    // Only now, since a machine without a GPU need not wait for the search of its processes.
    place.map_or(Ok(()), |place| place.processes().clone().map(drop))?;
    link.with(|log| log.period = source.period());
    loop {
        source.rest().await;
        match source.read(&plan.gpus, link.with(|log| log.is_closing)).await {
            Ok(poll) => link.with(|log| log.add(&source, poll)),
            Err(reason) if link.with(|log| log.latest.is_none()) => return Err(reason),
            Err(reason) => link.with(|log| log.fault(reason)),
        }
    }
}
