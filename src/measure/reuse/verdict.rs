//! The word for a count of reused tokens.

use crate::record::Reuse;

/// A loss this small is the question and a token at the seam.
pub const FULL_MISS: u64 = 64;
/// A loss up to this is a block or a checkpoint, and a prefix under it is too shallow to judge.
pub const ROUNDING: u64 = 4096;

/// Under a quarter.
pub fn is_mostly_lost(kept: u64, of: u64) -> bool {
    kept.saturating_mul(4) < of
}

/// `block` is the size of which the server's hits are known to be multiples.
pub fn classify(expected: u64, cached: Option<u64>, block: Option<u64>) -> Option<Reuse> {
    match cached.map(|cached| (cached, expected.saturating_sub(cached))) {
        _ if expected == 0 => None,
        None => Some(Reuse::Unknown),
        Some((_, ..=FULL_MISS)) => Some(Reuse::Full),
        _ if expected < ROUNDING => None,
        Some((_, missed)) if Some(missed) <= block => Some(Reuse::Rounded),
        Some((cached, _)) if is_mostly_lost(cached, expected) => Some(Reuse::Lost),
        Some((_, ..=ROUNDING)) => Some(Reuse::Rounded),
        Some(_) => Some(Reuse::Partial),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_word_begins_where_the_method_says() {
        for (expected, cached, block, word) in [
            (0, Some(0), None, None),
            (9000, None, None, Some(Reuse::Unknown)),
            (100, Some(36), None, Some(Reuse::Full)),
            (4095, Some(0), None, None),
            (9000, Some(8935), None, Some(Reuse::Rounded)),
            (9000, Some(4904), None, Some(Reuse::Rounded)),
            (9000, Some(4903), None, Some(Reuse::Partial)),
            (9000, Some(2250), None, Some(Reuse::Partial)),
            (9000, Some(2249), None, Some(Reuse::Lost)),
            (30_000, Some(20_000), Some(10_000), Some(Reuse::Rounded)),
            (30_001, Some(20_000), Some(10_000), Some(Reuse::Partial)),
            (9000, Some(0), Some(10_000), Some(Reuse::Rounded)),
        ] {
            assert_eq!(classify(expected, cached, block), word, "{cached:?} of {expected}");
        }
    }
}
