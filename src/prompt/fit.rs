//! Fits a prompt to a token count.
//!
//! Tokenizing is local, so a prompt's count follows from a known one and the tokens around their
//! difference. Each byte is then counted about once, however many prompts hold it.

use super::{Document, Prompt};
use crate::record::Failure;

/// Text before a difference that is counted with it, so that no token straddles the window's start.
const MARGIN: usize = 512;
/// The most that is counted at once, which keeps memory flat and stays under tokenizers' limits.
const STRIDE: usize = 128 * 1024;
pub const USUAL_BYTES_PER_TOKEN: f64 = 4.0;
/// Fills the gap when the next character alone would take several tokens.
const PADDING: [&str; 3] = ["- ", "\n", "."];

pub trait Tokenizer {
    /// The tokens of a prompt with this text, in its template where that can be seen.
    async fn tokens(&self, text: &str) -> Result<Vec<u32>, Failure>;
}

#[derive(Clone, Debug)]
pub struct Counted {
    pub prompt: Prompt,
    pub tokens: f64,
}

pub struct Fitter<'a, C> {
    counter: &'a C,
    document: &'a mut Document,
    /// The server's tokens for each of the counter's.
    scale: f64,
    /// The window counted last, which is often the next one's starting point.
    last: (String, Vec<u32>),
}

impl<'a, C: Tokenizer> Fitter<'a, C> {
    pub fn new(counter: &'a C, document: &'a mut Document, scale: f64) -> Self {
        Self { counter, document, scale, last: Default::default() }
    }

    pub fn document(&mut self) -> &mut Document {
        self.document
    }

    /// Counts `prompt`, starting from a known count: one under the same nonce, or with no document.
    pub async fn count(
        &mut self,
        known: Option<&Counted>,
        prompt: Prompt,
    ) -> Result<Counted, Failure> {
        let mut at = match known {
            Some(known) => known.clone(),
            None => {
                let prompt = Prompt { end: 0, ..prompt.clone() };
                Counted { tokens: self.window(0, &prompt).await?.len() as f64, prompt }
            }
        };
        while at.prompt != prompt {
            let reach =
                prompt.end.clamp(at.prompt.end.saturating_sub(STRIDE), at.prompt.end + STRIDE);
            let next = Prompt { end: self.document.boundary(reach), ..prompt.clone() };
            let (removed, added) = self.difference(&at.prompt, &next).await?;
            at = Counted { prompt: next, tokens: at.tokens + added - removed };
        }
        Ok(at)
    }

    /// Moves the document's end until the prompt has `target` tokens, or the document is empty.
    pub async fn land(&mut self, from: Counted, target: u64) -> Result<Counted, Failure> {
        let target = target as f64;
        // An estimate moves in steps of its scale and cannot do better than one of them.
        let lands = |at: &Counted, scale: f64| (at.tokens - target).abs() <= scale / 2.0;
        let (mut below, mut above): (Option<Counted>, Option<usize>) = (None, None);
        let (mut at, mut bytes_per_token) = (from, USUAL_BYTES_PER_TOKEN);
        while !lands(&at, self.scale) {
            if at.tokens < target {
                below = Some(at.clone());
            } else {
                above = Some(at.prompt.end);
            }
            let jump =
                ((target - at.tokens) * bytes_per_token).clamp(-(STRIDE as f64), STRIDE as f64);
            let guess = (at.prompt.end as f64 + jump).max(0.0) as usize;
            let Some(end) =
                self.between(below.as_ref().map(|below| below.prompt.end), guess, above)
            else {
                return match below {
                    Some(below) => self.pad(below, target).await,
                    None => Ok(at),
                };
            };
            let next = self.count(Some(&at), Prompt { end, ..at.prompt.clone() }).await?;
            let (bytes, tokens) =
                (end.abs_diff(at.prompt.end) as f64, (next.tokens - at.tokens).abs());
            if bytes >= 64.0 {
                bytes_per_token = bytes / tokens.max(1.0);
            }
            at = next;
        }
        Ok(at)
    }

    /// A boundary strictly between the two: at the guess if that is inside, else halfway.
    fn between(
        &mut self,
        below: Option<usize>,
        guess: usize,
        above: Option<usize>,
    ) -> Option<usize> {
        let inside = |end: &usize| {
            below.is_none_or(|below| *end > below) && above.is_none_or(|above| *end < above)
        };
        let low = below.unwrap_or(0);
        // A character has at most four bytes.
        let fallbacks = above.map(|above| low.midpoint(above)).into_iter().chain(low + 1..=low + 4);
        [guess]
            .into_iter()
            .chain(fallbacks)
            .map(|offset| self.document.boundary(offset))
            .find(inside)
    }

