//! A measured value, ours or imported, as a comparison stores it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Metric;

/// From the most direct to the least.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Server,
    Client,
    Inferred,
    /// Another tool's own figure, without the raw numbers to compute it our way.
    Reported,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Observation {
    /// Values of one visit are not independent of each other.
    pub visit: usize,
    /// The target, which lines sides up. The depth reached is a metric.
    pub depth: u64,
    pub metric: Metric,
    pub value: f64,
    pub source: Source,
}

/// What is known of one server or setting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    pub name: String,
    pub observations: Vec<Observation>,
    /// What a reader should know about these values.
    pub notes: Vec<String>,
}
