//! The rows of `cache.json`.

use schemars::JsonSchema;
use serde::Serialize;

use super::Finding;
use super::reuse::Reuse;
use crate::record::{Pattern, Plan, Visit};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CacheRow {
    pub pattern: Pattern,
    /// Tells a pattern's rows apart, where it has several.
    pub case: Option<String>,
    pub depth: u64,
    pub expected_cache_n: Option<u64>,
    pub cache_n: Option<u64>,
    pub missed_tokens: Option<u64>,
    pub missed_seconds: Option<f64>,
    pub reuse: Option<Reuse>,
    pub findings: Vec<Finding>,
}

pub fn rows(_plan: &Plan, _visit: &Visit) -> Vec<CacheRow> {
    Vec::new()
}
