//! Losses that are how a cache is built, and no fault.

use schemars::JsonSchema;
use serde::Serialize;

use super::verdict::{FULL_MISS, ROUNDING, is_mostly_lost};
use crate::record::Sample;

/// A smaller common divisor comes by chance.
const LEAST_BLOCK: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "kind", content = "tokens", rename_all = "snake_case")]
pub enum Rounding {
    /// Hits are whole blocks of this size.
    Block(u64),
    /// The server went back to a checkpoint this far before the first new token.
    Checkpoint(u64),
}

impl Rounding {
    /// The prompts had `shared` tokens in common, and `matched` with a reply that was sent back.
    pub fn of(block: Option<u64>, shared: u64, matched: u64, cached: u64) -> Option<Self> {
        let missed = shared.saturating_sub(cached);
        match block {
            Some(block) if missed <= block => Some(Self::Block(block)),
            // Nothing reused is no checkpoint, however short the prompt.
            _ => (missed <= ROUNDING && !is_mostly_lost(cached, shared))
                .then(|| Self::Checkpoint(matched.saturating_sub(cached))),
        }
    }
}

/// The largest size of which every hit is a multiple. Hits of a single size may as well be all that
/// the cache holds, unless a prompt just short of that size got nothing.
pub fn block_size<'a>(samples: impl Iterator<Item = &'a Sample> + Clone) -> Option<u64> {
    let counts =
        samples.filter_map(|it| Some((it.sent.expected_cache_n, it.accepted()?.cached_tokens?)));
    let mut hits = counts.clone().map(|(_, cached)| cached).filter(|&cached| cached > 0);
    let block = hits.clone().reduce(greatest_common_divisor).filter(|&it| it >= LEAST_BLOCK)?;
    let just_short = block.saturating_sub(4 * FULL_MISS).max(ROUNDING / 2)..block;
    let is_shown = hits.any(|cached| cached != block)
        || counts.clone().any(|(expected, cached)| cached == 0 && just_short.contains(&expected));
    is_shown.then_some(block)
}

/// After a large loss on hits of a single size: a prompt of this depth, somewhat short of that size,
/// tells whole blocks from a cache that holds no more.
pub fn depth_that_shows_blocks(samples: &[Sample]) -> Option<u64> {
    let last = samples.last()?;
    let cached = last.accepted()?.cached_tokens.filter(|&cached| cached > ROUNDING)?;
    let is_unexplained = last.sent.expected_cache_n > cached + ROUNDING
        && block_size(samples.iter()).is_none()
        && samples
            .iter()
            .filter_map(|it| it.accepted()?.cached_tokens)
            .all(|it| it == 0 || it == cached);
    let was_tried =
        samples.iter().any(|it| (cached / 8 * 7..cached).contains(&it.sent.expected_cache_n));
    // Far enough that an estimate cannot land beyond it.
    (is_unexplained && !was_tried).then(|| cached - cached / 16)
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
