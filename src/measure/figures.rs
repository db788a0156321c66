//! The measurements of one stage of one visit, of which every row, table and chart is a view.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::statistics::median;
use crate::record::{Metric, Scope, Source};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    pub value: f64,
    pub source: Source,
}

impl Source {
    pub fn of(self, value: f64) -> Figure {
        Figure { value, source: self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
    pub n: usize,
    /// The least direct among the samples.
    pub source: Source,
    /// For a figure at depth: the tokens that a sample computed, as a median.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
}

impl Spread {
    pub fn of(figures: impl IntoIterator<Item = Figure>) -> Option<Self> {
        let (values, sources): (Vec<_>, Vec<_>) =
            figures.into_iter().map(|figure| (figure.value, figure.source)).unzip();
        Some(Self {
            median: median(values.iter().copied())?,
            min: values.iter().copied().reduce(f64::min)?,
            max: values.iter().copied().reduce(f64::max)?,
            n: values.len(),
            source: sources.into_iter().max()?,
            tokens: None,
        })
    }

    /// The one value that stands for a stage's samples of this metric.
    pub fn typical(self, metric: Metric) -> Figure {
        let is_the_worst = metric.definition().scope == Scope::WorstRequest;
        self.source.of(if is_the_worst { self.max } else { self.median })
    }
}

/// A value for each request that gave one, or a single one for the stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Measurement {
    metric: Metric,
    /// The least direct among the values.
    source: Source,
    values: Vec<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Figures(Vec<Measurement>);

impl Figures {
    pub fn add(&mut self, metric: Metric, figures: impl IntoIterator<Item = Figure>) {
        let known = figures.into_iter().filter(|figure| figure.value.is_finite());
        let (values, sources): (_, Vec<_>) = known.map(|it| (it.value, it.source)).unzip();
        self.0.extend(sources.into_iter().max().map(|source| Measurement {
            metric,
            source,
            values,
        }));
    }

    /// Takes the metrics that it lacks.
    pub fn complete_from(&mut self, other: &Self) {
        let lacking = other.0.iter().filter(|it| self.0.iter().all(|own| own.metric != it.metric));
        self.0.extend(Vec::from_iter(lacking.cloned()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn all(&self) -> impl Iterator<Item = (Metric, Figure)> {
        self.0.iter().flat_map(|it| it.values.iter().map(|&value| (it.metric, it.source.of(value))))
    }

    pub fn spread(&self, metric: Metric) -> Option<Spread> {
        let found = self.0.iter().find(|it| it.metric == metric)?;
        Spread::of(found.values.iter().map(|&value| found.source.of(value)))
    }

    pub fn get(&self, metric: Metric) -> Option<Figure> {
        Some(self.spread(metric)?.typical(metric))
    }

    pub fn value(&self, metric: Metric) -> Option<f64> {
        Some(self.get(metric)?.value)
    }

    /// Or that of the metric that stands in for it in a cold run.
    pub fn warm_or_cold(&self, metric: Metric) -> Option<f64> {
        self.value(metric).or_else(|| self.value(metric.definition().when_cold?))
    }
}
