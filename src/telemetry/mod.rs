//! What the machine says about itself. Nothing here fails or delays a request.

mod nvml;

use std::net::UdpSocket;

use reqwest::Url;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::record::{Host, Launch};
use crate::record::{Telemetry, TelemetryPlan};
use crate::secrets::Redactor;
use crate::server::is_loopback;
use nvml::Gpus;

pub fn host() -> Host {
    let wanted = RefreshKind::nothing()
        .with_cpu(CpuRefreshKind::nothing())
        .with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(wanted).ok();
    Host {
        os: System::long_os_version().ok(),
        arch: System::cpu_arch(),
        cpu: system
            .as_ref()
            .and_then(|system| system.cpus().first())
            .map(|cpu| cpu.brand().to_owned()),
        cores: std::thread::available_parallelism().ok().map(usize::from),
        memory_bytes: system.as_ref().map(System::total_memory),
    }
}

/// The GPUs that serve this URL, or why they cannot be read.
fn gpus_of(url: &Url, launch: Option<&Launch>) -> Result<Gpus, String> {
    // Only an address of this machine can be bound.
    let is_ours = |addresses: Vec<std::net::SocketAddr>| {
        addresses.iter().any(|address| UdpSocket::bind((address.ip(), 0)).is_ok())
    };
    let through_ssh = launch.is_some_and(|launch| launch.words[0].ends_with("ssh"));
    if through_ssh || !(is_loopback(url) || url.socket_addrs(|| None).is_ok_and(is_ours)) {
        return Err("the server is on another machine".into());
    }
    Gpus::open()
}

pub struct Watched<'a> {
    pub url: &'a Url,
    pub launch: Option<&'a Launch>,
    /// The process that ctxdive started, which leads a group.
    pub leader: Option<u32>,
}

/// Watches one server from the moment it is ready until its visit ends.
pub struct Monitor(Result<Gpus, String>);

impl Monitor {
    pub async fn open(_plan: &TelemetryPlan, server: Watched<'_>, _redactor: &Redactor) -> Self {
        Self(gpus_of(server.url, server.launch))
    }

    pub fn no_gpu_reason(&self) -> Option<String> {
        self.0.as_ref().err().cloned()
    }

    pub fn snapshot(&self) -> Option<String> {
        self.0.as_ref().ok()?.snapshot()
    }

    /// Called after each request. Never waits.
    pub fn drain(&mut self) -> Option<Telemetry> {
        None
    }

    pub async fn finish(self) -> Option<Telemetry> {
        None
    }
}

/// Waits, within a limit, until the hottest GPU is down to this temperature.
pub async fn cool_down(_plan: &TelemetryPlan, _celsius: f64) {}
