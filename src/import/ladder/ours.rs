//! A row of a `stages.json` from 0.1.1 or before, which has no `measurements`.

use serde::Deserialize;

use super::stage::ReadStage;
use crate::import::number::{Amount, WholeNumber};
use crate::import::series::{Spot, note_once};
use crate::measure::ladder::Status;
use crate::measure::rates::is_long_prefill;
use crate::record::{Metric, Series, Source};

/// The keys that ctxdive adds, in which the rates are already worked out.
#[derive(Deserialize)]
pub struct Ours {
    status: Status,
    round: WholeNumber,
    missed_tokens: Option<WholeNumber>,
    decode_tps: Option<StoredSpread>,
    prefill_tps: Option<StoredSpread>,
    ttft_s: Option<StoredSpread>,
    cold_prefill_tps: Option<StoredSpread>,
    cold_ttft_s: Option<StoredSpread>,
    concurrency: Option<Together>,
    sources: StoredSources,
}

#[derive(Deserialize)]
struct StoredSpread {
    median: Amount,
    min: Amount,
    max: Amount,
    n: WholeNumber,
    tokens: Option<WholeNumber>,
    source: Source,
}

#[derive(Deserialize)]
struct Together {
    climb_tps: Option<Amount>,
}

#[derive(Deserialize)]
struct StoredSources {
    effective_depth: Option<Source>,
    reuse: Option<Source>,
    prompt_per_second: Option<Source>,
}

impl Ours {
    pub fn add_to(self, series: &mut Series, stage: &ReadStage) {
        let Some(depth) = stage.target().filter(|_| self.status == Status::Ok) else { return };
        let place = Spot { visit: self.round.0 as usize, depth };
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
            let Some(StoredSpread { median, min, max, n: WholeNumber(n), source, .. }) = summary
            else {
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
                    "This file keeps only the least, median and greatest sample of a stage; its \
                     result folder has them all.",
                );
            }
        }
    }
}
