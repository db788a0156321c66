//! A ladder: our own `stages.json`, or another script's file with the same first keys.

mod foreign;
mod ours;
mod stage;

use foreign::Foreign;
use ours::Ours;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use self::stage::ReadStage;
use crate::import::imported::{Imported, Shape};
use crate::import::number::WholeNumber;
use crate::import::rows::RawRow;
use crate::import::series::series;
use crate::judge::Level;
use crate::judge::findings::Written;
use crate::measure::{Figures, curve};
use crate::record::value_text;
use crate::text::{excerpt, short_target};

#[derive(Deserialize)]
struct OwnKeys {
    round: WholeNumber,
    measurements: Option<Figures>,
    findings: Vec<Written>,
}

pub fn read(name: &str, rows: &[RawRow]) -> Result<Imported> {
    let mut series = series(name.to_owned());
    let (mut foreign, mut gpu) = (Foreign::default(), None);
    let mut measured = Vec::new();
    for row in rows {
        let mut stage: ReadStage = row.parse()?;
        gpu = stage.gpu_after.take().or(gpu);
        if let Some(why) = stage.aborted.as_ref().filter(|why| **why != false) {
            series.notes.push(format!("The run was aborted: {}", excerpt(&value_text(why), 300)));
        } else if stage.sources.as_ref().is_some_and(|sources| sources.get("reuse").is_some()) {
            let (own, target) =
                (row.parse::<OwnKeys>()?, stage.target_tokens.map(WholeNumber::get));
            let notes = own.findings.iter().filter(|finding| finding.level != Level::Note);
            series
                .notes
                .extend(notes.map(|it| format!("{}: {}", short_target(target), it.message)));
            match own.measurements {
                Some(figures) => measured.push((own.round.0 as usize, target, figures)),
                None => row.parse::<Ours>()?.add_to(&mut series, &stage),
            }
        } else {
            anyhow::ensure!(
                stage.target().is_some(),
                "line {}: the stage has no `target_tokens`",
                row.number()
            );
            foreign.add_to(&mut series, &stage);
        }
    }
    let stages = measured.iter().map(|(round, target, figures)| (*round, *target, figures));
    series.observations.extend(curve::observations(stages));
    series.notes.splice(0..0, foreign.notes());
    let facts = Vec::from_iter(gpu.map(|gpu| ("GPU after", describe_gpu(&gpu))));
    Ok(Imported { series: vec![series], shape: Shape::Depths, facts })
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