    async fn pad(&mut self, mut at: Counted, target: f64) -> Result<Counted, Failure> {
        for padding in PADDING.iter().cycle().take(4 * PADDING.len()) {
            if target - at.tokens <= self.scale / 2.0 {
                break;
            }
            let question = format!("{padding}{}", at.prompt.question);
            let padded = self.count(Some(&at), Prompt { question, ..at.prompt.clone() }).await?;
            if padded.tokens > at.tokens && padded.tokens <= target + self.scale / 2.0 {
                at = padded;
            }
        }
        Ok(at)
    }

    /// The tokens with which two prompts under one nonce both begin.
    pub async fn shared_prefix(&mut self, one: &Counted, other: &Counted) -> Result<f64, Failure> {
        let (short, long) =
            if one.prompt.end <= other.prompt.end { (one, other) } else { (other, one) };
        let end = self.document.boundary(long.prompt.end.min(short.prompt.end + MARGIN));
        let (removed, _) =
            self.difference(&short.prompt, &Prompt { end, ..long.prompt.clone() }).await?;
        Ok((short.tokens - removed).max(0.0))
    }

    /// The tokens of each prompt after their common prefix.
    async fn difference(&mut self, from: &Prompt, to: &Prompt) -> Result<(f64, f64), Failure> {
        // Rounded, so that the windows of nearby prompts start alike and need no second count.
        let start =
            self.document.boundary(from.end.min(to.end).saturating_sub(MARGIN) / MARGIN * MARGIN);
        let (old, new) = (self.window(start, from).await?, self.window(start, to).await?);
        let common = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
        Ok(((old.len() - common) as f64 * self.scale, (new.len() - common) as f64 * self.scale))
    }

    async fn window(&mut self, start: usize, prompt: &Prompt) -> Result<Vec<u32>, Failure> {
        let text = self.document.text_from(start, prompt);
        if text != self.last.0 {
            let tokens = self.counter.tokens(&text).await?;
            // Otherwise a tokenizer that cuts its input would keep the search going for ever.
            if text.len() > STRIDE / 2 && tokens.len() < text.len() / 512 {
                return Err(Failure::other(
                    "the server's tokenizer cuts what it is given; try --dialect openai",
                ));
            }
            self.last = (text, tokens);
        }
        Ok(self.last.1.clone())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;
    use crate::prompt::{Corpus, Style};

    /// A vocabulary that spends up to three tokens on one character outside ASCII.
    struct Gpt2;

    impl Tokenizer for Gpt2 {
        async fn tokens(&self, text: &str) -> Result<Vec<u32>, Failure> {
            Ok(tiktoken_rs::r50k_base_singleton()
                .encode_ordinary(&format!("user\n{text}\nassistant\n")))
        }
    }

    fn whole(document: &mut Document, prompt: &Prompt) -> Vec<u32> {
        Gpt2.tokens(&document.text_from(0, prompt)).now_or_never().unwrap().unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 24,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn windows_agree_with_counting_everything(
            own in "[a-zа-я一-龥😀-😏0-9 \n]{0,1500}",
            targets in prop::collection::vec(100..6000_u64, 1..4),
        ) {
            let mut document = Document::new(&Corpus { own: own.into(), style: Style::Code }, Some(7));
            let mut last: Option<Counted> = None;
            for (index, target) in targets.into_iter().enumerate() {
                let end = last.as_ref().map_or(0, |last| last.prompt.end);
                let prompt = Prompt { opening: "Run a1.\n".into(), end, question: format!("Write poem {index}.") };
                let mut fitter = Fitter::new(&Gpt2, &mut document, 1.0);
                let start = fitter.count(last.as_ref(), prompt).now_or_never().unwrap().unwrap();
                let landed = fitter.land(start, target).now_or_never().unwrap().unwrap();
                let shared = last.as_ref().map(|last| fitter.shared_prefix(last, &landed).now_or_never());
                let tokens = whole(&mut document, &landed.prompt);
                prop_assert_eq!(tokens.len() as u64, target);
                if let Some((last, shared)) = last.zip(shared) {
                    let before = whole(&mut document, &last.prompt);
                    let common = before.iter().zip(&tokens).take_while(|(a, b)| a == b).count();
                    prop_assert_eq!(shared.unwrap().unwrap(), common as f64);
                }
                last = Some(landed);
            }
        }
    }
}
