//! A row of our own `stages.json`, without its folder.

use serde::Deserialize;

use super::Stage;
use crate::analysis::rates::is_long_prefill;
use crate::analysis::stage::Status;
use crate::import::number::{Amount, Count};
use crate::import::{Place, note_once};
use crate::record::{Metric, Series, Source};
use crate::text::short_target;

/// The keys that ctxdive adds, in which the rates are already worked out.
#[derive(Deserialize)]
pub struct Ours {
    status: Status,
    round: Count,
    missed_tokens: Option<Count>,
    decode_tps: Option<Summary>,
    prefill_tps: Option<Summary>,
    ttft_s: Option<Summary>,
    cold_prefill_tps: Option<Summary>,
    cold_ttft_s: Option<Summary>,
    concurrency: Option<Together>,
    sources: Sources,
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
struct Summary {
    median: Amount,
    min: Amount,
    max: Amount,
    n: Count,
    tokens: Option<Count>,
    source: Source,
}

#[derive(Deserialize)]
struct Together {
    climb_tps: Option<Amount>,
}

#[derive(Deserialize)]
struct Sources {
    effective_depth: Option<Source>,
    reuse: Option<Source>,
    prompt_per_second: Option<Source>,
}

#[derive(Deserialize)]
struct Finding {
    message: String,
}

impl Ours {
    pub fn add_to(self, series: &mut Series, stage: &Stage) {
        let label = short_target(stage.target_tokens.map(Count::get));
        series
            .notes
            .extend(self.findings.iter().map(|finding| format!("{label}: {}", finding.message)));
        let Some(depth) = stage.target().filter(|_| self.status == Status::Ok) else { return };
        let place = Place { visit: self.round.0 as usize, depth };
        let [counted, reuse, timed] =
            [self.sources.effective_depth, self.sources.reuse, self.sources.prompt_per_second]
                .map(|source| source.unwrap_or(Source::Server));
        stage.add_counts(series, place, [counted, reuse]);
        place.add(series, Metric::MissedTokens, reuse, self.missed_tokens.map(|n| n.0 as f64));
        let climbed = stage.prompt_per_second.zip(stage.prompt_ms).filter(|(rate, ms)| {
            self.cold_prefill_tps.is_none() && is_long_prefill(rate.0 * ms.0 / 1e3)
        });
        let (timed, rate) = match &self.concurrency {
            Some(together) => (timed.max(Source::Client), climbed.and(together.climb_tps)),
            None => (timed, climbed.map(|(rate, _)| rate)),
        };
        place.add(series, Metric::ClimbTps, timed, rate.map(Amount::get));
        let computed = self.prefill_tps.as_ref().or(self.ttft_s.as_ref()).and_then(|it| it.tokens);
        place.add(series, Metric::PrefillTokens, reuse, computed.map(|n| n.0 as f64));
        for (metric, summary) in [
            (Metric::DecodeTps, self.decode_tps),
            (Metric::PrefillTps, self.prefill_tps),
            (Metric::TtftS, self.ttft_s),
            (Metric::ColdPrefillTps, self.cold_prefill_tps),
            (Metric::ColdTtftS, self.cold_ttft_s),
        ] {
            let Some(Summary { median, min, max, n: Count(n), source, .. }) = summary else {
                continue;
            };
            let values: &[Amount] = match n {
                1 => &[median],
                2 => &[min, max],
                _ => &[min, median, max],
            };
            place.add(series, metric, source, values.iter().map(|value| value.0));
            if n > 3 {
                note_once(
                    series,
                    "This file keeps only the least, median and greatest sample of a stage; its result folder has them all.",
                );
            }
        }
    }
}
