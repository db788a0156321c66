//! The ways to read GPUs. Only a source knows its vendor's names and units.

mod amd;
mod command;
mod dcgm;
mod nvml;
mod smi;

use std::path::Path;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::time::Interval;

pub use smi::line;

use super::meter::Timing;
use crate::record::{Device, GpuState, TelemetryPlan, TelemetrySource};

/// Another machine is not asked more often than this, unless one command keeps printing.
const LEAST_REMOTE_PERIOD: Duration = Duration::from_millis(500);
/// For one answer from another machine, beyond the interval.
const REMOTE_PATIENCE: Duration = Duration::from_secs(15);
/// NVIDIA's energy counter moves this often.
const COUNTER_STEP_S: f64 = 0.1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpu {
    pub device: Device,
    pub state: GpuState,
    pub counter_j: Option<f64>,
}

#[derive(Debug, Default)]
pub struct Poll {
    pub at: DateTime<Utc>,
    pub driver: Option<String>,
    pub gpus: Vec<Gpu>,
}

pub struct Source {
    reader: Reader,
    period: Duration,
    /// None before the first reading, which is due at once.
    pace: Option<Interval>,
}

enum Reader {
    Nvml(nvml::Gpus),
    Amd(amd::Cards),
    Dcgm(dcgm::Exporter),
    Command(Box<command::Command>),
}

impl Source {
    pub fn open(plan: &TelemetryPlan) -> Result<Self, String> {
        let interval = Duration::from_secs_f64(plan.interval_s);
        let nvml = || nvml::Gpus::open(&plan.gpus).map(Reader::Nvml);
        let amd = || amd::Cards::open(Path::new("/sys/class/drm")).map(Reader::Amd);
        let reader = match &plan.source {
            TelemetrySource::Auto | TelemetrySource::Local => {
                nvml().or_else(|no_nvidia| amd().map_err(|_| no_nvidia))?
            }
            TelemetrySource::Nvml => nvml()?,
            TelemetrySource::Amd => amd()?,
            TelemetrySource::Dcgm(url) => Reader::Dcgm(dcgm::Exporter::open(url)?),
            TelemetrySource::Command(words) => {
                Reader::Command(Box::new(command::Command::new(words, interval)))
            }
            TelemetrySource::Off => return Err("telemetry is off".into()),
        };
        let period = match reader {
            Reader::Nvml(_) | Reader::Amd(_) => interval,
            Reader::Dcgm(_) | Reader::Command(_) => interval.max(LEAST_REMOTE_PERIOD),
        };
        Ok(Self { reader, period, pace: None })
    }

    pub fn name(&self) -> &'static str {
        match self.reader {
            Reader::Nvml(_) => "NVML",
            Reader::Amd(_) => "amdgpu",
            Reader::Dcgm(_) => "DCGM",
            Reader::Command(_) => "nvidia-smi",
        }
    }

    pub fn period(&self) -> Duration {
        self.period
    }

    pub fn repeats_itself(&self) -> bool {
        matches!(self.reader, Reader::Dcgm(_))
    }

    /// A counter that is seen to have moved did so, on average, halfway since it could have.
    pub fn timing(&self) -> Timing {
        let period_s = self.period.as_secs_f64();
        let (counter_age_s, power_average_s) = match self.reader {
            Reader::Nvml(_) => (COUNTER_STEP_S / 2.0, 1.0),
            Reader::Amd(_) => (0.0, 0.0),
            Reader::Dcgm(_) | Reader::Command(_) => (period_s.midpoint(COUNTER_STEP_S), 1.0),
        };
        let counts_seldom = matches!(self.reader, Reader::Nvml(_));
        Timing { counter_age_s, power_average_s, counts_seldom }
    }

    /// Until the next reading is due.
    pub async fn rest(&mut self) {
        match &mut self.pace {
            // A command sets its own pace.
            Some(_) if matches!(self.reader, Reader::Command(_)) => {}
            Some(pace) => drop(pace.tick().await),
            None => self.pace = Some(super::worker::pace(self.period)),
        }
    }

    pub async fn read(&mut self, wanted: &[u32], is_last: bool) -> Result<Poll, String> {
        let poll = match &mut self.reader {
            Reader::Nvml(gpus) => gpus.read(is_last),
            Reader::Amd(cards) => cards.read(),
            Reader::Dcgm(exporter) => exporter.read().await?,
            Reader::Command(command) => command.read().await?,
        };
        let present: Vec<_> = poll.gpus.iter().map(|gpu| gpu.device.index).collect();
        let chosen = choose(&present, wanted)?;
        let gpus = poll.gpus.into_iter().filter(|gpu| chosen.contains(&gpu.device.index));
        Ok(Poll { gpus: gpus.collect(), ..poll })
    }
}

fn choose(present: &[u32], wanted: &[u32]) -> Result<Vec<u32>, String> {
    match wanted.iter().find(|index| !present.contains(index)) {
        Some(missing) => {
            let present = present.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
            Err(format!("--gpus names GPU {missing}, but there is only {present}"))
        }
        None => Ok(if wanted.is_empty() { present } else { wanted }.to_vec()),
    }
}

/// A figure from text. Whatever is not a plain amount, such as `[N/A]`, is unknown.
fn amount(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.parse().ok().filter(|&value| is_plausible(value))
}

/// DCGM marks a missing value with a number near the top of its type.
fn is_plausible(value: f64) -> bool {
    (0.0..1e14).contains(&value)
}
