//! What the cache patterns add to a plan and to a sample.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CachePlan {
    pub patterns: Vec<Pattern>,
    pub depths: Vec<u64>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    Repeat,
    Grow,
    Turn,
    Regenerate,
    Reasoning,
    Tools,
    Edit,
    Switch,
    Fork,
    Restore,
    /// Captured requests, played again.
    #[value(skip)]
    Replay,
}

impl Pattern {
    pub const DEFAULT: [Self; 8] = [
        Self::Repeat,
        Self::Grow,
        Self::Turn,
        Self::Regenerate,
        Self::Reasoning,
        Self::Tools,
        Self::Edit,
        Self::Switch,
    ];
}
