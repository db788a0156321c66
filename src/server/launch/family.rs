//! Every process that a launch started, even one that has left its group or lost its parent.

use std::collections::HashSet;
use std::ffi::OsString;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, UpdateKind};

use crate::processes;

/// Set for the launched command, and so inherited by all that it starts.
pub const MARK_VARIABLE: &str = "CTXDIVE_LAUNCH";

pub struct Family {
    group: Pid,
    mark: OsString,
    /// With their start times, since an id can be used again.
    known: HashSet<(sysinfo::Pid, u64)>,
}

impl Family {
    pub fn new(group: u32, mark: &str) -> Self {
        let (group, mark) = (Pid::from_raw(group as i32), format!("{MARK_VARIABLE}={mark}").into());
        Self { group, mark, known: HashSet::new() }
    }

    /// In a container without an init process dead workers are never reaped, so those do not count.
    pub fn living(&mut self) -> Vec<Pid> {
        let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
        let Some(system) = processes::all(wanted) else { return Vec::new() };
        let id = |process: &Process| Pid::from_raw(process.pid().as_u32() as i32);
        let life = |process: &Process| (process.pid(), process.start_time());
        let roots = system.processes().values().filter(|process| {
            getpgid(Some(id(process))) == Ok(self.group)
                || process.environ().contains(&self.mark)
                || self.known.contains(&life(process))
        });
        let members = processes::with_descendants(&system, roots.map(Process::pid));
        let members = members.into_iter().filter_map(|pid| system.process(pid));
        let alive: Vec<_> = members.filter(|it| it.status() != ProcessStatus::Zombie).collect();
        self.known = alive.iter().copied().map(life).collect();
        alive.into_iter().map(id).collect()
    }

    /// Asks them to end, and after `grace` makes them.
    pub fn end(&mut self, grace: Duration) {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let mut outside = self.living();
            if outside.is_empty() {
                return;
            }
            // A second SIGTERM tells many servers not to end in good order.
            outside.retain(|&id| getpgid(Some(id)) != Ok(self.group));
            // A frozen server must wake up to act on the signal.
            for signal in [signal, Signal::SIGCONT] {
                let _ = killpg(self.group, signal);
                for &id in &outside {
                    let _ = kill(id, signal);
                }
            }
            wait_until(grace, || self.living().is_empty());
        }
    }
}

pub fn wait_until(patience: Duration, mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() && began.elapsed() < patience {
        sleep(Duration::from_millis(10).max(began.elapsed() / 10));
    }
}
