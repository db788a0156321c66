//! Rows as CSV: a column for each number or word, with nested keys joined by a dot.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::{Map, Value};

use crate::text::printable;

pub fn draw(rows: &Value) -> Result<String> {
    let rows = rows.get("changes").unwrap_or(rows);
    let rows: Vec<_> = rows.as_array().into_iter().flatten().map(flattened).collect();
    let mut names = Map::new();
    names.extend(rows.iter().flat_map(Map::keys).map(|name| (name.clone(), Value::Null)));
    // A key that is null in one row and an object in another needs no column of its own.
    let parents: HashSet<_> = names
        .keys()
        .flat_map(|name| name.match_indices('.').map(|(dot, _)| &name[..dot]))
        .collect();
    let columns: Vec<_> = names.keys().filter(|name| !parents.contains(name.as_str())).collect();
    if columns.is_empty() {
        return Ok(String::new());
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().map(|name| cell(&name.as_str().into())))?;
    for row in &rows {
        writer
            .write_record(columns.iter().map(|&name| row.get(name).map_or(String::new(), cell)))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn flattened(row: &Value) -> Map<String, Value> {
    let mut flat = Map::new();
    for (name, value) in row.as_object().into_iter().flatten() {
        match value {
            Value::Object(_) => flat.extend(
                flattened(value)
                    .into_iter()
                    .map(|(inner, value)| (format!("{name}.{inner}"), value)),
            ),
            Value::Array(items) if name == "findings" => {
                let messages: Vec<_> =
                    items.iter().filter_map(|finding| finding["message"].as_str()).collect();
                flat.insert(name.clone(), messages.join(" ").into());
            }
            // A series does not fit a cell.
            Value::Array(_) => {}
            _ => drop(flat.insert(name.clone(), value.clone())),
        }
    }
    flat
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run text that starts like a formula.
        Value::String(text) => match printable(text) {
            text if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
            text => text,
        },
        other => other.to_string(),
    }
}
