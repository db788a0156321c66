//! The processes of this machine.

use std::collections::{HashMap, HashSet};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// Every process with its parent and name, and whatever else is asked for.
pub fn all(also: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, also.without_tasks());
    Some(system)
}

/// These processes and their descendants.
pub fn with_descendants(system: &System, roots: impl IntoIterator<Item = Pid>) -> HashSet<Pid> {
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    for (&pid, process) in system.processes() {
        children.entry(process.parent()).or_default().push(pid);
    }
    let (mut found, mut open) = (HashSet::new(), Vec::from_iter(roots));
    while let Some(pid) = open.pop() {
        if system.process(pid).is_some() && found.insert(pid) {
            open.extend(children.get(&Some(pid)).into_iter().flatten());
        }
    }
    found
}
