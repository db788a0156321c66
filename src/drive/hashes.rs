//! Names for tokens that give nothing away to someone who lacks the text before them.

use sha2::{Digest, Sha256};

use crate::record::Choices;

/// A text so far. Saved results are compared by these hashes, so they must never change.
#[derive(Clone, Default)]
pub struct TextHash(Sha256);

impl TextHash {
    pub fn and(&self, more: &str) -> Self {
        Self(self.0.clone().chain_update(more))
    }

    pub fn short(self) -> u32 {
        let digest = self.0.finalize();
        u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]])
    }

    /// Tokens that print alike, as halves of characters do, count as one.
    pub fn choices(&self, tokens: &[(String, f64)]) -> Choices {
        let mut named = indexmap::IndexMap::<_, f64>::new();
        for (token, probability) in tokens {
            *named.entry(self.and(token).short()).or_default() += probability;
        }
        named.sorted_by(|_, a, _, b| b.total_cmp(a)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tokens_name_is_fixed_and_depends_on_the_text_before_it() {
        let after = |text| TextHash::default().and(text).choices(&[("c".into(), 0.5)]);
        // SHA-256 of "abc".
        assert_eq!(after("ab"), [(0xba78_16bf, 0.5)]);
        assert_ne!(after("ab"), after("ba"));
    }
}
