//! A ladder: our own `stages.json`, or another script's file with the same first keys.

mod foreign;
mod ours;

use foreign::Foreign;
use ours::Ours;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::import::number::{Amount, Count};
use crate::import::rows::Row;
use crate::import::{Imported, Place, Shape, series};
use crate::record::{Metric, Series, Source, value_text};
use crate::text::excerpt;

#[derive(Deserialize)]
struct Stage {
    target_tokens: Option<Count>,
    effective_depth: Option<Count>,
    cache_n: Option<Count>,
    prompt_n: Option<Count>,
    prompt_ms: Option<Amount>,
    prompt_per_second: Option<Amount>,
    predicted_n: Option<Count>,
    predicted_ms: Option<Amount>,
    predicted_per_second: Option<Amount>,
    draft_n: Option<Count>,
    draft_n_accepted: Option<Count>,
    gpu_after: Option<Value>,
    aborted: Option<Value>,
    /// Only ctxdive writes this.
    sources: Option<Value>,
}

pub fn read(name: &str, rows: &[Row]) -> Result<Imported> {
    let mut series = series(name.to_owned());
    let (mut foreign, mut gpu) = (Foreign::default(), None);
    for row in rows {
        let mut stage: Stage = row.parse()?;
        gpu = stage.gpu_after.take().or(gpu);
        if let Some(why) = stage.aborted.as_ref().filter(|why| **why != false) {
            series.notes.push(format!("The run was aborted: {}", excerpt(&value_text(why), 300)));
        } else if stage.sources.as_ref().is_some_and(|sources| sources.get("reuse").is_some()) {
            row.parse::<Ours>()?.add_to(&mut series, &stage);
        } else {
            anyhow::ensure!(
                stage.target().is_some(),
                "line {}: the stage has no `target_tokens`",
                row.number()
            );
            foreign.add_to(&mut series, &stage);
        }
    }
    series.notes.splice(0..0, foreign.notes());
    let facts = Vec::from_iter(gpu.map(|gpu| ("GPU after", describe_gpu(&gpu))));
    Ok(Imported { series: vec![series], shape: Shape::Depths, facts })
}

impl Stage {
    fn depth(&self) -> Option<u64> {
        self.effective_depth.map(Count::get).or_else(|| Some(self.cache_n?.0 + self.prompt_n?.0))
    }

    fn target(&self) -> Option<u64> {
        self.target_tokens.map(Count::get).or(self.depth())
    }

    fn acceptance(&self) -> Option<f64> {
        Some(self.draft_n_accepted?.0 as f64 / self.draft_n.filter(|n| n.0 > 0)?.0 as f64)
    }

    fn add_counts(&self, series: &mut Series, place: Place, [depth, reuse]: [Source; 2]) {
        place.add(series, Metric::Depth, depth, self.depth().map(|depth| depth as f64));
        place.add(series, Metric::ReusedTokens, reuse, self.cache_n.map(|n| n.0 as f64));
        place.add(series, Metric::DraftAcceptRate, Source::Server, self.acceptance());
    }
}

/// nvidia-smi's lines, or an object of readings, or a list of either.
fn describe_gpu(gpu: &Value) -> String {
    let parts: Vec<_> = match gpu {
        Value::Object(readings) => {
            readings.iter().map(|(name, value)| format!("{name} {}", value_text(value))).collect()
        }
        Value::Array(gpus) => gpus.iter().map(describe_gpu).collect(),
        other => value_text(other).lines().map(str::to_owned).collect(),
    };
    parts.join(if gpu.is_object() { ", " } else { "; " })
}
