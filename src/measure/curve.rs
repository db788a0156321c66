//! A server's measurements by depth, over all its visits. Charts, merged tables and comparisons read
//! this, whether it comes from a record or from another tool's file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::figures::{Figure, Figures, Spread};
use super::statistics::median;
use crate::record::{MAX_DEPTH, Metric, Observation, Scope, Series};

/// An estimate lands within 1% of its target, so two of them are within 2%. Near depth 0, chat
/// templates differ by more than that.
pub fn is_same_depth(a: f64, b: f64) -> bool {
    (a - b).abs() <= (a.max(b) * 0.02).max(256.0)
}

/// Each stage is its visit, its target, which is None for `max`, and its figures.
pub fn observations<'a>(
    stages: impl Iterator<Item = (usize, Option<u64>, &'a Figures)> + Clone,
) -> Vec<Observation> {
    // `max` names no depth, so its rows are filed under the deepest that they reached.
    let tops = stages.clone().filter(|(_, target, _)| target.is_none());
    let top = tops.filter_map(|(.., figures)| Some(figures.value(Metric::Depth)? as u64)).max();
    let of_stage = move |(visit, target, figures): (usize, Option<u64>, &'a Figures)| {
        figures.all().filter_map(move |(metric, Figure { value, source })| {
            let depth = match metric {
                Metric::DeepestDepth => target.unwrap_or(MAX_DEPTH),
                Metric::ControlAnswers => 0,
                _ => target.or(top)?,
            };
            Some(Observation { visit, depth, metric, value, source })
        })
    };
    stages.flat_map(of_stage).collect()
}

#[derive(Clone)]
pub struct Curve {
    pub name: String,
    /// By target.
    pub stages: BTreeMap<u64, AtDepth>,
    /// What describes whole visits, and would make a stage of a depth that was never reached.
    whole_visits: BTreeMap<Metric, AtDepth>,
    /// Depth and tok/s along the climbs, where the server reported its progress.
    pub progress: Vec<(u64, f64)>,
}

#[derive(Clone, Default)]
pub struct AtDepth {
    pub target: u64,
    /// As the server counted it.
    pub real_depth: Option<f64>,
    by_metric_and_visit: BTreeMap<Metric, BTreeMap<usize, Vec<Figure>>>,
}

/// A row of `ctxdive report --format json`, for anything but a lone result or a sweep.
#[derive(Serialize, JsonSchema)]
pub struct CurveRow<'a> {
    pub name: &'a str,
    /// The target. The depth reached is a metric.
    pub depth: u64,
    pub metric: Metric,
    #[serde(flatten)]
    pub spread: Spread,
}

impl Curve {
    pub fn of(series: &Series) -> Self {
        let (mut stages, mut whole_visits) = (BTreeMap::new(), BTreeMap::new());
        for seen in &series.observations {
            let new = || AtDepth { target: seen.depth, ..AtDepth::default() };
            let place = match seen.metric.definition().scope {
                Scope::Visit => whole_visits.entry(seen.metric).or_insert_with(new),
                _ => stages.entry(seen.depth).or_insert_with(new),
            };
            let visits = place.by_metric_and_visit.entry(seen.metric).or_default();
            visits.entry(seen.visit).or_default().push(seen.source.of(seen.value));
        }
        stages.values_mut().for_each(AtDepth::drop_shallow_visits);
        Self { name: series.name.clone(), stages, whole_visits, progress: Vec::new() }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    pub fn whole(&self, metric: Metric) -> Option<&AtDepth> {
        self.whole_visits.get(&metric)
    }

    pub fn get(&self, depth: u64, metric: Metric) -> Option<Figure> {
        self.stages.get(&depth)?.get(metric)
    }

    /// By target, for the stages that have it.
    pub fn values(&self, metric: Metric) -> impl DoubleEndedIterator<Item = (u64, Spread)> {
        self.stages.iter().filter_map(move |(&depth, stage)| Some((depth, stage.spread(metric)?)))
    }

    pub fn rows(&self) -> impl Iterator<Item = CurveRow<'_>> {
        self.stages.iter().flat_map(move |(&depth, stage)| {
            stage.by_metric_and_visit.keys().filter_map(move |&metric| {
                Some(CurveRow { name: &self.name, depth, metric, spread: stage.spread(metric)? })
            })
        })
    }
}

impl AtDepth {
    /// A visit that had to stop short of the others was measuring something else.
    fn drop_shallow_visits(&mut self) {
        let reached = self.by_visit(Metric::Depth);
        self.real_depth = reached.values().copied().reduce(f64::max);
        let deepest = self.depth();
        for visits in self.by_metric_and_visit.values_mut() {
            visits.retain(|visit, _| {
                reached.get(visit).is_none_or(|&own| is_same_depth(own, deepest))
            });
        }
    }

    /// The real one, or else the target.
    pub fn depth(&self) -> f64 {
        self.real_depth.unwrap_or(self.target as f64)
    }

    /// Samples of one visit share its luck, so together they count as one value.
    pub fn by_visit(&self, metric: Metric) -> BTreeMap<usize, f64> {
        let visits = self.by_metric_and_visit.get(&metric).into_iter().flatten();
        let typical =
            |samples: &[Figure]| Some(Spread::of(samples.iter().copied())?.typical(metric));
        visits.filter_map(|(&visit, samples)| Some((visit, typical(samples)?.value))).collect()
    }

    /// The median of the visits' values, within the range of all their samples.
    pub fn spread(&self, metric: Metric) -> Option<Spread> {
        let samples = self.by_metric_and_visit.get(&metric)?.values().flatten().copied();
        Some(Spread {
            median: median(self.by_visit(metric).into_values())?,
            ..Spread::of(samples)?
        })
    }

    pub fn get(&self, metric: Metric) -> Option<Figure> {
        self.spread(metric).map(|spread| spread.source.of(spread.median))
    }

    pub fn median(&self, metric: Metric) -> Option<f64> {
        Some(self.get(metric)?.value)
    }
}
