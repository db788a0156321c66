//! Saved results and other tools' files. Yields observations, never events.

mod advice;
pub mod blocks;
pub mod contrasts;
pub mod fork;
mod imported;
mod input;
mod kinds;
mod ladder;
mod llama_bench;
mod llama_benchy;
mod number;
mod pasted;
mod rows;
mod series;
mod settings;
mod sweep;
mod sweep_bench;
mod table;
mod test_name;
mod vllm_bench;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

pub use input::{Content, Input};

pub use self::imported::{Imported, Shape};
use self::kinds::{JSON_KINDS, TableKind};
use self::rows::RawRow;
use crate::record::Series;
use crate::text_file;

const LIMIT_MIB: u64 = 256;

/// Another tool's file: a series for each server or setting in it.
pub fn read_series(path: &Path) -> Result<Vec<Series>> {
    Ok(read(path, &name_of(path))?.series)
}

/// `name` goes into the name of each series.
pub fn read(path: &Path, name: &str) -> Result<Imported> {
    let text = pasted::plain(text_file::read(path, LIMIT_MIB)?);
    recognise(text, name).with_context(|| format!("cannot import {}", path.display()))
}

pub fn name_of(path: &Path) -> String {
    path.file_stem().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// A post may hold the results of several tools.
fn recognise(text: String, name: &str) -> Result<Imported> {
    let mut parts = read_tables(&text, name)?;
    let text = pasted::without_table_bars(text);
    // Beside a table, JSON of no known kind is a setting or a request, and may be abridged.
    let names_a_key = |key: &&str| text.contains(&format!("\"{key}\""));
    if parts.is_empty() || JSON_KINDS.iter().any(|kind| kind.keys.iter().all(names_a_key)) {
        parts.extend(read_json(&text, name)?);
    }
    let mut parts = parts.into_iter();
    let unknown = || advice::for_a_near_miss(&text).unwrap_or_else(advice::for_any_file);
    let first = parts.next().ok_or_else(unknown)?;
    let mut imported = parts.try_fold(first, Imported::joined)?;
    imported.series.retain(|series| !series.observations.is_empty() || !series.notes.is_empty());
    ensure!(!imported.series.is_empty() || !matches!(imported.shape, Shape::Depths), unknown());
    Ok(imported)
}

fn read_tables(text: &str, name: &str) -> Result<Vec<Imported>> {
    let tables = table::find(text, TableKind::is_header)?;
    let mut by_kind = IndexMap::<_, Vec<_>>::new();
    for table in tables.iter().filter(|table| !table.rows.is_empty()) {
        by_kind.entry(TableKind::of(table)?).or_default().push(table);
    }
    if let Some(table) = tables.first().filter(|_| by_kind.is_empty()) {
        bail!("the table on line {} has no rows; was it cut short?", table.line);
    }
    let read = |(kind, tables): (&TableKind, &Vec<_>)| {
        let name = match by_kind.len() {
            1 => name.to_owned(),
            _ => format!("{name} {}", kind.tool()),
        };
        kind.read(&name, tables).with_context(|| format!("it looks like {}'s table", kind.tool()))
    };
    by_kind.iter().map(read).collect()
}

fn read_json(text: &str, name: &str) -> Result<Option<Imported>> {
    let (rows, other_lines) =
        rows::split(text).map_err(|error| advice::for_a_near_miss(text).unwrap_or(error))?;
    for keys in rows.iter().map(RawRow::keys) {
        let has = |key: &&str| keys.contains_key(*key);
        let Some(kind) = JSON_KINDS.iter().find(|kind| kind.keys.iter().all(has)) else {
            continue;
        };
        let key = kind.keys[0];
        let quoted = format!("\"{key}\"");
        if let Some(line) = other_lines.iter().find(|line| line.text().contains(&quoted)) {
            bail!("line {} holds part of a row, but does not start like one", line.number());
        }
        // A log line that happens to be JSON has few keys in common with a row.
        let is_data = |row: &&RawRow| {
            let own = row.keys();
            let shared = own.keys().filter(|name| keys.contains_key(*name)).count();
            own.contains_key(key) || own.contains_key("aborted") || shared * 2 >= own.len()
        };
        let data: Vec<_> =
            rows.iter().filter(|row| row.is_listed() || is_data(row)).copied().collect();
        let read = (kind.read)(name, &data);
        return read.map(Some).with_context(|| format!("it looks like {}", kind.name));
    }
    Ok(None)
}
