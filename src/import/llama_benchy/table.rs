//! llama-benchy's default table and its `--format csv`, in which a request has two rows.

use anyhow::Result;
use serde::Deserialize;

use super::{Benchmark, Runs};
use crate::import::imported::Imported;
use crate::import::number::{Amount, WholeNumber};
use crate::import::series::series;
use crate::import::settings::Distinct;
use crate::import::table::Table;
use crate::import::test_name::TestName;

const OWN_COLUMNS: [&str; 7] = [
    "t_s_mean",
    "t/s (total)",
    "t/s (req)",
    "peak t/s",
    "ttfr (ms)",
    "est_ppt (ms)",
    "e2e_ttft (ms)",
];

#[derive(Deserialize)]
struct Figures {
    model: Option<String>,
    #[serde(rename = "t/s", alias = "t/s (total)", alias = "t_s_mean")]
    total: Option<Amount>,
    #[serde(rename = "t/s (req)", alias = "t_s_req_mean")]
    each: Option<Amount>,
    #[serde(rename = "est_ppt (ms)", alias = "est_ppt_mean")]
    prefill_ms: Option<Amount>,
    #[serde(rename = "e2e_ttft (ms)", alias = "e2e_ttft_mean")]
    first_token_ms: Option<Amount>,
}

struct Request {
    model: Option<String>,
    benchmark: Benchmark,
    /// The tokens that its prefill rate counts.
    counted: Option<f64>,
}

pub fn is_its_own(table: &Table) -> bool {
    let mut names = table.rows.iter().filter_map(|row| TestName::of(row).ok());
    OWN_COLUMNS.iter().any(|column| table.has(column))
        || names.any(|name| name.loads_context || name.streams.is_some())
}

pub fn read(name: &str, tables: &[&Table]) -> Result<Imported> {
    let (mut distinct, mut all) = (Distinct::default(), Vec::new());
    for table in tables {
        let requests = requests(table)?;
        let caching = caching(&requests);
        for Request { model, benchmark, .. } in &requests {
            let test = [benchmark.context_size.0, benchmark.is_context_prefill_phase.into()];
            let settings = benchmark.settings(model.as_deref(), caching);
            let number = distinct.number_of_run(settings, Some(table.number), &test);
            all.resize_with(distinct.settings.len(), || series(String::new()));
            benchmark.add_to(&mut all[number], 0, caching);
        }
    }
    let mut facts = vec![("Tool", "llama-benchy".to_owned())];
    facts.extend(distinct.shared_text("model").map(|model| ("Model", model)));
    Imported::of_depths(distinct.named(name, all), facts)
}

fn requests(table: &Table) -> Result<Vec<Request>> {
    let mean = |mean: Option<Amount>| Some(Runs { mean: Some(mean?), values: None });
    let mut requests: Vec<Request> = Vec::new();
    let mut awaits_its_reply = false;
    for row in &table.rows {
        let (name, figures) = (TestName::of(row)?, row.parse::<Figures>()?);
        let mut own = Request {
            model: figures.model,
            benchmark: Benchmark {
                concurrency: WholeNumber(name.streams.unwrap_or(1)),
                context_size: WholeNumber(name.depth),
                is_context_prefill_phase: name.loads_context,
                prompt_size: name.prompt.map(WholeNumber),
                ..Benchmark::default()
            },
            counted: None,
        };
        if name.is_prefill {
            let rate = figures.each.or(figures.total.filter(|_| name.streams.unwrap_or(1) == 1));
            own.counted = rate.zip(figures.prefill_ms).map(|(rate, ms)| rate.0 * ms.0 / 1e3);
            own.benchmark.pp_throughput = mean(figures.total);
            own.benchmark.pp_req_throughput = mean(figures.each);
            own.benchmark.e2e_ttft = mean(figures.first_token_ms);
        } else {
            let is_its_prompt = |last: &mut Request| {
                awaits_its_reply
                    && last.is_beside(&own)
                    && last.benchmark.is_context_prefill_phase == name.loads_context
            };
            own = requests.pop_if(is_its_prompt).unwrap_or(own);
            own.benchmark.response_size = name.made.map(WholeNumber);
            own.benchmark.tg_throughput = mean(figures.total);
            own.benchmark.tg_req_throughput = mean(figures.each);
        }
        awaits_its_reply = name.is_prefill;
        requests.push(own);
    }
    // The rows that fill the cache give no lengths, and belong to the test that follows.
    for at in 1..requests.len() {
        if let [load, test] = &mut requests[at - 1..=at]
            && load.benchmark.is_context_prefill_phase
            && load.is_beside(test)
        {
            load.benchmark.prompt_size = test.benchmark.prompt_size;
            load.benchmark.response_size = test.benchmark.response_size;
        }
    }
    Ok(requests)
}

/// Whether it ran with `--enable-prefix-caching`. People delete the rows that show it, but a rate
/// times its time still says whether the context was counted.
fn caching(requests: &[Request]) -> Option<bool> {
    if requests.iter().any(|it| it.benchmark.is_context_prefill_phase) {
        return Some(true);
    }
    let deepest = requests.iter().max_by_key(|it| it.benchmark.context_size.0)?;
    let context = deepest.benchmark.context_size.0 as f64;
    if context == 0.0 {
        return Some(false);
    }
    let prompt = deepest.benchmark.prompt_size?.0 as f64;
    // llama-benchy takes the server's count if that is within a fifth of its own.
    let is_near = |tokens: f64| Some((deepest.counted? / tokens - 1.0).abs() < 0.25);
    let (counts_the_prompt, counts_all) = (is_near(prompt)?, is_near(context + prompt)?);
    (counts_the_prompt != counts_all).then_some(counts_the_prompt)
}

impl Request {
    fn is_beside(&self, other: &Self) -> bool {
        let place = |it: &Self| (it.benchmark.concurrency.0, it.benchmark.context_size.0);
        self.model == other.model && place(self) == place(other)
    }
}
