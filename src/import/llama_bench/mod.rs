//! llama-bench's `-o json` and `-o jsonl`, and what its tests mean.

pub mod table;

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde::Deserialize;

use super::imported::Imported;
use super::number::{Amount, WholeNumber};
use super::rows::RawRow;
use super::series::{Spot, note_once, series};
use super::settings::{self, Distinct, Settings};
use crate::measure::rates::AT_DEPTH_TOKENS;
use crate::record::{Metric, SAMPLE_TOKENS, Series, Source, value_text};

/// Every other key is a setting.
const MEASURED: [&str; 10] = [
    "n_prompt",
    "n_gen",
    "n_depth",
    "test_time",
    "avg_ns",
    "stddev_ns",
    "avg_ts",
    "stddev_ts",
    "samples_ns",
    "samples_ts",
];
const FACTS: [(&str, &str); 6] = [
    ("Commit", "build_commit"),
    ("Build", "build_number"),
    ("Model", "model_type"),
    ("Backend", "backends"),
    ("GPU", "gpu_info"),
    ("CPU", "cpu_info"),
];

#[derive(Deserialize)]
struct Test {
    n_prompt: WholeNumber,
    n_gen: WholeNumber,
    /// Builds before April 2025 have no depth.
    #[serde(default)]
    n_depth: WholeNumber,
    samples_ns: Option<Vec<Amount>>,
    samples_ts: Option<Vec<Amount>>,
    avg_ts: Option<Amount>,
}

pub fn read(name: &str, rows: &[RawRow]) -> Result<Imported> {
    let (mut distinct, mut tests) = (Distinct::default(), Vec::new());
    for row in rows {
        let test = row.parse()?;
        tests.push((distinct.number(settings_among(settings::of_row(row)?)), test));
    }
    imported(name, &distinct, tests)
}

fn settings_among(mut keys: Settings) -> Settings {
    keys.retain(|key, _| !MEASURED.contains(&key.as_str()));
    keys
}

/// Each test comes after the number of its setting.
fn imported(name: &str, distinct: &Distinct, tests: Vec<(usize, Test)>) -> Result<Imported> {
    let mut by_setting = Vec::from_iter(distinct.settings.iter().map(|_| Vec::new()));
    tests.into_iter().for_each(|(number, test)| by_setting[number].push(test));
    let named = distinct.names(name).into_iter().zip(by_setting);
    let series = named.map(|(name, tests)| series_of(name, &tests)).collect();
    Imported::of_depths(series, facts(distinct.shared()))
}

fn series_of(name: String, tests: &[Test]) -> Series {
    let mut series = series(name);
    note_once(&mut series, "llama-bench times the model alone, with no server and no sampling.");
    // Rates of different lengths are not pooled: one length stands for each job.
    let prefills = tests.iter().filter(|test| test.n_gen.0 == 0);
    let at_depth = (prefills.filter(|test| AT_DEPTH_TOKENS.contains(&test.n_prompt.0)))
        .min_by_key(|test| (test.n_depth.0 == 0, test.n_prompt.0.abs_diff(SAMPLE_TOKENS)))
        .map(|test| test.n_prompt.0);
    let decoded = tests.iter().find(|test| test.n_prompt.0 == 0).map(|test| test.n_gen.0);
    let mut left_out = BTreeSet::new();
    let mut repeats = HashMap::new();
    for test in tests {
        let (prompt, made, depth) = (test.n_prompt.0, test.n_gen.0, test.n_depth.0);
        let (metric, filed_under) = match (prompt, made, depth) {
            (0, 1.., _) if Some(made) == decoded => (Metric::DecodeTps, depth),
            (1.., 0, _) if Some(prompt) == at_depth => (Metric::PrefillTps, depth),
            (1.., 0, 0) => (Metric::ColdPrefillTps, prompt),
            _ => {
                left_out.insert((prompt, made));
                continue;
            }
        };
        // The same test again is another run that was appended to the file.
        let visit = *repeats.entry((prompt, made, depth)).and_modify(|n| *n += 1).or_insert(0);
        let (source, rates) = test.rates();
        if test.samples_ns.is_none() && test.samples_ts.is_none() {
            note_once(&mut series, "A rate is llama-bench's mean, and counts as one sample.");
        } else if rates.len() == 1 {
            note_once(&mut series, "A row with one sample has an unknown spread.");
        }
        let place = Spot { visit, depth: filed_under };
        place.add(&mut series, metric, source, rates);
        let computed = (metric == Metric::PrefillTps).then_some(prompt as f64);
        place.add(&mut series, Metric::PrefillTokens, Source::Server, computed);
    }

    if !left_out.is_empty() {
        let names: Vec<_> = left_out.into_iter().map(test_name).collect();
        series.notes.push(format!(
            "Left out, since they mix two jobs or are of another length: {}.",
            names.join(", ")
        ));
    }
    series
}

impl Test {
    /// Its timer covers every generated token, the first too, so n / time is the rate here.
    fn rates(&self) -> (Source, Vec<f64>) {
        let tokens = (self.n_prompt.0 + self.n_gen.0) as f64;
        match (self.samples_ns.as_deref(), self.samples_ts.as_deref()) {
            (Some(times @ [_, ..]), _) => {
                (Source::Server, times.iter().map(|time| tokens * 1e9 / time.0).collect())
            }
            (_, Some(rates @ [_, ..])) => {
                (Source::Reported, rates.iter().map(|rate| rate.0).collect())
            }
            _ => (Source::Reported, Vec::from_iter(self.avg_ts.map(Amount::get))),
        }
    }
}

fn test_name(lengths: (u64, u64)) -> String {
    match lengths {
        (prompt, 0) => format!("pp{prompt}"),
        (0, made) => format!("tg{made}"),
        (prompt, made) => format!("pp{prompt}+tg{made}"),
    }
}

fn facts(mut shared: Settings) -> Vec<(&'static str, String)> {
    let mut facts = vec![("Tool", "llama-bench".to_owned())];
    facts.extend(
        FACTS
            .iter()
            .filter_map(|&(name, key)| Some((name, value_text(&shared.shift_remove(key)?)))),
    );
    shared.retain(|key, _| !key.starts_with("model_"));
    facts.push(("Flags", settings::as_flags(&shared)));
    facts
}
