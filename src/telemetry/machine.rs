//! This machine, and the server's processes on it.

use std::collections::HashMap;
use std::time::Duration;

use chrono::Utc;
use sysinfo::{
    CpuRefreshKind, MemoryRefreshKind, Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate,
    RefreshKind, System,
};

use super::cpu_load::LoadMeter;
use super::rate_limit::RateLimit;
use super::reading::mib;
use crate::processes;
use crate::record::{Host, HostReading};

/// Finding new children means listing every process.
const LEAST_RESCAN_PAUSE: Duration = Duration::from_secs(1);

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

pub struct Machine {
    system: System,
    /// The server's living processes.
    tree: Vec<Pid>,
    scans: RateLimit,
    load: LoadMeter,
    /// CPU milliseconds and bytes read by every process ever seen, so that totals never fall.
    spent: HashMap<(Pid, u64), (u64, Option<u64>)>,
}

impl Machine {
    pub fn open(roots: Vec<Pid>) -> Option<Self> {
        let system = System::new().ok()?;
        Some(Self {
            system,
            tree: roots,
            scans: RateLimit::new(LEAST_RESCAN_PAUSE),
            spent: HashMap::new(),
            load: LoadMeter::open()?,
        })
    }

    pub fn read(&mut self) -> HostReading {
        self.find_children();
        let wanted = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_memory()
            .with_cpu()
            .with_disk_usage()
            .with_exe(sysinfo::UpdateKind::OnlyIfNotSet);
        let own = Pid::from_u32(std::process::id());
        let watched = [&self.tree[..], &[own]].concat();
        self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&watched), true, wanted);
        self.system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        let processes = self.system.processes();
        let is_alive = |process: &&sysinfo::Process| process.status() != ProcessStatus::Zombie;
        self.tree.retain(|pid| processes.get(pid).filter(is_alive).is_some());
        let mut rss_bytes = 0;
        for process in self.tree.iter().map(|pid| &processes[pid]) {
            rss_bytes += process.memory();
            // Another user's reads are hidden and come back as 0. So is the path of its program.
            let read = process.exe().map(|_| process.disk_usage().total_read_bytes);
            let spent = self.spent.entry((process.pid(), process.start_time())).or_default();
            *spent = (spent.0.max(process.accumulated_cpu_time()), spent.1.max(read));
        }
        let spent = || Some(self.spent.values()).filter(|_| !self.spent.is_empty());
        let known = |bytes: u64| (bytes > 0).then(|| mib(bytes));
        let server_cpu_s = spent().map(|all| all.map(|(cpu, _)| cpu).sum::<u64>() as f64 / 1e3);
        let own_s = processes.get(&own).map(|own| own.accumulated_cpu_time() as f64 / 1e3);
        HostReading {
            at: Utc::now(),
            memory_mib: known(self.system.used_memory()),
            server_rss_mib: known(rss_bytes),
            server_cpu_s,
            cpu_load: server_cpu_s
                .zip(own_s)
                .and_then(|(server_s, own_s)| self.load.read(&self.tree, server_s, own_s)),
            server_read_bytes: spent().and_then(|all| all.map(|(_, read)| *read).sum()),
        }
    }

    fn find_children(&mut self) {
        if self.tree.is_empty() {
            return;
        }
        if let Some(all) =
            self.scans.take(|| processes::all(ProcessRefreshKind::nothing())).flatten()
        {
            self.tree =
                processes::with_descendants(&all, self.tree.iter().copied()).into_iter().collect();
        }
    }
}
