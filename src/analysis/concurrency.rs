//! Rates of several streams, over the time in which all of them decode.

use schemars::JsonSchema;
use serde::Serialize;

use super::rates::Spread;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Concurrent {
    pub streams: usize,
    /// Null if the streams never all decoded at once.
    pub per_stream_tps: Option<Spread>,
    pub total_tps: Option<Spread>,
}
