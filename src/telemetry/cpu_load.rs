//! How much of the cores that the server may use goes to other programs.

use std::time::{Duration, Instant};

use sysinfo::{Pid, System};

use crate::record::CpuLoad;

/// The system counts in steps of 10 ms a core, which would swamp a shorter stretch.
const LEAST_STRETCH: Duration = Duration::from_millis(250);

pub struct LoadMeter {
    /// Its own: reading a process makes a `System` take its cores for freshly read.
    system: System,
    /// When the stretch began, and the CPU seconds of the server and of ctxdive by then.
    start: Option<(Instant, f64, f64)>,
    latest: Option<CpuLoad>,
}

impl LoadMeter {
    pub fn open() -> Option<Self> {
        Some(Self { system: System::new().ok()?, start: None, latest: None })
    }

    /// Over the last whole stretch. The seconds are running totals.
    pub fn read(&mut self, server: &[Pid], server_s: f64, own_s: f64) -> Option<CpuLoad> {
        if self.start.is_some_and(|(since, ..)| since.elapsed() < LEAST_STRETCH) {
            return self.latest;
        }
        self.system.refresh_cpu_usage();
        let (since, server_before, own_before) =
            self.start.replace((Instant::now(), server_s, own_s))?;
        let may_use = allowed_cores(server);
        let cores = self.system.cpus().iter().enumerate().filter(|(core, _)| may_use(*core));
        let shares: Vec<_> = cores.map(|(_, core)| f64::from(core.usage()) / 100.0).collect();
        let in_cores = |seconds: f64| seconds / since.elapsed().as_secs_f64();
        let (server, own) = (in_cores(server_s - server_before), in_cores(own_s - own_before));
        let others = (shares.iter().sum::<f64>() - server - own).max(0.0);
        let rounded = |cores: f64| (cores * 100.0).round() / 100.0;
        self.latest =
            Some(CpuLoad { cores: shares.len(), server: rounded(server), others: rounded(others) });
        self.latest
    }
}

#[cfg(target_os = "linux")]
fn allowed_cores(server: &[Pid]) -> impl Fn(usize) -> bool + use<> {
    let set =
        |id: &Pid| nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(id.as_u32() as i32));
    let sets: Vec<_> = server.iter().flat_map(set).collect();
    move |core| sets.is_empty() || sets.iter().any(|set| set.is_set(core) == Ok(true))
}

#[cfg(not(target_os = "linux"))]
fn allowed_cores(_: &[Pid]) -> impl Fn(usize) -> bool + use<> {
    |_| true
}
