//! A ladder: our own `stages.json`, or another script's file with the same first keys.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::number::{Amount, Count};
use super::rows::Row;
use super::{Imported, Place, Shape, note_once, series};
use crate::analysis::rates::{LEAST_TIMED_TOKENS, is_long_prefill};
use crate::analysis::reuse::{self, Reuse};
use crate::record::value_text;
use crate::record::{Metric, Series, Source};
use crate::text::list;
use crate::text::short_target;
use crate::text::{excerpt, grouped, short_depth};

/// Real text does not let a draft model guess this well.
const FLATTERING_ACCEPTANCE: f64 = 0.99;

#[derive(Deserialize)]
struct Stage {
    target_tokens: Option<Count>,
    effective_depth: Option<Count>,
    cache_n: Option<Count>,
    prompt_n: Option<Count>,
    prompt_ms: Option<Amount>,
    prompt_per_second: Option<Amount>,
    predicted_n: Option<Count>,
    predicted_ms: Option<Amount>,
    predicted_per_second: Option<Amount>,
    draft_n: Option<Count>,
    draft_n_accepted: Option<Count>,
    gpu_after: Option<Value>,
    aborted: Option<Value>,
    /// Only ctxdive writes this.
    sources: Option<Value>,
}

/// The keys that ctxdive adds, in which the rates are already worked out.
#[derive(Deserialize)]
struct Ours {
    status: String,
    round: usize,
    missed_tokens: Option<Count>,
    decode_tps: Option<Summary>,
    prefill_tps: Option<Summary>,
    ttft_s: Option<Summary>,
    cold_prefill_tps: Option<Summary>,
    cold_ttft_s: Option<Summary>,
    sources: Sources,
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
struct Summary {
    median: Amount,
    min: Amount,
    max: Amount,
    n: usize,
    tokens: Option<Count>,
    source: Source,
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

pub fn read(name: &str, rows: &[Row]) -> Result<Imported> {
    let mut series = series(name.to_owned());
    let (mut foreign, mut gpu) = (Foreign::default(), None);
    for row in rows {
        let mut stage: Stage = row.parse()?;
        gpu = stage.gpu_after.take().or(gpu);
        if let Some(why) = stage.aborted.as_ref().filter(|why| **why != false) {
            series.notes.push(format!("The run was aborted: {}", excerpt(&value_text(why), 300)));
        } else if stage.sources.as_ref().is_some_and(|sources| sources.get("reuse").is_some()) {
            row.parse::<Ours>()?.add_to(&mut series, &stage);
        } else {
            anyhow::ensure!(
                stage.target().is_some(),
                "line {}: the stage has no `target_tokens`",
                row.number()
            );
            foreign.add_to(&mut series, &stage);
        }
    }
    series.notes.splice(0..0, foreign.notes());
    let facts = Vec::from_iter(gpu.map(|gpu| ("GPU after", describe_gpu(&gpu))));
    Ok(Imported { series: vec![series], shape: Shape::Depths, facts })
}

impl Stage {
    fn depth(&self) -> Option<u64> {
        self.effective_depth.map(Count::get).or_else(|| Some(self.cache_n?.0 + self.prompt_n?.0))
    }

    fn target(&self) -> Option<u64> {
        self.target_tokens.map(Count::get).or(self.depth())
    }

    fn acceptance(&self) -> Option<f64> {
        Some(self.draft_n_accepted?.0 as f64 / self.draft_n.filter(|n| n.0 > 0)?.0 as f64)
    }

