//! A reading of the GPUs, and what all its sources share.

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::record::{Device, GpuState};

/// Another machine is not asked more often than this, unless one command keeps printing.
pub const LEAST_REMOTE_PERIOD: Duration = Duration::from_millis(500);

/// For one answer from another machine, beyond the interval.
pub const REMOTE_PATIENCE: Duration = Duration::from_secs(15);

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

/// All, but for a processor's own GPU beside a card: that one only draws the desktop.
pub fn by_default(gpus: &[Gpu]) -> Vec<u32> {
    let has_a_card = gpus.iter().any(|gpu| !gpu.device.is_integrated);
    gpus.iter()
        .filter(|gpu| !(has_a_card && gpu.device.is_integrated))
        .map(|gpu| gpu.device.index)
        .collect()
}

pub fn choose(present: &[u32], wanted: &[u32]) -> Result<Vec<u32>, String> {
    match wanted.iter().find(|index| !present.contains(index)) {
        Some(missing) => {
            let present = present.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
            Err(format!("--gpus names GPU {missing}, but there is only {present}"))
        }
        None => Ok(if wanted.is_empty() { present } else { wanted }.to_vec()),
    }
}

/// A figure from text. Whatever is not a plain amount, such as `[N/A]`, is unknown.
pub fn amount(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.parse().ok().filter(|&value| is_plausible(value))
}

/// DCGM marks a missing value with a number near the top of its type.
pub fn is_plausible(value: f64) -> bool {
    (0.0..1e14).contains(&value)
}

/// Rounded up, as nvidia-smi does.
pub fn mib(bytes: u64) -> f64 {
    bytes.div_ceil(1 << 20) as f64
}
