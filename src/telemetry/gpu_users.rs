//! Whether a server's processes use a GPU of this machine, by the devices that they have open.

use std::{fs, io};

use sysinfo::{Pid, ProcessRefreshKind};

use super::programs::starts_containers;
use crate::processes;

/// The names of device files: NVIDIA's, Jetson's, ROCm's, Vulkan's and WSL's. Their
/// folder may not be `/dev`, as in a driver's container.
const DEVICES: [&str; 7] = ["nvidia", "nvidiactl", "nvidia-uvm", "nvmap", "kfd", "renderD", "dxg"];

/// True only if each of these processes and their descendants can be looked into, which takes
/// Linux, and none has a GPU open.
pub fn use_no_gpu(roots: &[u32]) -> bool {
    let Some(system) = processes::all(ProcessRefreshKind::nothing()) else { return false };
    let mut members =
        processes::with_descendants(&system, roots.iter().copied().map(Pid::from_u32));
    members.remove(&Pid::from_u32(std::process::id()));
    let is_without = |pid: &Pid| {
        let name = system.process(*pid).map(|process| process.name().to_string_lossy());
        !starts_containers(&name.unwrap_or_default()) && has_a_gpu_open(*pid).is_ok_and(|has| !has)
    };
    !members.is_empty() && members.iter().all(is_without)
}

fn has_a_gpu_open(pid: Pid) -> io::Result<bool> {
    for entry in fs::read_dir(format!("/proc/{pid}/fd"))? {
        let target = match fs::read_link(entry?.path()) {
            // It was closed a moment ago.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            target => target?,
        };
        let name = target.file_name().unwrap_or_default().to_string_lossy();
        if DEVICES.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit())) {
            return Ok(true);
        }
    }
    Ok(false)
}
