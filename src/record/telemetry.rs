//! What telemetry stores.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TelemetryPlan {
    pub source: TelemetrySource,
    /// Indexes as the source counts them. Empty for all.
    pub gpus: Vec<u32>,
    pub interval_s: f64,
}

impl Default for TelemetryPlan {
    fn default() -> Self {
        Self { source: TelemetrySource::Auto, gpus: Vec::new(), interval_s: 0.1 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TelemetrySource {
    /// This machine, if the server is found to run on it.
    Auto,
    /// This machine, on the user's word. So are the next two, which also name the vendor.
    Local,
    Nvml,
    Amd,
    /// An exporter's URL.
    Dcgm(String),
    /// A command that prints nvidia-smi's CSV.
    Command(Vec<String>),
    Off,
}

/// Stands for the host of the server that is being measured.
pub const HOST: &str = "{host}";

impl TelemetrySource {
    /// Its URL, or the words of its command. A secret or `{host}` may stand in them.
    pub fn words(&self) -> &[String] {
        match self {
            Self::Dcgm(url) => std::slice::from_ref(url),
            Self::Command(words) => words,
            _ => &[],
        }
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.words().iter().any(|word| word.contains(text))
    }

    pub fn with_words(&self, change: impl Fn(&String) -> String) -> Self {
        match self {
            Self::Dcgm(url) => Self::Dcgm(change(url)),
            Self::Command(words) => Self::Command(words.iter().map(change).collect()),
            other => other.clone(),
        }
    }
}

/// The readings since the last such event, thinned. Each one is a reading as it was taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Telemetry {
    /// Once in each attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub devices: Option<Devices>,
    /// Only if the GPUs were busy at first: their state once loading had had time to die down.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub at_rest: Vec<GpuState>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gpu: Vec<GpuReading>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub energy: Vec<EnergyReading>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub host: Vec<HostReading>,
    /// Why GPU readings are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Devices {
    /// NVML, amdgpu, DCGM or nvidia-smi.
    pub source: String,
    pub driver: Option<String>,
    pub gpus: Vec<Device>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Device {
    pub index: u32,
    pub name: Option<String>,
    pub uuid: Option<String>,
    /// Part of the processor, whose power it reports as well.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_integrated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GpuReading {
    pub at: DateTime<Utc>,
    pub gpus: Vec<GpuState>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GpuState {
    pub index: u32,
    pub memory_mib: Option<f64>,
    /// AMD's GTT: host memory that the GPU uses as its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spilled_mib: Option<f64>,
    pub utilization_percent: Option<f64>,
    pub temperature_c: Option<f64>,
    pub clock_mhz: Option<f64>,
    /// nvidia-smi's `power.draw`, which recent GPUs average over a second.
    pub power_w: Option<f64>,
    pub instant_power_w: Option<f64>,
    /// NVML's bit mask.
    pub throttle_reasons: Option<u64>,
}

impl GpuState {
    /// Above what a desktop's drawing takes.
    const BUSY_PERCENT: f64 = 30.0;
    const IDLE: u64 = 0x1;
    /// The power cap is left out: it is how a healthy GPU runs under load.
    const SLOWDOWNS: [(u64, &str); 4] = [
        (0x8, "hardware slowdown"),
        (0x20, "software thermal slowdown"),
        (0x40, "hardware thermal slowdown"),
        (0x80, "power brake"),
    ];

    pub fn watts(&self) -> Option<f64> {
        self.instant_power_w.or(self.power_w)
    }

    pub fn is_busy(&self) -> bool {
        self.utilization_percent.is_some_and(|percent| percent >= Self::BUSY_PERCENT)
    }

    /// The reasons that make a timing suspect. An idle GPU has no work to slow down.
    pub fn slowdowns(&self) -> impl Iterator<Item = &'static str> + use<> {
        let reasons = self.throttle_reasons.filter(|reasons| reasons & Self::IDLE == 0);
        let active = move |(bit, name)| (reasons? & bit != 0).then_some(name);
        Self::SLOWDOWNS.into_iter().filter_map(active)
    }
}

impl GpuReading {
    pub fn memory_mib(&self) -> Option<f64> {
        self.total(|gpu| gpu.memory_mib)
    }

    pub fn spilled_mib(&self) -> Option<f64> {
        self.total(|gpu| gpu.spilled_mib)
    }

    pub fn watts(&self) -> Option<f64> {
        self.total(GpuState::watts)
    }

    pub fn temperature_c(&self) -> Option<f64> {
        self.highest(|gpu| gpu.temperature_c)
    }

    pub fn clock_mhz(&self) -> Option<f64> {
        self.highest(|gpu| gpu.clock_mhz)
    }

    pub fn utilization_percent(&self) -> Option<f64> {
        self.highest(|gpu| gpu.utilization_percent)
    }

    /// A sum that leaves a GPU out would pass for the whole, so it is unknown.
    fn total(&self, field: fn(&GpuState) -> Option<f64>) -> Option<f64> {
        self.gpus.iter().map(field).sum()
    }

    fn highest(&self, field: fn(&GpuState) -> Option<f64>) -> Option<f64> {
        self.gpus.iter().filter_map(field).reduce(f64::max)
    }
}

/// A running total over all GPUs, so that thinning loses no energy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EnergyReading {
    pub at: DateTime<Utc>,
    pub joules: f64,
    /// The time that its last step covers, before thinning. Null where the total starts afresh.
    pub step_s: Option<f64>,
    pub source: EnergySource,
    /// Beside integrated power, now and then: the GPUs' own counters, which correct it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counter_j: Option<f64>,
}

/// The more direct comes first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum EnergySource {
    Counter,
    IntegratedPower,
}

/// Taken only when the server is on this machine. The server's figures cover its process tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HostReading {
    pub at: DateTime<Utc>,
    pub memory_mib: Option<f64>,
    pub server_rss_mib: Option<f64>,
    /// Running totals.
    pub server_cpu_s: Option<f64>,
    pub server_read_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_load: Option<CpuLoad>,
}

/// In cores, of those that the server may use, over the last quarter of a second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CpuLoad {
    pub cores: usize,
    pub server: f64,
    pub others: f64,
}
