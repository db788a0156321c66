//! llama-benchy's `--format json`. It keeps rates and not the times behind them.

use std::collections::HashMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::imported::{Imported, Shape};
use super::number::{Amount, WholeNumber};
use super::rows::RawRow;
use super::series::{Spot, note_once, series};
use super::settings::{Distinct, Settings};
use crate::measure::rates::AT_DEPTH_TOKENS;
use crate::record::{Metric, Series, Source};

#[derive(Deserialize)]
struct Suite {
    version: Option<String>,
    model: Option<String>,
    prefix_caching_enabled: bool,
    benchmarks: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Benchmark {
    concurrency: WholeNumber,
    context_size: WholeNumber,
    prompt_size: WholeNumber,
    response_size: WholeNumber,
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
        for benchmark in &suite.benchmarks {
            let number = distinct.number(Settings::from_iter([
                ("model".into(), json!(suite.model)),
                ("caching".into(), json!(suite.prefix_caching_enabled)),
                ("concurrency".into(), json!(benchmark.concurrency.0)),
                ("pp".into(), json!(benchmark.prompt_size.0)),
                ("tg".into(), json!(benchmark.response_size.0)),
            ]));
            all.resize_with(distinct.settings.len(), || series(String::new()));
            let test = (number, benchmark.context_size.0, benchmark.is_context_prefill_phase);
            let visit = *repeats.entry(test).and_modify(|n| *n += 1).or_insert(0);
            benchmark.add_to(&mut all[number], visit, suite.prefix_caching_enabled);
        }
        if facts.is_empty() {
            facts.push(("Tool", format!("llama-benchy {}", suite.version.unwrap_or_default())));
            facts.extend(suite.model.filter(|_| rows.len() == 1).map(|model| ("Model", model)));
        }
    }
    all.iter_mut().zip(distinct.names(name)).for_each(|(series, name)| series.name = name);
    Ok(Imported { series: all, shape: Shape::Depths, facts })
}

impl Benchmark {
    fn add_to(&self, series: &mut Series, visit: usize, caching: bool) {
        let (context, prompt) = (self.context_size.0, self.prompt_size.0);
        let loads_context = self.is_context_prefill_phase;
        // A long prompt is depth in its own right.
        let is_long = prompt > *AT_DEPTH_TOKENS.end() && !loads_context;
        let place = Spot { visit, depth: if is_long { context + prompt } else { context } };
        let alone = self.concurrency.0 == 1;
        let per_stream =
            |total: &Option<Runs>, each: &Option<Runs>| values(if alone { total } else { each });
        note_once(series, "The rates are llama-benchy's own, by the client's clock.");
        if !alone {
            note_once(series, &format!("Rates are for each of {} streams.", self.concurrency.0));
        }
        if !loads_context {
            let decode = per_stream(&self.tg_throughput, &self.tg_req_throughput);
            place.add(series, Metric::DecodeTps, Source::Reported, decode);
        }
        let (rate, time) = if loads_context || !caching || (is_long && context == 0) {
            note_once(series, "Cold prefill covers the whole context from nothing.");
            (Metric::ColdPrefillTps, Metric::ColdTtftS)
        } else if AT_DEPTH_TOKENS.contains(&prompt) {
            note_once(
                series,
                "Prefill at depth assumes a cache hit, which the file does not show.",
            );
            place.add(series, Metric::PrefillTokens, Source::Reported, [prompt as f64]);
            (Metric::PrefillTps, Metric::TtftS)
        } else {
            let why = format!("Prefill is left out: {prompt} tokens give no rate at one depth.");
            return note_once(series, &why);
        };
        let prefill = per_stream(&self.pp_throughput, &self.pp_req_throughput);
        place.add(series, rate, Source::Reported, prefill);
        place.add(series, time, Source::Client, values(&self.e2e_ttft).iter().map(|ms| ms / 1e3));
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
