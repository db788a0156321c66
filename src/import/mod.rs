//! Saved results and other tools' files. Yields observations, never events.

pub mod blocks;
pub mod contrasts;
pub mod fork;
mod imported;
mod input;
mod ladder;
mod llama_bench;
mod llama_benchy;
mod number;
mod rows;
mod series;
mod settings;
mod sweep;

use std::path::Path;

use anyhow::{Context, Result, bail};

pub use input::{Content, Input};

pub use self::imported::{Imported, Shape};
use self::rows::RawRow;
use crate::record::Series;
use crate::text_file;

const LIMIT_MIB: u64 = 256;

type Reader = fn(&str, &[RawRow]) -> Result<Imported>;

/// Each kind of file is known by a key that its rows have and those listed after it lack.
const READERS: [(&str, Reader); 6] = [
    ("benchmarks", llama_benchy::read),
    ("n_gen", llama_bench::read),
    ("speed_tok_s", sweep::read),
    ("blocks", Imported::of_blocks),
    ("suffix_lengths", Imported::of_forks),
    ("target_tokens", ladder::read),
];

/// Another tool's file: a series for each server or setting in it.
pub fn read_series(path: &Path) -> Result<Vec<Series>> {
    Ok(read(path, &name_of(path))?.series)
}

/// `name` goes into the name of each series.
pub fn read(path: &Path, name: &str) -> Result<Imported> {
    let text = rows::without_table_bars(text_file::read(path, LIMIT_MIB)?);
    let mut imported =
        recognise(&text, name).with_context(|| format!("cannot import {}", path.display()))?;
    imported.series.retain(|series| !series.observations.is_empty() || !series.notes.is_empty());
    Ok(imported)
}

pub fn name_of(path: &Path) -> String {
    path.file_stem().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

fn recognise(text: &str, name: &str) -> Result<Imported> {
    let (rows, other_lines) = rows::split(text).map_err(|error| advice(text).unwrap_or(error))?;
    for keys in rows.iter().map(RawRow::keys) {
        let Some((key, read)) = READERS.iter().find(|(key, _)| keys.contains_key(*key)) else {
            continue;
        };
        let quoted = format!("\"{key}\"");
        if let Some(line) = other_lines.iter().find(|line| line.text().contains(&quoted)) {
            bail!("line {} holds part of a row, but does not start like one", line.number());
        }
        // A log line that happens to be JSON has few keys in common with a row.
        let is_data = |row: &&RawRow| {
            let own = row.keys();
            let shared = own.keys().filter(|name| keys.contains_key(*name)).count();
            own.contains_key(*key) || own.contains_key("aborted") || shared * 2 >= own.len()
        };
        let data: Vec<_> =
            rows.iter().filter(|row| row.is_listed() || is_data(row)).copied().collect();
        return read(name, &data);
    }
    Err(advice(text).unwrap_or_else(|| {
        anyhow::anyhow!(
            "it holds no rows that ctxdive knows; give a result folder, a stages.json, a \
             sweep.jsonl, or the JSON of llama-bench or llama-benchy"
        )
    }))
}

/// For the files that people are likely to give in place of the right one.
fn advice(text: &str) -> Option<anyhow::Error> {
    const BENCHY: &str =
        "this is llama-benchy's table or CSV; run it with `--format json --save-result FILE`";
    const BENCH: &str = "this is llama-bench's table, CSV or SQL; run it with `-o json`";
    const OURS: &str = "this is one file of a ctxdive result; name the folder that holds it";
    const OUR_CSV: &str = "this is ctxdive's CSV; name the result folder, or use `--format json`";
    let is_json = text.trim_start().starts_with(['[', '{']);
    let signs: &[(&[&str], &str)] = match is_json {
        true => &[
            (&["\"ctxdive\"", "\"plan\""], OURS),
            (&["\"event\"", "\"variant\""], OURS),
            (&["\"pattern\"", "\"expected_cache_n\""], OURS),
            (&["\"verdict\"", "\"changes\""], OURS),
        ],
        false => &[
            (&["est_ppt", "|"], BENCHY),
            (&["est_ppt_mean"], BENCHY),
            (&["t/s", " test ", "|"], BENCH),
            (&["n_gen", "avg_ts", "build_commit,"], BENCH),
            (&["stage,target_tokens"], OUR_CSV),
        ],
    };
    let found = signs.iter().find(|(words, _)| words.iter().all(|word| text.contains(word)))?;
    Some(anyhow::anyhow!(found.1))
}
