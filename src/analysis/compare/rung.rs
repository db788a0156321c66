//! A side's observations at one depth, reduced to a value for each visit.

use std::collections::BTreeMap;

use super::change::Values;
use super::judge::{MISSED_LIMIT, is_same_depth};
use crate::analysis::rates::median;
use crate::analysis::statistics::Summary;
use crate::record::{Metric, Observation, Series};

pub struct Rung {
    pub target: u64,
    real_depth: Option<f64>,
    observations: Vec<Observation>,
}

/// Ascending.
pub fn rungs(series: &Series) -> Vec<Rung> {
    let mut by_target: BTreeMap<u64, Vec<Observation>> = BTreeMap::new();
    for seen in &series.observations {
        if !matches!(seen.metric, Metric::DeepestDepth | Metric::ControlAnswers) {
            by_target.entry(seen.depth).or_default().push(seen.clone());
        }
    }
    by_target.into_iter().map(|(target, observations)| Rung::new(target, observations)).collect()
}

impl Rung {
    /// A visit that had to stop short of the others was measuring something else, and is left out.
    fn new(target: u64, observations: Vec<Observation>) -> Self {
        let mut rung = Self { target, real_depth: None, observations };
        let reached = rung.by_visit(Metric::Depth);
        rung.real_depth = reached.values().copied().reduce(f64::max);
        let deepest = rung.depth();
        rung.observations
            .retain(|seen| reached.get(&seen.visit).is_none_or(|&own| is_same_depth(own, deepest)));
        rung
    }

    /// A metric that describes whole visits.
    pub fn of_visits(series: &Series, metric: Metric) -> Option<Self> {
        let own = series.observations.iter().filter(|seen| seen.metric == metric);
        Some(Self::new(own.clone().next()?.depth, own.cloned().collect()))
    }

    /// The real one, or else the target.
    pub fn depth(&self) -> f64 {
        self.real_depth.unwrap_or(self.target as f64)
    }

    fn of_metric(&self, metric: Metric) -> impl Iterator<Item = &Observation> {
        self.observations.iter().filter(move |seen| seen.metric == metric)
    }

    pub fn has(&self, metric: Metric) -> bool {
        self.of_metric(metric).next().is_some()
    }

    /// Samples of one visit share its luck, so together they count as one value.
    pub fn by_visit(&self, metric: Metric) -> BTreeMap<usize, f64> {
        let mut samples: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
        for seen in self.of_metric(metric) {
            samples.entry(seen.visit).or_default().push(seen.value);
        }
        samples.into_iter().filter_map(|(visit, values)| Some((visit, median(values)?))).collect()
    }

    pub fn median(&self, metric: Metric) -> Option<f64> {
        median(self.by_visit(metric).into_values())
    }

    pub fn values(&self, metric: Metric) -> Option<Values> {
        Some(Values {
            summary: Summary::of(self.by_visit(metric).into_values())?,
            source: self.of_metric(metric).map(|seen| seen.source).max()?,
            real_depth: self.real_depth.map(|depth| depth as u64),
        })
    }

    pub fn has_lost_its_cache(&self) -> bool {
        let reused = self.median(Metric::ReusedTokens).unwrap_or(0.0);
        self.median(Metric::MissedTokens).is_some_and(|missed| missed > MISSED_LIMIT.max(reused))
    }
}
