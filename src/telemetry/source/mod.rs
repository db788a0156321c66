//! The ways to read GPUs. Only a source knows its vendor's names and units.

mod amd;
mod command;
mod dcgm;
mod nvml;
mod smi;

use std::path::Path;
use std::time::Duration;

use tokio::time::Interval;

pub use smi::line;

use super::meter::Lags;
use super::reading::{LEAST_REMOTE_PERIOD, Poll, choose};
use crate::record::{TelemetryPlan, TelemetrySource};

/// NVIDIA's energy counter moves this often.
const COUNTER_STEP_S: f64 = 0.1;

pub struct GpuSource {
    reader: Vendor,
    period: Duration,
    /// None before the first reading, which is due at once.
    pace: Option<Interval>,
}

enum Vendor {
    Nvml(nvml::Gpus),
    Amd(amd::Cards),
    Dcgm(dcgm::Exporter),
    Command(Box<command::Smi>),
}

impl GpuSource {
    pub fn open(plan: &TelemetryPlan) -> Result<Self, String> {
        let interval = Duration::from_secs_f64(plan.interval_s);
        let nvml = || nvml::Gpus::open(&plan.gpus).map(Vendor::Nvml);
        let amd = || amd::Cards::open(Path::new("/sys/class/drm")).map(Vendor::Amd);
        let reader = match &plan.source {
            TelemetrySource::Auto | TelemetrySource::Local => {
                nvml().or_else(|no_nvidia| amd().map_err(|_| no_nvidia))?
            }
            TelemetrySource::Nvml => nvml()?,
            TelemetrySource::Amd => amd()?,
            TelemetrySource::Dcgm(url) => Vendor::Dcgm(dcgm::Exporter::open(url)?),
            TelemetrySource::Command(words) => {
                Vendor::Command(Box::new(command::Smi::new(words, interval)))
            }
            TelemetrySource::Off => return Err("telemetry is off".into()),
        };
        let period = match reader {
            Vendor::Nvml(_) | Vendor::Amd(_) => interval,
            Vendor::Dcgm(_) | Vendor::Command(_) => interval.max(LEAST_REMOTE_PERIOD),
        };
        Ok(Self { reader, period, pace: None })
    }

    pub fn name(&self) -> &'static str {
        match self.reader {
            Vendor::Nvml(_) => "NVML",
            Vendor::Amd(_) => "amdgpu",
            Vendor::Dcgm(_) => "DCGM",
            Vendor::Command(_) => "nvidia-smi",
        }
    }

    pub fn period(&self) -> Duration {
        self.period
    }

    pub fn repeats_itself(&self) -> bool {
        matches!(self.reader, Vendor::Dcgm(_))
    }

    /// A counter that is seen to have moved did so, on average, halfway since it could have.
    pub fn timing(&self) -> Lags {
        let period_s = self.period.as_secs_f64();
        let (counter_age_s, power_average_s) = match self.reader {
            Vendor::Nvml(_) => (COUNTER_STEP_S / 2.0, 1.0),
            Vendor::Amd(_) => (0.0, 0.0),
            Vendor::Dcgm(_) | Vendor::Command(_) => (period_s.midpoint(COUNTER_STEP_S), 1.0),
        };
        let counts_seldom = matches!(self.reader, Vendor::Nvml(_));
        Lags { counter_age_s, power_average_s, counts_seldom }
    }

    /// Until the next reading is due.
    pub async fn rest(&mut self) {
        match &mut self.pace {
            // A command sets its own pace.
            Some(_) if matches!(self.reader, Vendor::Command(_)) => {}
            Some(pace) => drop(pace.tick().await),
            None => self.pace = Some(super::worker::pace(self.period)),
        }
    }

    pub async fn read(&mut self, wanted: &[u32], is_last: bool) -> Result<Poll, String> {
        let poll = match &mut self.reader {
            Vendor::Nvml(gpus) => gpus.read(is_last),
            Vendor::Amd(cards) => cards.read(),
            Vendor::Dcgm(exporter) => exporter.read().await?,
            Vendor::Command(command) => command.read().await?,
        };
        let present: Vec<_> = poll.gpus.iter().map(|gpu| gpu.device.index).collect();
        let chosen = if wanted.is_empty() {
            super::reading::by_default(&poll.gpus)
        } else {
            choose(&present, wanted)?
        };
        let gpus = poll.gpus.into_iter().filter(|gpu| chosen.contains(&gpu.device.index));
        Ok(Poll { gpus: gpus.collect(), ..poll })
    }
}
