//! What `ctxdive compare` adds to a plan.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Metric, Pattern, Reuse, Scoring, Series, Subject};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ComparePlan {
    /// The first is the baseline.
    pub sides: Vec<PlannedSide>,
    /// What decides the verdict. Empty for everything that can.
    pub gates: Vec<Gate>,
    /// The share by which a figure may change and still be the same.
    pub tolerance: f64,
    pub strict: bool,
    /// Rounds are added up to this many while a change is in doubt.
    pub max_rounds: usize,
    /// The number of rounds was left to ctxdive, which stops as soon as it is sure, and counts only
    /// what it could confirm.
    #[serde(default)]
    pub is_adaptive: bool,
    /// Where the sides are up together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turns: Option<TurnPlan>,
}

impl ComparePlan {
    /// The visits that each side needs before the speeds can be judged, where ctxdive chooses.
    pub fn rounds_for_speeds(&self) -> usize {
        let judges_speed =
            self.gates.is_empty() || self.gates.iter().any(|it| it.subject.is_timed());
        if self.is_adaptive && judges_speed { LEAST_ROUNDS } else { 1 }
    }
}

/// Pairs of samples at a depth. The sides are judged after every second one.
pub const LEAST_PAIRS: usize = 4;
pub const MOST_PAIRS: usize = 16;
/// A B B A: the fewest visits that give an interval and cancel a steady drift.
pub const LEAST_ROUNDS: usize = 2;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TurnPlan {
    /// How many speeds will be judged in all, which the first depth must know already.
    pub speeds: usize,
}

/// For each target and metric, the values by the number of their turn.
pub type TurnValues = BTreeMap<(u64, Metric), BTreeMap<usize, f64>>;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlannedSide {
    /// An index into the plan's variants.
    Live(usize),
    /// Kept whole, so that the result does not depend on the files that it came from.
    Saved(Box<Side>),
}

impl PlannedSide {
    pub fn saved(&self) -> Option<&Side> {
        match self {
            Self::Saved(side) => Some(side),
            Self::Live(_) => None,
        }
    }
}

/// All that a comparison needs to know of one side.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Side {
    pub series: Series,
    pub patterns: Vec<PatternCount>,
    /// The trials that ran, with or without a count.
    pub trials: Vec<TrialOutcome>,
    /// What is missing here is unknown.
    pub setup: BTreeMap<Aspect, String>,
    /// The launch line's words, after its environment.
    pub launch: Vec<String>,
    /// Other clients' prompts may have slowed it.
    #[serde(default)]
    pub had_company: bool,
    #[serde(default, skip_serializing_if = "Scoring::is_blank")]
    pub scoring: Scoring,
    #[serde(skip)]
    pub turns: TurnValues,
}

/// A row of `cache.json` that had something to reuse.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PatternCount {
    pub pattern: Pattern,
    pub case: Option<String>,
    pub depth: u64,
    /// As the server counted it. Far below `depth` where its window is too small.
    #[serde(default)]
    pub real_depth: Option<u64>,
    pub expected_cache_n: u64,
    pub missed_tokens: Option<u64>,
    pub missed_seconds: Option<f64>,
    /// From the time taken, where the server has no counter.
    pub inferred: bool,
    #[serde(default)]
    pub reuse: Option<Reuse>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TrialOutcome {
    pub trial: super::Trial,
    /// The cache gave a wrong answer, however little it missed.
    pub wrong_hit: bool,
    /// A request failed.
    pub failed: bool,
}

/// Something in which two sides can differ.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Aspect {
    Server,
    Build,
    Model,
    Window,
    Slots,
    Launch,
    Machine,
    Targets,
    Samples,
    OutputTokens,
    Temperature,
    Corpus,
    Cold,
    Api,
    ExtraBody,
    Concurrency,
    Telemetry,
    Workload,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gate {
    pub subject: Subject,
    /// Null for every depth.
    pub depth: Option<u64>,
}
