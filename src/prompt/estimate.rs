//! Counting without the server's tokenizer: ours, scaled by what the server has reported.

/// Less than this many tokens say too little about the ratio of two vocabularies.
const LEAST_BASIS: f64 = 96.0;
/// A stretch this long replaces any earlier ratio.
const AMPLE_BASIS: f64 = 4096.0;
/// The ratio varies by less than this along text of one kind.
const USUAL_VARIATION: f64 = 0.15;
/// No vocabulary needs much fewer tokens than this for each of ours, in any script.
const LEAST_SCALE: f64 = 0.55;
/// The same for text of any kind, such as a genome, a table of numbers or runs of one character.
const LEAST_SCALE_OF_ANY_TEXT: f64 = 0.1;
/// A text whose tokens are longer or shorter by more than this is of another kind.
const USUAL_LENGTH_VARIATION: f64 = 0.25;

pub fn estimate_tokens(text: &str) -> Vec<u32> {
    tiktoken_rs::o200k_base_singleton().encode_ordinary(text)
}

/// The server's tokens for each of ours.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    pub scale: f64,
    /// Our tokens in the stretch that the scale was learnt on.
    basis: f64,
    /// The bytes to each of those.
    token_length: f64,
    /// Generated text is alike throughout. A user's may change its language at any point.
    text_is_even: bool,
}

impl Calibration {
    pub fn new(text_is_even: bool) -> Self {
        Self { scale: 1.0, basis: 0.0, token_length: 0.0, text_is_even }
    }

    /// The prompt grew by `bytes`, which are `ours` tokens as we count and `theirs` as the server does.
    pub fn learn(&mut self, bytes: usize, ours: f64, theirs: f64) {
        let text_changed =
            !self.text_is_even && (theirs / ours / self.scale - 1.0).abs() > USUAL_VARIATION;
        let enough =
            if text_changed { LEAST_BASIS } else { self.basis.clamp(LEAST_BASIS, AMPLE_BASIS) };
        if ours >= enough && theirs > 0.0 {
            (self.scale, self.basis, self.token_length) =
                (theirs / ours, ours, bytes as f64 / ours);
        }
    }

    /// How far an estimate of this many new tokens, in this many bytes, may overshoot with nothing
    /// cut. Where that is nearly all of them, a cut shows only in that the count does not grow.
    pub fn doubt(&self, tokens: f64, bytes: usize) -> f64 {
        let token_length = bytes as f64 * self.scale / tokens;
        let is_familiar = (token_length / self.token_length - 1.0).abs() < USUAL_LENGTH_VARIATION;
        let share = if self.text_is_even && self.basis > 0.0 {
            // The ratio's chance variation averages out over the shorter of the two stretches.
            0.03 + 3.0 / tokens.min(self.basis).max(LEAST_BASIS).sqrt()
        } else if self.text_is_even || is_familiar {
            (2.0 * USUAL_VARIATION).max(1.0 - LEAST_SCALE / self.scale)
        } else {
            USUAL_VARIATION.max(1.0 - LEAST_SCALE_OF_ANY_TEXT / self.scale)
        };
        share * tokens
    }
}
