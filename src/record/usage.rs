//! What telemetry stores.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TelemetryPlan {}

/// The readings since the last such event.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Telemetry {}
