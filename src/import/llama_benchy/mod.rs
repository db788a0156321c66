//! llama-benchy's `--format json`. It keeps rates and not the times behind them.

pub mod table;

use std::collections::HashMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::imported::Imported;
use super::number::{Amount, WholeNumber};
use super::rows::RawRow;
use super::series::{Spot, note_once, series};
use super::settings::{Distinct, Settings};
use crate::measure::rates::AT_DEPTH_TOKENS;
use crate::record::{Metric, Series, Source};
use crate::text::grouped;

#[derive(Deserialize)]
struct Suite {
    version: Option<String>,
    model: Option<String>,
    prefix_caching_enabled: bool,
    benchmarks: Vec<Benchmark>,
}

#[derive(Default, Deserialize)]
struct Benchmark {
    concurrency: WholeNumber,
    context_size: WholeNumber,
    /// A table that lacks a row lacks one of these two.
    prompt_size: Option<WholeNumber>,
    response_size: Option<WholeNumber>,
    is_context_prefill_phase: bool,
    /// These two are totals over the streams.
    pp_throughput: Option<Runs>,
    tg_throughput: Option<Runs>,
    pp_req_throughput: Option<Runs>,
    tg_req_throughput: Option<Runs>,
    e2e_ttft: Option<Runs>,
}

#[derive(Deserialize)]
struct Runs {
    mean: Option<Amount>,
    values: Option<Vec<Amount>>,
}

pub fn read(name: &str, rows: &[RawRow]) -> Result<Imported> {
    let (mut distinct, mut all, mut repeats) = (Distinct::default(), Vec::new(), HashMap::new());
    let mut facts = Vec::new();
    for row in rows {
        let suite: Suite = row.parse()?;
        let caching = Some(suite.prefix_caching_enabled);
        for benchmark in &suite.benchmarks {
            let number = distinct.number(benchmark.settings(suite.model.as_deref(), caching));
            all.resize_with(distinct.settings.len(), || series(String::new()));
            let test = (number, benchmark.context_size.0, benchmark.is_context_prefill_phase);
            let visit = *repeats.entry(test).and_modify(|n| *n += 1).or_insert(0);
            benchmark.add_to(&mut all[number], visit, caching);
        }
        if facts.is_empty() {
            facts.push(("Tool", format!("llama-benchy {}", suite.version.unwrap_or_default())));
            facts.extend(suite.model.filter(|_| rows.len() == 1).map(|model| ("Model", model)));
        }
    }
    Imported::of_depths(distinct.named(name, all), facts)
}

impl Benchmark {
    fn settings(&self, model: Option<&str>, caching: Option<bool>) -> Settings {
        Settings::from_iter([
            ("model".into(), json!(model)),
            ("caching".into(), json!(caching)),
            ("concurrency".into(), json!(self.concurrency.0)),
            ("pp".into(), json!(self.prompt_size.map(WholeNumber::get))),
            ("tg".into(), json!(self.response_size.map(WholeNumber::get))),
        ])
    }

    /// `caching` is None where a table does not show it.
    fn add_to(&self, series: &mut Series, visit: usize, caching: Option<bool>) {
        note_once(series, "The rates are llama-benchy's own, by the client's clock.");
        if self.concurrency.0 != 1 {
            note_once(series, &format!("Rates are for each of {} streams.", self.concurrency.0));
        }
        let context = Spot { visit, depth: self.context_size.0 };
        if self.is_context_prefill_phase {
            return self.add_cold(series, context);
        }
        let decode = self.per_stream(&self.tg_throughput, &self.tg_req_throughput);
        let Some(WholeNumber(prompt)) = self.prompt_size else {
            note_once(series, "Decode follows a prompt of unknown length on top of the depth.");
            return context.add(series, Metric::DecodeTps, Source::Reported, decode);
        };
        let whole = Spot { visit, depth: context.depth + prompt };
        // A long prompt is depth in its own right.
        let is_long = prompt > *AT_DEPTH_TOKENS.end();
        let place = if is_long { whole } else { context };
        place.add(series, Metric::DecodeTps, Source::Reported, decode);
        if !is_long {
            let tokens = grouped(prompt);
            note_once(series, &format!("Decode follows {tokens} tokens on top of the depth."));
        }
        if caching == Some(false) || (context.depth == 0 && (is_long || caching.is_none())) {
            self.add_cold(series, whole);
        } else if caching.is_none() {
            note_once(
                series,
                "Prefill at depth is left out: without its `ctx_pp` rows and `est_ppt` column, \
                 the table does not show whether the context was cached.",
            );
        } else if AT_DEPTH_TOKENS.contains(&prompt) {
            note_once(
                series,
                "Prefill at depth assumes a cache hit, which the file does not show.",
            );
            place.add(series, Metric::PrefillTokens, Source::Reported, [prompt as f64]);
            self.add_prefill(series, place, [Metric::PrefillTps, Metric::TtftS]);
        } else {
            let why = format!("Prefill is left out: {prompt} tokens give no rate at one depth.");
            note_once(series, &why);
        }
    }

    /// Prompts of different lengths are different jobs, so `whole` is at the length of this one.
    fn add_cold(&self, series: &mut Series, whole: Spot) {
        note_once(series, "Cold prefill is shown at the length of the whole prompt.");
        self.add_prefill(series, whole, [Metric::ColdPrefillTps, Metric::ColdTtftS]);
    }

    fn add_prefill(&self, series: &mut Series, place: Spot, [rate, time]: [Metric; 2]) {
        let prefill = self.per_stream(&self.pp_throughput, &self.pp_req_throughput);
        place.add(series, rate, Source::Reported, prefill);
        place.add(series, time, Source::Client, values(&self.e2e_ttft).iter().map(|ms| ms / 1e3));
    }

    fn per_stream(&self, total: &Option<Runs>, each: &Option<Runs>) -> Vec<f64> {
        values(if self.concurrency.0 == 1 && total.is_some() { total } else { each })
    }
}

fn values(given: &Option<Runs>) -> Vec<f64> {
    match given {
        Some(Runs { values: Some(all), .. }) if !all.is_empty() => {
            all.iter().map(|value| value.0).collect()
        }
        _ => Vec::from_iter(given.as_ref().and_then(|given| given.mean).map(Amount::get)),
    }
}