    fn add_counts(&self, series: &mut Series, place: Place, [depth, reuse]: [Source; 2]) {
        place.add(series, Metric::Depth, depth, self.depth().map(|depth| depth as f64));
        place.add(series, Metric::ReusedTokens, reuse, self.cache_n.map(|n| n.0 as f64));
        place.add(series, Metric::DraftAcceptRate, Source::Server, self.acceptance());
    }
}

impl Ours {
    fn add_to(self, series: &mut Series, stage: &Stage) {
        let label = short_target(stage.target_tokens.map(Count::get));
        series
            .notes
            .extend(self.findings.iter().map(|finding| format!("{label}: {}", finding.message)));
        let Some(depth) = stage.target().filter(|_| self.status == "ok") else { return };
        let place = Place { visit: self.round, depth };
        let [counted, reuse, timed] =
            [self.sources.effective_depth, self.sources.reuse, self.sources.prompt_per_second]
                .map(|source| source.unwrap_or(Source::Server));
        stage.add_counts(series, place, [counted, reuse]);
        place.add(series, Metric::MissedTokens, reuse, self.missed_tokens.map(|n| n.0 as f64));
        let climbed = stage.prompt_per_second.zip(stage.prompt_ms).filter(|(rate, ms)| {
            self.cold_prefill_tps.is_none() && is_long_prefill(rate.0 * ms.0 / 1e3)
        });
        place.add(series, Metric::ClimbTps, timed, climbed.map(|(rate, _)| rate.0));
        let computed = self.prefill_tps.as_ref().or(self.ttft_s.as_ref()).and_then(|it| it.tokens);
        place.add(series, Metric::PrefillTokens, reuse, computed.map(|n| n.0 as f64));
        for (metric, summary) in [
            (Metric::DecodeTps, self.decode_tps),
            (Metric::PrefillTps, self.prefill_tps),
            (Metric::TtftS, self.ttft_s),
            (Metric::ColdPrefillTps, self.cold_prefill_tps),
            (Metric::ColdTtftS, self.cold_ttft_s),
        ] {
            let Some(Summary { median, min, max, n, source, .. }) = summary else { continue };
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

/// What is gathered on the way up another script's ladder.
#[derive(Default)]
struct Foreign {
    visit: usize,
    /// The target and the depth of the stage before.
    below: Option<(u64, u64)>,
    overshoots: Vec<u64>,
    rewinds: Vec<u64>,
    losses: Vec<u64>,
    flattered: bool,
}

impl Foreign {
    fn add_to(&mut self, series: &mut Series, stage: &Stage) {
        let target = stage.target().unwrap_or_default();
        if self.below.take_if(|(below, _)| *below >= target).is_some() {
            self.visit += 1;
        }
        let place = Place { visit: self.visit, depth: target };
        stage.add_counts(series, place, [Source::Server; 2]);
        self.flattered |= stage.acceptance() >= Some(FLATTERING_ACCEPTANCE);
        let over = stage.depth().filter(|&depth| target > 0 && depth > target);
        self.overshoots.extend(over.map(|depth| depth - target));

        // The file does not say what was shared, so the whole prompt before stands in for it.
        let expected = self.below.map_or(0, |(_, depth)| depth);
        let cached = stage.cache_n.map(Count::get);
        let cached = cached.or_else(|| stage.depth()?.checked_sub(stage.prompt_n?.0));
        let missed = cached.map(|cached| expected.saturating_sub(cached));
        let verdict = reuse::classify(expected, cached);
        let judged = missed.filter(|_| expected >= reuse::ROUNDING);
        place.add(series, Metric::MissedTokens, Source::Inferred, judged.map(|n| n as f64));
        match verdict {
            Some(Reuse::Rounded) => self.rewinds.extend(missed),
            Some(Reuse::Lost | Reuse::Partial) => self.losses.push(target),
            _ => {}
        }
        self.below = Some((target, stage.depth().unwrap_or(target)));

        let metric =
            if verdict == Some(Reuse::Lost) { Metric::ColdPrefillTps } else { Metric::ClimbTps };
        let computed = stage.prompt_n.map(Count::get);
        if computed.is_none_or(|computed| is_long_prefill(computed as f64)) {
            let (source, value) = rate(computed, stage.prompt_ms, stage.prompt_per_second);
            place.add(series, metric, source, value);
        }
        let made = stage.predicted_n.map(Count::get);
        if made.is_none_or(|made| made >= LEAST_TIMED_TOKENS) {
            let after_first = made.map(|made| made - 1);
            let (source, value) = rate(after_first, stage.predicted_ms, stage.predicted_per_second);
            place.add(series, Metric::DecodeTps, source, value);
        }
    }

    fn notes(mut self) -> Vec<String> {
        self.rewinds.dedup();
        let mut notes = Vec::new();
        if !self.losses.is_empty() {
            let targets = listed(&self.losses, short_depth);
            notes.push(format!("At {targets}, the server recomputed much of the stage before, so the cache or the script did not keep the prefix."));
        }
        if self.flattered {
            notes.push("Draft acceptance of 99% and more suggests repetitive filler text, which flatters the decode speed.".into());
        }
        if !self.rewinds.is_empty() {
            let missed = listed(&self.rewinds, grouped);
            notes.push(format!("Warm stages reuse {missed} tokens fewer than the depth before, which is a normal rewind to a checkpoint or a block."));
        }
        if !self.overshoots.is_empty() {
            let over = listed(&self.overshoots, grouped);
            notes.push(format!("Depths overshoot their targets by {over} tokens."));
        }
        notes
    }
}

/// From the counts and times if the file has them, and else the script's own figure.
fn rate(tokens: Option<u64>, ms: Option<Amount>, given: Option<Amount>) -> (Source, Option<f64>) {
    match tokens.zip(ms) {
        Some((tokens, ms)) => (Source::Server, Some(tokens as f64 * 1e3 / ms.0)),
        None => (Source::Reported, given.map(Amount::get)),
    }
}

fn listed(numbers: &[u64], show: fn(u64) -> String) -> String {
    match numbers.iter().min().zip(numbers.iter().max()) {
        Some((&least, &most)) if numbers.len() > 6 => format!("{} to {}", show(least), show(most)),
        _ => list(numbers.iter().copied().map(show)).unwrap_or_default(),
    }
}

/// nvidia-smi's lines, or an object of readings, or a list of either.
fn describe_gpu(gpu: &Value) -> String {
    let parts: Vec<_> = match gpu {
        Value::Object(readings) => {
            readings.iter().map(|(name, value)| format!("{name} {}", value_text(value))).collect()
        }
        Value::Array(gpus) => gpus.iter().map(describe_gpu).collect(),
        other => value_text(other).lines().map(str::to_owned).collect(),
    };
    parts.join(if gpu.is_object() { ", " } else { "; " })
}
