//! llama-sweep-bench's table and its `--output-format jsonl`: a row for each batch on the way up.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::imported::Imported;
use super::number::{Amount, WholeNumber};
use super::rows::RawRow;
use super::series::{Spot, note_once, series};
use super::settings::{self, Distinct, Settings};
use super::table::Table;
use crate::measure::rates::AT_DEPTH_TOKENS;
use crate::record::{Metric, Series, Source};

/// Every other key of the JSON is a setting.
const MEASURED: [&str; 7] =
    ["n_kv", "t_pp", "speed_pp", "t_tg", "speed_tg", "rss_hwm_mib", "vram_delta_mib"];

#[derive(Deserialize)]
struct Step {
    pp: WholeNumber,
    tg: WholeNumber,
    /// The tokens before both the batch and the reply.
    n_kv: WholeNumber,
    #[serde(alias = "s_pp t/s")]
    speed_pp: Option<Amount>,
    #[serde(alias = "s_tg t/s")]
    speed_tg: Option<Amount>,
}

pub fn read(name: &str, rows: &[RawRow]) -> Result<Imported> {
    let mut steps = Vec::new();
    for row in rows {
        let mut settings = settings::of_row(row)?;
        settings.retain(|key, _| !MEASURED.contains(&key.as_str()));
        steps.push((settings, None, row.parse()?));
    }
    imported(name, steps)
}

pub fn read_tables(name: &str, tables: &[&Table]) -> Result<Imported> {
    let mut steps = Vec::new();
    for table in tables {
        for row in &table.rows {
            let step: Step = row.parse()?;
            let lengths = [("pp".into(), json!(step.pp.0)), ("tg".into(), json!(step.tg.0))];
            steps.push((Settings::from_iter(lengths), Some(table.number), step));
        }
    }
    imported(name, steps)
}

/// Each step comes with its settings and the number of its table.
fn imported(name: &str, steps: Vec<(Settings, Option<usize>, Step)>) -> Result<Imported> {
    let (mut distinct, mut all) = (Distinct::default(), Vec::new());
    for (settings, table, step) in steps {
        let number = distinct.number_of_run(settings, table, &[step.n_kv.0]);
        all.resize_with(distinct.settings.len(), || series(String::new()));
        step.add_to(&mut all[number]);
    }
    let facts = vec![
        ("Tool", "llama-sweep-bench".to_owned()),
        ("Flags", settings::as_flags(&distinct.shared())),
    ];
    Imported::of_depths(distinct.named(name, all), facts)
}

impl Step {
    fn add_to(&self, series: &mut Series) {
        note_once(
            series,
            "llama-sweep-bench times the model alone, with no server and no sampling.",
        );
        let (batch, before) = (self.pp.0, self.n_kv.0);
        let (start, prefill) = (Spot { visit: 0, depth: before }, self.speed_pp.map(Amount::get));
        start.add(series, Metric::DecodeTps, Source::Reported, self.speed_tg.map(Amount::get));
        if AT_DEPTH_TOKENS.contains(&batch) {
            start.add(series, Metric::PrefillTps, Source::Reported, prefill);
            start.add(series, Metric::PrefillTokens, Source::Reported, [batch as f64]);
        } else {
            let end = Spot { depth: before + batch, ..start };
            end.add(series, Metric::ClimbTps, Source::Reported, prefill);
            // From this a comparison sees how long the climb was.
            end.add(series, Metric::ReusedTokens, Source::Reported, [before as f64]);
        }
    }
}
