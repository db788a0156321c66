//! The JSON of `vllm bench serve --save-result`: one summary of many requests.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::imported::Imported;
use super::number::{Amount, WholeNumber};
use super::rows::RawRow;
use super::series::{Spot, note_once, series};
use super::settings::{self, Distinct, Settings};
use crate::measure::rates::LEAST_TIMED_TOKENS;
use crate::record::{Metric, Series, Source};
use crate::text::{duration, grouped, short_depth};

#[derive(Deserialize)]
struct Summary {
    model_id: Option<Value>,
    label: Option<Value>,
    backend: Option<Value>,
    request_rate: Option<Value>,
    max_concurrency: Option<WholeNumber>,
    num_prompts: WholeNumber,
    /// The totals are of these alone.
    completed: WholeNumber,
    total_input_tokens: WholeNumber,
    total_output_tokens: Option<WholeNumber>,
    median_ttft_ms: Option<Amount>,
    /// A request's time after its first token, over its other tokens.
    median_tpot_ms: Option<Amount>,
    median_itl_ms: Option<Amount>,
    p99_itl_ms: Option<Amount>,
    spec_decode_draft_tokens: Option<Amount>,
    spec_decode_accepted_tokens: Option<Amount>,
}

pub fn read(name: &str, rows: &[RawRow]) -> Result<Imported> {
    let (mut distinct, mut all) = (Distinct::default(), Vec::new());
    for row in rows {
        let summary: Summary = row.parse()?;
        let depth = summary.mean_prompt();
        let number = distinct.number_of_run(summary.settings(), None, depth.as_slice());
        all.resize_with(distinct.settings.len(), || series(String::new()));
        match depth {
            Some(depth) => summary.add_to(&mut all[number], depth),
            None => note_once(&mut all[number], "Every request of a run failed."),
        }
    }
    let mut facts = vec![("Tool", "vllm bench serve".to_owned())];
    facts.extend(distinct.shared_text("model").map(|model| ("Model", model)));
    let mut flags = distinct.shared();
    flags.shift_remove("model");
    facts.push(("Flags", settings::as_flags(&flags)));
    Imported::of_depths(distinct.named(name, all), facts)
}

impl Summary {
    fn settings(&self) -> Settings {
        let all = [
            ("label", self.label.clone()),
            ("model", self.model_id.clone()),
            ("max_concurrency", self.max_concurrency.map(|it| it.0.into())),
            ("request_rate", self.request_rate.clone()),
            ("backend", self.backend.clone()),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }

    fn mean_prompt(&self) -> Option<u64> {
        (self.total_input_tokens.0 + self.completed.0 / 2).checked_div(self.completed.0)
    }

    fn add_to(&self, series: &mut Series, depth: u64) {
        let (place, at) = (Spot { visit: 0, depth }, short_depth(depth));
        let seconds = |ms: Option<Amount>| ms.map(|ms| ms.0 / 1e3).filter(|&time| time > 0.0);
        note_once(series, "The depth is the mean length of the prompts, which may differ widely.");
        let least = LEAST_TIMED_TOKENS.saturating_mul(self.completed.0);
        if self.total_output_tokens.is_none_or(|made| made.0 >= least) {
            let decode = seconds(self.median_tpot_ms).map(f64::recip);
            place.add(series, Metric::DecodeTps, Source::Reported, decode);
            place.add(series, Metric::GapMedianS, Source::Client, seconds(self.median_itl_ms));
            place.add(series, Metric::GapP99S, Source::Client, seconds(self.p99_itl_ms));
        } else {
            note_once(series, &format!("At {at}, the replies are too short for a decode speed."));
        }
        let drafts = self.spec_decode_accepted_tokens.zip(self.spec_decode_draft_tokens);
        let taken = drafts.map(|(taken, drafted)| taken.0 / drafted.0);
        place.add(series, Metric::DraftAcceptRate, Source::Server, taken);

        let sent = self.num_prompts.0;
        let streams = self.max_concurrency.map_or(sent, |most| most.0.min(sent));
        if streams > 1 {
            let note = format!(
                "Decode is for each of up to {} requests at once, and includes the waits for the \
                 others' prefill.",
                grouped(streams)
            );
            note_once(series, &note);
        }
        match seconds(self.median_ttft_ms) {
            Some(time) if streams > 1 => series.notes.push(format!(
                "At {at}, the first token took {}. It is left out, since it includes time in the \
                 queue; run with `--max-concurrency 1`.",
                duration(time)
            )),
            Some(time) => {
                place.add(series, Metric::ColdTtftS, Source::Client, [time]);
                note_once(
                    series,
                    "The first token counts as cold, but the file does not show what the server \
                     had cached. Prefill and missed tokens are unknown.",
                );
            }
            None => {}
        }
        if let failed @ 1.. = sent.saturating_sub(self.completed.0) {
            series.notes.push(format!("At {at}, {failed} of {sent} requests failed."));
        }
    }
}
