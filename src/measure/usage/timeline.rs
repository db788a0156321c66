//! A visit's readings as a report draws them.

use chrono::{DateTime, Utc};

use crate::record::{Devices, Visit};

/// GPUs and the host are read apart, so a point holds the figures of one or the other.
#[derive(Clone, Debug, Default)]
pub struct TimelinePoint {
    pub time: DateTime<Utc>,
    /// Summed over the GPUs, as is the power.
    pub gpu_memory_mib: Option<f64>,
    pub power_w: Option<f64>,
    /// The highest among the GPUs, as is the temperature.
    pub clock_mhz: Option<f64>,
    pub temperature_c: Option<f64>,
    pub server_rss_mib: Option<f64>,
}

/// In order of time.
pub fn timeline(visit: &Visit) -> Vec<TimelinePoint> {
    let gpus = visit.telemetry.iter().flat_map(|batch| &batch.gpu).map(|reading| TimelinePoint {
        time: reading.at,
        gpu_memory_mib: reading.memory_mib(),
        power_w: reading.watts(),
        clock_mhz: reading.clock_mhz(),
        temperature_c: reading.temperature_c(),
        server_rss_mib: None,
    });
    let server = visit.telemetry.iter().flat_map(|batch| &batch.host).filter_map(|reading| {
        let server_rss_mib = Some(reading.server_rss_mib?);
        Some(TimelinePoint { time: reading.at, server_rss_mib, ..TimelinePoint::default() })
    });
    let mut points: Vec<_> = gpus.chain(server).collect();
    points.sort_by_key(|point| point.time);
    points
}

/// The GPUs that were read, and their driver.
pub fn devices(visit: &Visit) -> Option<&Devices> {
    visit.telemetry.iter().find_map(|batch| batch.devices.as_ref())
}
