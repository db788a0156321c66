//! NVIDIA GPUs, through the driver's library.

use std::sync::OnceLock;
use std::time::Duration;

use chrono::Utc;
use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id::NVML_FI_DEV_POWER_INSTANT;

use crate::record::{Device, GpuState};
use crate::telemetry::rate_limit::RateLimit;
use crate::telemetry::reading::mib;
use crate::telemetry::reading::{Gpu, Poll};

/// The other calls take microseconds, but an energy counter takes 3 to 4 ms. Reading it ten times a
/// second costs a fast model 3.5% of its decode rate.
const LEAST_COUNTER_PAUSE: Duration = Duration::from_secs(2);

/// Started once and never shut down: either can take seconds.
static LIBRARY: OnceLock<Result<Nvml, String>> = OnceLock::new();

pub struct Gpus {
    driver: Option<String>,
    devices: Vec<(Device, nvml_wrapper::Device<'static>)>,
    counters: RateLimit,
}

impl Gpus {
    /// Opens only those that are wanted, since each energy counter takes milliseconds to read.
    pub fn open(wanted: &[u32]) -> Result<Self, String> {
        let explain = |error| match error {
            NvmlError::LibloadingError(_) => "this machine has no NVIDIA or AMD driver".into(),
            error => format!("NVML says: {error}"),
        };
        let nvml = LIBRARY.get_or_init(|| Nvml::init().map_err(explain)).as_ref()?;
        // A container or a job may be denied some of them.
        let mut devices: Vec<_> = (0..nvml.device_count().map_err(explain)?)
            .filter_map(|index| Some((index, nvml.device_by_index(index).ok()?)))
            .map(|(index, gpu)| {
                (
                    Device {
                        index,
                        name: gpu.name().ok(),
                        uuid: gpu.uuid().ok(),
                        is_integrated: false,
                    },
                    gpu,
                )
            })
            .collect();
        let present: Vec<_> = devices.iter().map(|(device, _)| device.index).collect();
        if present.is_empty() {
            return Err("the NVIDIA driver sees no GPU".into());
        }
        let chosen = crate::telemetry::reading::choose(&present, wanted)?;
        devices.retain(|(device, _)| chosen.contains(&device.index));
        let counters = RateLimit::new(LEAST_COUNTER_PAUSE);
        Ok(Self { driver: nvml.sys_driver_version().ok(), devices, counters })
    }

    /// With `is_last`, the counters are read however recently they were.
    pub fn read(&mut self, is_last: bool) -> Poll {
        let began = Utc::now();
        let mut gpus: Vec<_> =
            self.devices.iter().map(|(device, handle)| read(device, handle)).collect();
        if is_last {
            self.counters.make_due();
        }
        self.counters.take(|| {
            for (gpu, (_, handle)) in gpus.iter_mut().zip(&self.devices) {
                let millijoules = handle.total_energy_consumption().ok();
                gpu.counter_j = millijoules.map(|millijoules| millijoules as f64 / 1e3);
            }
        });
        Poll { at: began + (Utc::now() - began) / 2, driver: self.driver.clone(), gpus }
    }
}

fn read(device: &Device, gpu: &nvml_wrapper::Device) -> Gpu {
    let state = GpuState {
        index: device.index,
        memory_mib: gpu.memory_info().ok().map(|memory| mib(memory.used)),
        spilled_mib: None,
        utilization_percent: gpu.utilization_rates().ok().map(|rates| rates.gpu.into()),
        temperature_c: gpu.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
        clock_mhz: gpu.clock_info(Clock::SM).ok().map(f64::from),
        power_w: gpu.power_usage().ok().and_then(watts),
        instant_power_w: instant_milliwatts(gpu).and_then(watts),
        throttle_reasons: gpu.current_throttle_reasons().ok().map(|reasons| reasons.bits()),
    };
    Gpu { device: device.clone(), state, counter_j: None }
}

fn instant_milliwatts(gpu: &nvml_wrapper::Device) -> Option<u32> {
    let field = gpu.field_values_for(&[FieldId(NVML_FI_DEV_POWER_INSTANT)]).ok()?.pop()?.ok()?;
    match field.value.ok()? {
        SampleValue::U32(milliwatts) => Some(milliwatts),
        _ => None,
    }
}

/// No GPU that answers draws nothing.
fn watts(milliwatts: u32) -> Option<f64> {
    (milliwatts > 0).then(|| f64::from(milliwatts) / 1e3)
}
