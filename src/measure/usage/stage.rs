//! What the readings say of one stage.

use schemars::JsonSchema;
use serde::Serialize;

use super::energy::{self, Energy, EnergyLog};
use super::readings::Readings;
use crate::measure::reuse::StageReuse;
use crate::record::{EnergySource, GpuReading, HostReading, RequestTimes, Role, Span, Visit};

/// A visit's readings, put in order once for all its stages.
pub struct Meters<'a> {
    pub visit: &'a Visit,
    pub gpu: Readings<&'a GpuReading>,
    pub host: Readings<&'a HostReading>,
    energy: EnergyLog,
}

/// Over one stage. GPU figures are summed over the GPUs; temperatures, clocks and utilization are
/// the highest one's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Usage {
    pub peak_gpu_memory_mib: Option<f64>,
    /// Host memory that an AMD GPU used as its own.
    pub peak_gpu_spilled_mib: Option<f64>,
    pub peak_power_w: Option<f64>,
    /// The stage's energy over its time.
    pub mean_power_w: Option<f64>,
    pub mean_utilization_percent: Option<f64>,
    pub mean_clock_mhz: Option<f64>,
    /// The last reading before the stage.
    pub temperature_before_c: Option<f64>,
    pub mean_temperature_c: Option<f64>,
    pub peak_temperature_c: Option<f64>,
    /// Thermal or hardware throttling.
    pub throttled: Option<bool>,
    /// Of the whole stage.
    pub energy_j: Option<f64>,
    pub energy_source: Option<EnergySource>,
    /// Of its timed requests, split at the first token.
    pub prefill: Option<Energy>,
    pub decode: Option<Energy>,
    pub peak_host_memory_mib: Option<f64>,
    pub peak_server_rss_mib: Option<f64>,
    pub server_cpu_seconds: Option<f64>,
    pub server_disk_read_bytes: Option<u64>,
}

impl<'a> Meters<'a> {
    pub fn of(visit: &'a Visit) -> Self {
        let batches = visit.telemetry.iter();
        Self {
            visit,
            gpu: Readings::new(batches.clone().flat_map(|batch| &batch.gpu), |reading| reading.at),
            host: Readings::new(batches.flat_map(|batch| &batch.host), |reading| reading.at),
            energy: EnergyLog::of(visit),
        }
    }

    /// Failed requests count too: a crash is when the peak matters most.
    pub fn of_stage(&self, stage: usize, reuse: &StageReuse) -> Option<Usage> {
        let (prefill, decode) = self.energy.split(self.visit, stage, reuse);
        let usage =
            Usage { prefill, decode, ..self.during(&self.spans(stage)).unwrap_or_default() };
        Some(usage).filter(|usage| *usage != Usage::default())
    }

    pub fn during(&self, spans: &[Span]) -> Option<Usage> {
        let Self { gpu, host, .. } = self;
        let whole = self.energy.over(spans);
        let states = || gpu.during(spans).flat_map(|reading| &reading.gpus);
        let read_bytes = |reading: &HostReading| Some(reading.server_read_bytes? as f64);
        let usage = Usage {
            peak_gpu_memory_mib: gpu.peak(spans, GpuReading::memory_mib),
            peak_gpu_spilled_mib: gpu.peak(spans, GpuReading::spilled_mib),
            peak_power_w: gpu.peak(spans, GpuReading::watts),
            mean_power_w: whole.map(|(joules, _)| joules / energy::seconds(spans)),
            mean_utilization_percent: gpu.mean(spans, GpuReading::utilization_percent),
            mean_clock_mhz: gpu.mean(spans, GpuReading::clock_mhz),
            temperature_before_c: gpu
                .before(spans.first()?.from)
                .and_then(GpuReading::temperature_c),
            mean_temperature_c: gpu.mean(spans, GpuReading::temperature_c),
            peak_temperature_c: gpu.peak(spans, GpuReading::temperature_c),
            throttled: (states().any(|state| state.throttle_reasons.is_some()))
                .then(|| states().any(|state| state.slowdowns().next().is_some())),
            energy_j: whole.map(|(joules, _)| joules),
            energy_source: whole.map(|(_, source)| source),
            prefill: None,
            decode: None,
            peak_host_memory_mib: host.peak(spans, |reading| reading.memory_mib),
            peak_server_rss_mib: host.peak(spans, |reading| reading.server_rss_mib),
            server_cpu_seconds: host.rise(spans, |reading| reading.server_cpu_s),
            server_disk_read_bytes: host.rise(spans, read_bytes).map(|bytes| bytes.round() as u64),
        };
        Some(usage).filter(|usage| *usage != Usage::default())
    }

    /// The time that a stage took. Each request owns the time since the one before it, in which its
    /// prompt was made, so that the stages add up to the run, unless another side had that time.
    /// Measuring again is left out, or a stage
    /// that happened to be doubted would look dearer than its like.
    pub fn spans(&self, stage: usize) -> Vec<Span> {
        let (mut spans, visit): (Vec<Span>, _) = (Vec::new(), self.visit);
        for sample in visit.stage(stage) {
            if matches!(sample.step.role, Role::Recheck | Role::Control | Role::Ping) {
                continue;
            }
            let index = visit.samples.element_offset(sample).unwrap_or(0);
            let RequestTimes { start, end, .. } = RequestTimes::of(sample);
            let before = visit.samples[..index]
                .last()
                .filter(|before| before.attempt == sample.attempt && !visit.takes_turns);
            let from = before.map_or(start, |before| RequestTimes::of(before).end).min(start);
            match spans.last_mut() {
                Some(last) if last.to == from => last.to = end,
                _ => spans.push(Span { from, to: end }),
            }
        }
        spans
    }
}
