//! llama-bench's default table and its `-o csv`.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde::Deserialize;

use super::{Test, imported, settings_among};
use crate::import::imported::Imported;
use crate::import::number::{Amount, WholeNumber};
use crate::import::settings::{Distinct, Settings};
use crate::import::table::{Row, Table};
use crate::import::test_name::TestName;

/// The columns that are facts, by their keys in the JSON.
const KEYS: [(&str, &str); 4] = [
    ("model", "model_type"),
    ("size", "model_size"),
    ("params", "model_n_params"),
    ("backend", "backends"),
];
const OWN_COLUMNS: [&str; 10] =
    ["size", "params", "backend", "ngl", "threads", "n_batch", "n_ubatch", "type_k", "fa", "mmap"];

static BUILD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\W*build: (\w+) \((\d+)\)").expect("it is valid"));

#[derive(Deserialize)]
struct Rate {
    #[serde(rename = "t/s")]
    rate: Option<Amount>,
}

/// llama-benchy names its tests and its rate in the same way.
pub fn is_its_own(table: &Table) -> bool {
    OWN_COLUMNS.iter().any(|column| table.has(column)) || !build(table).is_empty()
}

pub fn read(name: &str, tables: &[&Table]) -> Result<Imported> {
    let (mut distinct, mut tests) = (Distinct::default(), Vec::new());
    for table in tables {
        let build = build(table);
        for row in &table.rows {
            let (test, mut settings) = match table.has("avg_ts") {
                true => (row.parse()?, settings_among(row.cells.clone())),
                false => (test_of(row)?, settings_of(row)),
            };
            settings.extend(build.clone());
            let lengths = [test.n_prompt.0, test.n_gen.0, test.n_depth.0];
            tests.push((distinct.number_of_run(settings, Some(table.number), &lengths), test));
        }
    }
    imported(name, &distinct, tests)
}

fn test_of(row: &Row) -> Result<Test> {
    let name = TestName::of(row)?;
    Ok(Test {
        n_prompt: WholeNumber(name.prompt.unwrap_or(0)),
        n_gen: WholeNumber(name.made.unwrap_or(0)),
        n_depth: WholeNumber(name.depth),
        samples_ns: None,
        samples_ts: None,
        avg_ts: row.parse::<Rate>()?.rate,
    })
}

fn settings_of(row: &Row) -> Settings {
    let key = |column: &str| {
        KEYS.iter().find(|(own, _)| *own == column).map_or(column, |(_, key)| key).to_owned()
    };
    let cells = row.cells.iter().filter(|(column, _)| !["test", "t/s"].contains(&column.as_str()));
    cells.map(|(column, cell)| (key(column), cell.clone())).collect()
}

/// From the line that ends its output.
fn build(table: &Table) -> Settings {
    let found = table.below.iter().find_map(|line| BUILD.captures(line));
    let keys = found
        .iter()
        .flat_map(|found| ["build_commit", "build_number"].into_iter().zip(found.extract::<2>().1));
    keys.map(|(key, value)| (key.to_owned(), value.into())).collect()
}
