//! Another script's ladder, whose reuse and rates have to be worked out.

use super::stage::ReadStage;
use crate::import::number::{Amount, WholeNumber};
use crate::import::series::Spot;
use crate::measure::rates::{LEAST_TIMED_TOKENS, is_long_prefill};
use crate::measure::reuse;
use crate::record::{Metric, Reuse, Series, Source};
use crate::text::{grouped, list, short_depth};

/// Real text does not let a draft model guess this well.
const FLATTERING_ACCEPTANCE: f64 = 0.99;

/// What is gathered on the way up another script's ladder.
#[derive(Default)]
pub struct Foreign {
    visit: usize,
    /// The target and the depth of the stage before.
    below: Option<(u64, u64)>,
    overshoots: Vec<u64>,
    rewinds: Vec<u64>,
    losses: Vec<u64>,
    /// The targets at which the server held more than this ladder had sent.
    already_warm: Vec<u64>,
    /// The length of the reply before, which a server may keep too.
    reply: u64,
    flattered: bool,
}

impl Foreign {
    pub fn add_to(&mut self, series: &mut Series, stage: &ReadStage) {
        let target = stage.target().unwrap_or_default();
        if self.below.take_if(|(below, _)| *below >= target).is_some() {
            self.visit += 1;
        }
        let place = Spot { visit: self.visit, depth: target };
        stage.add_counts(series, place, [Source::Server; 2]);
        self.flattered |= stage.acceptance() >= Some(FLATTERING_ACCEPTANCE);
        let over = stage.depth().filter(|&depth| target > 0 && depth > target);
        self.overshoots.extend(over.map(|depth| depth - target));

        // The file does not say what was shared, so the whole prompt before stands in for it.
        let expected = self.below.map_or(0, |(_, depth)| depth);
        let cached = stage.cache_n.map(WholeNumber::get);
        let cached = cached.or_else(|| stage.depth()?.checked_sub(stage.prompt_n?.0));
        // What an earlier run left in the cache hides what this one would have missed.
        let was_warm = cached > Some(expected + self.reply + reuse::FULL_MISS);
        self.already_warm.extend(was_warm.then_some(target));
        self.reply = stage.predicted_n.map_or(0, WholeNumber::get);
        let cached = cached.filter(|_| !was_warm);
        let missed = cached.map(|cached| expected.saturating_sub(cached));
        let verdict = reuse::classify(expected, cached, None);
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
        let computed = stage.prompt_n.map(WholeNumber::get);
        if computed.is_none_or(|computed| is_long_prefill(computed as f64)) {
            let (source, value) = rate(computed, stage.prompt_ms, stage.prompt_per_second);
            place.add(series, metric, source, value);
        }
        let made = stage.predicted_n.map(WholeNumber::get);
        if made.is_none_or(|made| made >= LEAST_TIMED_TOKENS) {
            let after_first = made.map(|made| made - 1);
            let (source, value) = rate(after_first, stage.predicted_ms, stage.predicted_per_second);
            place.add(series, Metric::DecodeTps, source, value);
        }
    }

    pub fn notes(mut self) -> Vec<String> {
        self.rewinds.dedup();
        let mut notes = Vec::new();
        if !self.losses.is_empty() {
            let targets = listed(&self.losses, short_depth);
            notes.push(format!(
                "At {targets}, the server recomputed much of the stage before, so the cache or \
                 the script did not keep the prefix."
            ));
        }
        if !self.already_warm.is_empty() {
            let targets = listed(&self.already_warm, short_depth);
            notes.push(format!(
                "At {targets}, the server already held more than the stage before had sent, so \
                 missed tokens are unknown."
            ));
        }
        if self.flattered {
            notes.push(
                "Draft acceptance of 99% and more suggests repetitive filler text, which flatters \
                 the decode speed."
                    .into(),
            );
        }
        if !self.rewinds.is_empty() {
            let missed = listed(&self.rewinds, grouped);
            notes.push(format!(
                "Warm stages reuse {missed} tokens fewer than the depth before, which is a normal \
                 rewind to a checkpoint or a block."
            ));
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
