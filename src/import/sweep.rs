//! A `sweep.jsonl`, ours or another tool's: a line for each setting and repeat.

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::Value;

use super::rows::Row;
use super::{Imported, Place, Shape, note_once, series, settings};
use crate::analysis::sweep::SweepRow;
use crate::record::{Metric, Series, Source};

pub fn read(name: &str, rows: &[Row]) -> Result<Imported> {
    let parse = |row: &Row| {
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
        let place = Place { visit: row.repeat.unwrap_or(0) as usize, depth: depth.unwrap_or(0) };
        place.add(series, Metric::DecodeTps, Source::Reported, row.speed_tok_s);
        place.add(series, Metric::Depth, Source::Reported, row.effective_depth.map(|it| it as f64));
    }
    let series = by_setting.into_values().collect();
    Ok(Imported { series, shape: Shape::Sweep(rows), facts: Vec::new() })
}
