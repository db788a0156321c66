//! Counting without the server's tokenizer: ours, scaled by what the server has reported.

/// Less than this many tokens say too little about the ratio of two vocabularies.
const LEAST_BASIS: f64 = 96.0;
/// A stretch this long replaces any earlier ratio.
const AMPLE_BASIS: f64 = 4096.0;
/// The ratio varies by less than this along text of one kind.
const USUAL_VARIATION: f64 = 0.15;
/// No vocabulary needs much fewer tokens than this for each of ours, in any script.
const LEAST_SCALE: f64 = 0.55;

pub fn estimate_tokens(text: &str) -> Vec<u32> {
    tiktoken_rs::o200k_base_singleton().encode_ordinary(text)
}

/// The server's tokens for each of ours.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    pub scale: f64,
    /// Our tokens in the stretch that the scale was learnt on.
    basis: f64,
    /// Generated text is alike throughout. A user's may change its language at any point.
    text_is_even: bool,
}

impl Calibration {
    pub fn new(text_is_even: bool) -> Self {
        Self { scale: 1.0, basis: 0.0, text_is_even }
    }

    /// The prompt grew by `ours` tokens as we count, and by `theirs` as the server does.
    pub fn learn(&mut self, ours: f64, theirs: f64) {
        let text_changed =
            !self.text_is_even && (theirs / ours / self.scale - 1.0).abs() > USUAL_VARIATION;
        let enough =
            if text_changed { LEAST_BASIS } else { self.basis.clamp(LEAST_BASIS, AMPLE_BASIS) };
        if ours >= enough && theirs > 0.0 {
            (self.scale, self.basis) = (theirs / ours, ours);
        }
    }

    /// How far an estimate of this many new tokens may overshoot with nothing cut.
    pub fn doubt(&self, tokens: f64) -> f64 {
        let share = match self.text_is_even && self.basis > 0.0 {
            // The ratio's chance variation averages out over the shorter of the two stretches.
            true => 0.03 + 3.0 / tokens.min(self.basis).max(LEAST_BASIS).sqrt(),
            false => USUAL_VARIATION.max(1.0 - LEAST_SCALE / self.scale),
        };
        share * tokens
    }
}
