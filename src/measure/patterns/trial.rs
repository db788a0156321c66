//! One pattern at one depth, as it was played.

use std::collections::BTreeMap;

use crate::record::{CachePlan, Probe, Sample, Trial, TrialEnd, Visit};

pub struct Tried<'a> {
    pub trial: Trial,
    /// Its requests, each with its relation to the one before.
    pub probes: Vec<(&'a Sample, &'a Probe)>,
    /// None while it is unfinished.
    pub end: Option<&'a TrialEnd>,
}

impl<'a> Tried<'a> {
    /// Every planned one, in order.
    pub fn all(plan: &CachePlan, visit: &'a Visit) -> Vec<Self> {
        let mut by_trial: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (sample, probe) in visit.probes.iter().filter_map(|it| Some((it, it.probe.as_ref()?))) {
            by_trial.entry(probe.trial).or_default().push((sample, probe));
        }
        let tried = |trial| Self {
            trial,
            probes: by_trial.remove(&trial).unwrap_or_default(),
            end: visit.trials.get(&trial),
        };
        plan.trials().map(tried).collect()
    }
}
