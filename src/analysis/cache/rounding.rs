//! Small losses that are how a cache is built, and no fault.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use crate::record::{Probe, Visit};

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
    pub fn of(block: Option<u64>, probe: &Probe, shared: u64, cached: u64) -> Option<Self> {
        let matched =
            shared + probe.sent_back.filter(|back| back.verified).map_or(0, |back| back.tokens);
        match block {
            Some(block) if shared.saturating_sub(cached) <= block => Some(Self::Block(block)),
            // Nothing reused is no checkpoint, however short the prompt.
            _ => (cached * 4 >= shared).then(|| Self::Checkpoint(matched.saturating_sub(cached))),
        }
    }
}

/// The largest size of which every hit is a multiple.
pub fn block_size(visit: &Visit) -> Option<u64> {
    let counts = visit
        .samples
        .iter()
        .chain(&visit.probes)
        .filter_map(|sample| sample.accepted()?.cached_tokens);
    let hits: BTreeSet<_> = counts.filter(|&cached| cached > 0).collect();
    hits.iter()
        .copied()
        .reduce(greatest_common_divisor)
        .filter(|&block| block >= LEAST_BLOCK && hits.len() >= 2)
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
