//! NVIDIA GPUs.

use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

pub struct Gpus(Nvml);

impl Gpus {
    pub fn open() -> Result<Self, String> {
        match Nvml::init() {
            Ok(nvml) if nvml.device_count().is_ok_and(|count| count > 0) => Ok(Self(nvml)),
            Ok(_) => Err("the NVIDIA driver sees no GPU".into()),
            Err(NvmlError::LibloadingError(_)) => Err("this machine has no NVIDIA driver".into()),
            Err(error) => Err(format!("NVML says: {error}")),
        }
    }

    /// As `nvidia-smi --format=csv,noheader` prints
    /// `index,memory.used,utilization.gpu,temperature.gpu,clocks.sm,power.draw`.
    pub fn snapshot(&self) -> Option<String> {
        let devices = (0..self.0.device_count().ok()?)
            .filter_map(|index| Some((index, self.0.device_by_index(index).ok()?)));
        Some(devices.map(|(index, device)| line(index, &device)).collect::<Vec<_>>().join("\n"))
            .filter(|lines| !lines.is_empty())
    }
}

fn line(index: u32, device: &Device) -> String {
    let fields = [
        device.memory_info().map(|memory| format!("{} MiB", memory.used.div_ceil(1 << 20))),
        device.utilization_rates().map(|rates| format!("{} %", rates.gpu)),
        device.temperature(TemperatureSensor::Gpu).map(|celsius| celsius.to_string()),
        device.clock_info(Clock::SM).map(|megahertz| format!("{megahertz} MHz")),
        device.power_usage().map(|milliwatts| format!("{:.2} W", f64::from(milliwatts) / 1000.0)),
    ];
    format!("{index}, {}", fields.map(|field| field.unwrap_or_else(|_| "[N/A]".into())).join(", "))
}
