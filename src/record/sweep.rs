//! What `ctxdive sweep` adds to a plan.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The one setting that ctxdive applies itself, without a placeholder or a restart.
pub const CONCURRENCY: &str = "concurrency";

/// A number, word or truth value for each name.
pub type Values = Map<String, Value>;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SweepPlan {
    /// One for each of the plan's variants.
    pub settings: Vec<Setting>,
    pub shard: Option<Shard>,
    /// Null for the time of a turn.
    #[serde(default)]
    pub rank_by: Option<super::Metric>,
    /// Whether a setting that is clearly behind is spared its further repeats.
    #[serde(default)]
    pub leaves_out: bool,
}

/// Free of secrets.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Setting {
    /// Without the concurrency, which the variant has.
    pub values: Values,
    pub is_baseline: bool,
    /// What each of the variant's fallbacks changes.
    pub fallbacks: Vec<Values>,
}

/// Share `number` of `count`, from 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    pub number: usize,
    pub count: usize,
    /// Fewer than `count` where there were not enough launches to go round.
    #[serde(default)]
    pub in_use: Option<usize>,
}

/// As it stands in a launch line: a string without its quotes.
pub fn value_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// `steps=3 topk=4`
pub fn values_label(values: &Values) -> String {
    let pairs = values.iter().map(|(name, value)| format!("{name}={}", value_text(value)));
    pairs.collect::<Vec<_>>().join(" ")
}

pub fn setting_label(values: &Values, is_baseline: bool) -> String {
    match (values_label(values), is_baseline) {
        (label, true) => format!("baseline {label}").trim_end().to_owned(),
        (label, false) if label.is_empty() => "launch".into(),
        (label, false) => label,
    }
}
