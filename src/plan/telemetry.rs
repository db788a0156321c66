//! Where GPU readings come from.

use anyhow::Result;
use clap::Args;
use serde::Deserialize;

use crate::record::TelemetryPlan;

#[derive(Args)]
#[command(next_help_heading = "Telemetry")]
pub struct TelemetryFlags {}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelemetryTable {}

pub fn resolve(_flags: &TelemetryFlags, _table: &TelemetryTable) -> Result<TelemetryPlan> {
    Ok(TelemetryPlan::default())
}

/// The URLs and command words of the plan, in which a secret may stand.
pub fn words_mut(_plan: &mut TelemetryPlan) -> Vec<&mut String> {
    Vec::new()
}
