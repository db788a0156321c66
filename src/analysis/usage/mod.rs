//! Memory, power and energy, from the telemetry's readings.

mod timeline;

use schemars::JsonSchema;
use serde::Serialize;

pub use timeline::{TimelinePoint, devices, timeline};

use super::Finding;
use crate::record::{Ladder, Visit};

/// Over one stage. GPU figures are summed over the GPUs; temperatures are the hottest one's.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Usage {
    pub peak_gpu_memory_mib: Option<f64>,
    pub peak_power_w: Option<f64>,
    pub mean_temperature_c: Option<f64>,
    pub peak_temperature_c: Option<f64>,
    /// Thermal or hardware throttling.
    pub throttled: Option<bool>,
    /// Of the whole stage.
    pub energy_j: Option<f64>,
    /// Of its timed requests, split at the first token.
    pub prefill: Option<Energy>,
    pub decode: Option<Energy>,
    pub peak_host_memory_mib: Option<f64>,
    pub peak_server_rss_mib: Option<f64>,
    pub server_cpu_seconds: Option<f64>,
    pub server_disk_read_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Energy {
    pub joules: f64,
    pub watts: f64,
    pub joules_per_token: Option<f64>,
}

pub fn of_stage(_visit: &Visit, _stage: usize) -> Option<Usage> {
    None
}

pub fn stage_findings(_visit: &Visit, _stage: usize) -> Vec<Finding> {
    Vec::new()
}

/// `earlier` are the visits to the same server before this one.
pub fn visit_findings(_ladder: &Ladder, _earlier: &[&Visit], _visit: &Visit) -> Vec<Finding> {
    Vec::new()
}
