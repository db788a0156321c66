//! The tables of `stages.toml`, as they are written.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::value::{Scalar, count, duration, number, pause, targets};
use crate::record::{Api, Dialect, Pattern, StressTrial, Target};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LadderTable {
    #[serde(deserialize_with = "targets")]
    pub targets: Option<Vec<Target>>,
    #[serde(deserialize_with = "count")]
    pub samples: Option<u64>,
    #[serde(deserialize_with = "count")]
    pub rounds: Option<u64>,
    #[serde(deserialize_with = "count")]
    pub output_tokens: Option<u64>,
    #[serde(deserialize_with = "number")]
    pub temperature: Option<f64>,
    pub corpus: Option<String>,
    pub recall: Option<bool>,
    pub cold: Option<bool>,
    #[serde(deserialize_with = "duration")]
    pub stall_timeout: Option<Duration>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerTable {
    pub url: Option<String>,
    pub launch: Option<String>,
    pub env: BTreeMap<String, Scalar>,
    pub stop: Option<String>,
    #[serde(deserialize_with = "duration")]
    pub ready_timeout: Option<Duration>,
    pub model: Option<String>,
    pub dialect: Option<Dialect>,
    pub api: Option<Api>,
    pub api_key_env: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheTable {
    #[serde(deserialize_with = "targets")]
    pub(super) targets: Option<Vec<Target>>,
    pub(super) patterns: Option<Vec<Pattern>>,
    #[serde(deserialize_with = "count")]
    pub(super) conversations: Option<u64>,
    #[serde(deserialize_with = "count")]
    pub(super) regenerate_tokens: Option<u64>,
    pub(super) suffix_lengths: Option<Vec<Scalar>>,
    #[serde(deserialize_with = "count")]
    pub(super) tail_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelemetryTable {
    pub(super) source: Option<String>,
    pub(super) gpus: Option<Vec<u32>>,
    #[serde(deserialize_with = "duration")]
    pub(super) interval: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StressTable {
    #[serde(deserialize_with = "targets")]
    pub(super) targets: Option<Vec<Target>>,
    pub(super) trials: Option<Vec<StressTrial>>,
    #[serde(deserialize_with = "count")]
    pub(super) max_sessions: Option<u64>,
    #[serde(deserialize_with = "duration")]
    pub(super) max_time: Option<Duration>,
    #[serde(deserialize_with = "pause")]
    pub(super) think: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub(super) max_first_token: Option<Duration>,
    #[serde(deserialize_with = "number")]
    pub(super) min_decode: Option<f64>,
}
