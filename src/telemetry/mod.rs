//! What the machine says about itself. Nothing here fails or delays a request.

mod nvml;

use std::net::UdpSocket;

use reqwest::Url;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::record::{Host, Launch};
use crate::server::is_loopback;
pub use nvml::Gpus;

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
pub fn gpus_of(url: &Url, launch: Option<&Launch>) -> Result<Gpus, String> {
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
