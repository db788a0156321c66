//! How much of the expected prefix the server reused: by its counter, or else by its time.

mod stage;
mod stopwatch;

pub use stage::StageReuse;
pub use stopwatch::{Stopwatch, contradicts_counter};

use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::{Finding, Kind, rates};
use crate::record::Reply;

/// A loss this small is the question and a token at the seam.
pub const FULL_MISS: u64 = 64;
/// A loss up to this is a block or a checkpoint, and a prefix under it is too shallow to judge.
pub const ROUNDING: u64 = 4096;
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reuse {
    Unknown,
    Full,
    Lost,
    Rounded,
    Partial,
}

pub fn classify(expected: u64, cached: Option<u64>) -> Option<Reuse> {
    match cached.map(|cached| (cached, expected.saturating_sub(cached))) {
        _ if expected == 0 => None,
        None => Some(Reuse::Unknown),
        Some((_, ..=FULL_MISS)) => Some(Reuse::Full),
        _ if expected < ROUNDING => None,
        Some((cached, _)) if cached * 4 < expected => Some(Reuse::Lost),
        Some((_, ..=ROUNDING)) => Some(Reuse::Rounded),
        Some(_) => Some(Reuse::Partial),
    }
}

/// What recomputing the prefix cost. Early tokens are cheaper, so the progress curve is used where
/// there is one.
pub fn missed_seconds(reply: &Reply, expected: u64) -> Option<f64> {
    let (cached, depth) = (reply.cached_tokens?, reply.prompt_tokens?);
    if cached >= expected {
        return Some(0.0);
    }
    let total = rates::prefill_seconds(reply)?.value;
    let inner = reply
        .progress
        .iter()
        .copied()
        .filter(|&(tokens, seconds)| cached < tokens && tokens < depth && seconds < total);
    let curve: Vec<_> = [(cached, 0.0)].into_iter().chain(inner).chain([(depth, total)]).collect();
    let &[(from, start), (to, end)] = curve.array_windows().find(|[_, (to, _)]| *to >= expected)?;
    Some(start + (end - start) * (expected - from) as f64 / (to - from) as f64)
}

pub fn conflict() -> Finding {
    Kind::ReuseConflict.with(
        "The server's count of cached tokens and the time that it took contradict each other, so reuse is unknown and no \
         figure rests on that count. A gateway may be filling it in.",
    )
}
