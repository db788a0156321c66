//! Counting without the server's tokenizer: ours, scaled by what the server has reported.

/// Less than this many tokens say too little about the ratio of two vocabularies.
const LEAST_BASIS: f64 = 96.0;
/// A stretch this long replaces any earlier ratio, since the text may have changed its kind.
const AMPLE_BASIS: f64 = 4096.0;

pub fn estimate_tokens(text: &str) -> Vec<u32> {
    tiktoken_rs::o200k_base_singleton().encode_ordinary(text)
}

/// The server's tokens for each of ours.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    pub scale: f64,
    /// Our tokens in the stretch that the scale was learnt on, and that stretch's bytes for each.
    basis: f64,
    density: f64,
}

impl Default for Calibration {
    fn default() -> Self {
        Self { scale: 1.0, basis: 0.0, density: 0.0 }
    }
}

impl Calibration {
    /// The prompt grew by `bytes`, which we count as `ours` tokens and the server as `theirs`.
    pub fn learn(&mut self, bytes: f64, ours: f64, theirs: f64) {
        if ours >= self.basis.clamp(LEAST_BASIS, AMPLE_BASIS) && theirs > 0.0 {
            *self = Self { scale: theirs / ours, basis: ours, density: bytes / ours };
        }
    }

    /// How far, as a share, an estimate of such a stretch may overshoot with nothing cut.
    pub fn doubt(&self, bytes: f64, ours: f64) -> f64 {
        let like_the_basis = self.basis > 0.0 && (bytes / ours / self.density - 1.0).abs() < 0.2;
        if like_the_basis { 0.15 } else { 0.5 }
    }
}
