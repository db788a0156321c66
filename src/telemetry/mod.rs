//! What the machine says about itself. Nothing here fails or delays a request.
//!
//! The GPUs and the host are each read on a thread of their own, which the driver never joins: a
//! call that hangs holds no lock and is simply left behind.

mod cpu_load;
mod gpu_log;
mod gpu_users;
mod machine;
mod meter;
mod place;
mod programs;
mod rate_limit;
mod reading;
mod source;
mod thin;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use sysinfo::Pid;

pub use machine::host;

pub use self::place::Watched;
use crate::record::{
    GpuState, HOST, HostReading, RequestTimes, Sample, Telemetry, TelemetryPlan, TelemetrySource,
};
use crate::secrets::Redactor;
use gpu_log::GpuLog;
use machine::Machine;
use place::Place;
use worker::Worker;

/// Utilization is averaged over up to a second, and loading a model or the last visit shows in it.
const SETTLING: Duration = Duration::from_secs(2);
/// For the reading that closes the last request's window, beyond two intervals.
const CLOSING: Duration = Duration::from_millis(500);
const LONGEST_COOL_DOWN: Duration = Duration::from_secs(10 * 60);

/// Watches one server from the moment it is ready until its visit ends.
pub struct Monitor {
    gpus: Result<Worker<GpuLog>, String>,
    host: Option<Worker<Vec<HostReading>>>,
    /// While it is still to be seen whether the server uses the GPUs that were found.
    unconfirmed: Option<Arc<Place>>,
    /// The edges of windows, around which no reading is thinned away.
    edges: Vec<DateTime<Utc>>,
    at_rest: Vec<GpuState>,
    redactor: Redactor,
}

impl Monitor {
    pub async fn open(plan: &TelemetryPlan, server: Watched<'_>, redactor: &Redactor) -> Self {
        let fill = |word: &String| word.replace(HOST, server.url.host_str().unwrap_or_default());
        let plan = TelemetryPlan { source: plan.source.with_words(fill), ..plan.clone() };
        let place = Arc::new(Place::new(&plan.source, &server));
        let is_on = plan.source != TelemetrySource::Off;
        let host = is_on.then(|| watch_host(place.clone(), &plan)).and_then(Result::ok);
        let is_a_guess = plan.source == TelemetrySource::Auto;
        let gpus = GpuLog::open(plan, Some(place.clone())).await;
        let unconfirmed = (is_a_guess && gpus.is_ok()).then_some(place);
        let mut at_rest = Vec::new();
        if let Ok(gpus) = &gpus {
            let is_busy = |log: &GpuLog| log.latest().iter().any(GpuState::is_busy);
            let settled = Utc::now() + SETTLING / 2;
            gpus.wait(SETTLING, |log| !is_busy(log)).await;
            at_rest = gpus.with(|log| log.latest_after(settled).to_vec());
        }
        Self { gpus, host, unconfirmed, edges: Vec::new(), at_rest, redactor: redactor.clone() }
    }

    pub fn no_gpu_reason(&self) -> Option<String> {
        self.gpus.as_ref().err().map(|reason| self.redactor.clean(reason))
    }

    /// Called after each reply. Once, it may drop the GPUs with all their readings, and say why.
    pub fn confirm_gpus(&mut self) -> Option<String> {
        let reason = self.unconfirmed.take()?.check_gpu_use().err()?;
        (self.gpus, self.at_rest) = (Err(reason), Vec::new());
        self.no_gpu_reason()
    }

    /// The latest reading, as `nvidia-smi --format=csv,noheader` prints
    /// `index,memory.used,utilization.gpu,temperature.gpu,clocks.sm,power.draw`.
    pub fn snapshot(&self) -> Option<String> {
        let lines = |log: &mut GpuLog| log.latest().iter().map(source::line).collect::<Vec<_>>();
        Some(self.gpus.as_ref().ok()?.with(lines).join("\n")).filter(|lines| !lines.is_empty())
    }

    /// Tells of a request that has just ended, so that `drain` keeps its edges exact.
    pub fn mark(&mut self, sample: &Sample) {
        let RequestTimes { start, decoding, end } = RequestTimes::of(sample);
        // The reading after the last request's end is still to be drained.
        self.edges.drain(..self.edges.len().saturating_sub(2));
        self.edges.push(start);
        self.edges.extend(decoding.into_iter().flat_map(|span| [span.from, span.to]));
        self.edges.push(end);
    }

    /// Called after each request. Never waits.
    pub fn drain(&mut self) -> Option<Telemetry> {
        let mut batch = self.gpus.as_ref().map(|gpus| gpus.with(GpuLog::take)).unwrap_or_default();
        if let Some(host) = &self.host {
            batch.host = host.with(std::mem::take);
            // A reading now tells this request's CPU time from the next one's.
            host.hurry();
        }
        batch.at_rest = std::mem::take(&mut self.at_rest);
        batch.fault = batch.fault.map(|fault| self.redactor.clean(&fault));
        let names = batch.devices.iter_mut().flat_map(|devices| {
            let gpus = devices.gpus.iter_mut().flat_map(|gpu| [&mut gpu.name, &mut gpu.uuid]);
            gpus.chain([&mut devices.driver])
        });
        names.flatten().for_each(|name| *name = self.redactor.clean(name));
        thin::thin(&mut batch, &self.edges);
        Some(batch).filter(|batch| *batch != Telemetry::default())
    }

    pub async fn finish(mut self) -> Option<Telemetry> {
        let end = Utc::now();
        if let Some(host) = &self.host {
            host.hurry();
            host.wait(CLOSING, |log| log.last().is_some_and(|last| last.at > end)).await;
        }
        if let Ok(gpus) = &self.gpus {
            gpus.with(|log| log.is_closing = true);
            let patience = CLOSING + 2 * gpus.with(|log| log.period);
            gpus.wait(patience, |log| log.latest().is_empty() || log.has_passed(end)).await;
            gpus.with(|log| log.close(end));
        }
        self.drain()
    }
}

fn watch_host(place: Arc<Place>, plan: &TelemetryPlan) -> Result<Worker<Vec<HostReading>>, String> {
    let interval = Duration::from_secs_f64(plan.interval_s);
    Worker::spawn(Vec::new(), async move |link| {
        let roots = |roots: &Vec<u32>| roots.iter().copied().map(Pid::from_u32).collect();
        let Some(mut machine) = place.processes().as_ref().ok().map(roots).and_then(Machine::open)
        else {
            return;
        };
        let mut pace = worker::pace(interval);
        loop {
            let reading = machine.read();
            link.with(|log| log.push(reading));
            link.rest(&mut pace).await;
        }
    })
}

/// Waits, within a limit, until the hottest GPU is down to this temperature.
pub async fn cool_down(plan: &TelemetryPlan, celsius: f64) {
    // Before a launch there is no server whose host could be filled in.
    if plan.source.mentions(HOST) {
        return;
    }
    if let Ok(gpus) = GpuLog::open(plan.clone(), None).await {
        let _wait = crate::waiting::begin(format!("the GPUs to cool to {celsius} °C"));
        let is_hot = |gpu: &GpuState| gpu.temperature_c.is_some_and(|now| now > celsius);
        gpus.wait(LONGEST_COOL_DOWN, |log| !log.latest().iter().any(is_hot)).await;
    }
}
