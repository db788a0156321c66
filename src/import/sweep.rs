//! A `sweep.jsonl`, ours or another tool's: a line for each setting and repeat.

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::Value;

use super::imported::{Imported, Shape};
use super::rows::RawRow;
use super::series::{Spot, note_once, series};
use super::settings;
use crate::judge::sweep::SweepRow;
use crate::measure::curve;
use crate::record::{Metric, Series, Source};

pub fn read(name: &str, rows: &[RawRow]) -> Result<Imported> {
    let parse = |row: &RawRow| {
        serde_path_to_error::deserialize(Value::Object(settings::of_row(row)?))
            .with_context(|| format!("line {}", row.number()))
    };
    let rows: Vec<SweepRow> = rows.iter().map(parse).collect::<Result<_>>()?;
    let mut by_setting = IndexMap::<_, Series>::new();
    for row in rows.iter().filter(|row| row.error.is_none()) {
        let label = format!("{name} {} batch={}", row.label(), row.streams());
        let series = by_setting.entry(label.clone()).or_insert_with(|| series(label));
        let depth = row.target_tokens.or(row.depth);
        if depth.is_none() {
            note_once(series, "The file gives no depth, so its values are filed under 0.");
        }
        let place = Spot { visit: row.repeat.unwrap_or(0) as usize, depth: depth.unwrap_or(0) };
        let own = curve::observations([(place.visit, depth, &row.measurements)].into_iter());
        if own.is_empty() {
            place.add(series, Metric::DecodeTps, Source::Reported, row.speed_tok_s);
            place.add(
                series,
                Metric::Depth,
                Source::Reported,
                row.effective_depth.map(|it| it as f64),
            );
        }
        series.observations.extend(own);
    }
    let series = by_setting.into_values().collect();
    Ok(Imported { series, shape: Shape::Sweep(rows), facts: Vec::new() })
}
