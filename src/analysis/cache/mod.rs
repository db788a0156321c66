//! From a visit's cache patterns to the rows of `cache.json`.

mod findings;
mod fork;
mod judge;
mod result;
mod rounding;
mod row;

use std::collections::BTreeMap;

pub use fork::Fork;
use judge::Judge;
pub use result::CacheResult;
pub use rounding::Rounding;
pub use row::{CacheRow, CacheStatus};

use crate::record::{Plan, Probe, Sample, Trial, TrialEnd, Visit};

/// One trial's requests, each with its relation to the one before.
struct Tried<'a> {
    trial: Trial,
    probes: Vec<(&'a Sample, &'a Probe)>,
    /// None while it is unfinished.
    end: Option<&'a TrialEnd>,
}

pub fn rows(plan: &Plan, visit: &Visit) -> Vec<CacheRow> {
    let Some(cache) = &plan.cache else { return Vec::new() };
    let mut by_trial: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (sample, probe) in
        visit.probes.iter().filter_map(|sample| Some((sample, sample.probe.as_ref()?)))
    {
        by_trial.entry(probe.trial).or_default().push((sample, probe));
    }
    let judge = Judge::new(visit);
    let mut rows = Vec::new();
    for trial in cache.trials() {
        let tried = Tried {
            trial,
            probes: by_trial.remove(&trial).unwrap_or_default(),
            end: visit.trials.get(&trial),
        };
        let mut own = judge.rows_of(&tried);
        if let Some(last) = own.last_mut() {
            last.fork = Fork::of(cache, &tried).filter(|_| last.status == CacheStatus::Ok);
        }
        findings::add(cache, visit, &tried, &mut own);
        rows.extend(own);
    }
    rows
}
