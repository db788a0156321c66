//! The short text that is scored at the end of a long prefix.

use std::ops::Range;

/// Positions that go on with the document, and as many that repeat its beginning.
const OF_EACH_KIND: usize = 16;
/// Enough of the early passage to tell which it is.
const CUE_STEPS: usize = 4;
/// From one position to the next: to the end of a word, where the text has words.
const STEP_BYTES: Range<usize> = 7..24;
/// No passage is longer, or reads more of the document from either place.
pub const PASSAGE_BYTES: usize = 1024;
const BRIDGE: &str = "\n\nThe text began like this:\n\n";

pub struct Passage {
    pub text: String,
    /// Offsets at which the next token is scored.
    pub positions: Vec<usize>,
    repeats_from: usize,
}

impl Passage {
    /// `fresh` follows the prefix in the document, and `early` opens it.
    pub fn new(fresh: &str, early: &str) -> Self {
        let mut positions: Vec<_> = steps(fresh).take(OF_EACH_KIND).collect();
        let mut text = [&fresh[..positions.last().copied().unwrap_or(0)], BRIDGE].concat();
        let repeats_from = text.len();
        let repeated = steps(early).skip(CUE_STEPS).take(OF_EACH_KIND);
        positions.extend(repeated.map(|offset| repeats_from + offset));
        text.push_str(early);
        Self { text, positions, repeats_from }
    }

    /// What has to come next, where only one thing is right.
    pub fn right_after(&self, position: usize) -> Option<&str> {
        (position >= self.repeats_from).then(|| &self.text[position..])
    }
}

/// Each ends before white space, which is where tokenizers cut too.
fn steps(text: &str) -> impl Iterator<Item = usize> {
    let next = |&from: &usize| {
        let [least, most] =
            [STEP_BYTES.start, STEP_BYTES.end].map(|step| text.floor_char_boundary(from + step));
        let ends_a_word = |&at: &usize| {
            text.is_char_boundary(at)
                && text[at..].starts_with(char::is_whitespace)
                && text[..at].ends_with(|last: char| !last.is_whitespace())
        };
        Some((least..most).find(ends_a_word).unwrap_or(most)).filter(|&at| at < text.len())
    };
    std::iter::successors(Some(0), next).skip(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_script_gives_every_position_within_the_limit() {
        for unit in ["some plain words ", "漢字に空白はない", "    x\n", "a"] {
            let text = unit.repeat(PASSAGE_BYTES / unit.len());
            let passage = Passage::new(&text, &text);
            assert_eq!(passage.positions.len(), 2 * OF_EACH_KIND, "{unit}");
            assert!(passage.positions.is_sorted_by(|a, b| a < b));
            assert!(passage.positions.last() < Some(&PASSAGE_BYTES));
            let rights = passage.positions.iter().filter_map(|&at| passage.right_after(at));
            assert_eq!(rights.filter(|right| text.ends_with(right)).count(), OF_EACH_KIND);
        }
    }
}
