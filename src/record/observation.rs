//! A measured value, ours or imported, in the one shape that statistics and comparisons see.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    DecodeTps,
    /// A few hundred tokens on top of a cached prefix.
    PrefillTps,
    /// A whole prompt from nothing, which is a different job.
    ColdPrefillTps,
    /// From one stage's depth to the next.
    ClimbTps,
    TtftS,
    ColdTtftS,
    /// The depth that the stage reached.
    Depth,
    ReusedTokens,
    MissedTokens,
    DraftAcceptRate,
    /// The share of checked answers that were right.
    CorrectAnswers,
    PeakGpuMemoryMib,
    EnergyJ,
    CpuSeconds,
    PeakRssMib,
    DiskReadBytes,
    /// The tokens computed by the requests behind `PrefillTps` and `TtftS`.
    PrefillTokens,
    /// What recomputing `MissedTokens` took.
    MissedSeconds,
    /// The least that a sample after the climb missed. It shows a loss even on a ladder's first stage.
    SampleMissedTokens,
    SampleMissedSeconds,
    /// The deepest prompt that worked in a whole visit, filed under the depth that it set out for.
    DeepestDepth,
    /// The share of right answers in the short control, filed under depth 0.
    ControlAnswers,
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
