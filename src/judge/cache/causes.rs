//! What a client's own requests lost, by cause.

use indexmap::IndexMap;

use super::findings::PatternRow;
use crate::measure::patterns::CacheRow;
use crate::record::{Layer, Pattern, Reuse};

pub struct Cause {
    pub layer: Layer,
    /// Where the prompts part, if they do, as in the first request.
    pub place: Option<String>,
    pub is_a_clock: bool,
    pub requests: usize,
    /// Each is None where a request lacks it.
    pub tokens: Option<u64>,
    pub seconds: Option<f64>,
}

/// Whose fault it is, if it lost something that a healthy cache would have kept.
pub fn culprit(row: &CacheRow) -> Option<Layer> {
    row.blame.filter(|_| row.rounding.is_none() && row.reuse != Some(Reuse::Full))
}

/// The costliest first.
pub fn ranked(rows: &[PatternRow]) -> Vec<Cause> {
    let mut causes = IndexMap::new();
    for row in rows.iter().filter(|row| row.pattern == Pattern::Replay) {
        let Some(layer) = culprit(row) else { continue };
        let difference = row.difference.as_ref().filter(|it| it.layer == layer);
        let (place, is_a_clock) = (
            difference.map(|it| it.place.clone()),
            difference.is_some_and(|it| it.looks_like_a_clock),
        );
        // A change that moves down the conversation with each turn is one cause.
        let kind = place.as_ref().map(|place| place.replace(|c: char| c.is_ascii_digit(), ""));
        let blank =
            Cause { layer, place, is_a_clock, requests: 0, tokens: Some(0), seconds: Some(0.0) };
        let cause = causes.entry((layer as u8, kind, is_a_clock)).or_insert(blank);
        cause.requests += 1;
        cause.tokens = cause.tokens.zip(row.missed).map(|(sum, own)| sum + own.value as u64);
        cause.seconds = cause.seconds.zip(row.missed_seconds).map(|(sum, own)| sum + own);
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    let all_are_timed = causes.iter().all(|cause| cause.seconds.is_some());
    let cost = |cause: &Cause| {
        cause
            .seconds
            .filter(|_| all_are_timed)
            .or(cause.tokens.map(|it| it as f64))
            .unwrap_or(f64::MAX)
    };
    causes.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    causes
}
