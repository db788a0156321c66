//! One endless text, of which every prompt takes a prefix.

use super::generate::Generator;
use super::{Corpus, Fact};
use crate::record::Position;

/// Fixed, so that every run and every side reads the same text.
const TEXT_SEED: u64 = 1;
/// Facts stand at least this many bytes apart: small models confuse neighbours.
const FACT_GAP: usize = 2000;
/// The gap grows with the document, so there are few facts and always one near its end.
const FACT_GAP_SHARE: usize = 6;

/// A prefix of this many bytes holds two facts, and of this many, three.
pub const TWO_FACTS: usize = 4600;
pub const THREE_FACTS: usize = 7000;

/// A nonce, a prefix of the document, and a closing question.
#[derive(Clone, Debug, PartialEq)]
pub struct Prompt {
    /// Holds the nonce.
    pub opening: String,
    /// In bytes of the document.
    pub end: usize,
    pub question: String,
}

pub fn nonce_line(nonce: u64) -> String {
    format!("Run {nonce:012x}.\n\n")
}

pub struct Document {
    corpus: Corpus,
    own_bytes_used: usize,
    generator: Option<Generator>,
    text: String,
    fact_seed: Option<u64>,
    /// Each with the offset at which its sentence ends.
    facts: Vec<(usize, Fact)>,
    /// Where the user's text ends in the document, once it has.
    own_end: Option<usize>,
}

impl Document {
    pub fn new(corpus: &Corpus, fact_seed: Option<u64>) -> Self {
        Self {
            corpus: corpus.clone(),
            own_bytes_used: 0,
            generator: None,
            text: String::new(),
            fact_seed,
            facts: Vec::new(),
            own_end: None,
        }
    }

    /// The last character boundary at or before `offset`.
    pub fn boundary(&mut self, offset: usize) -> usize {
        while self.text.len() < offset {
            self.extend();
        }
        self.text.floor_char_boundary(offset)
    }

    fn extend(&mut self) {
        let own = &self.corpus.own[self.own_bytes_used..];
        if own.is_empty() {
            let style = self.corpus.style;
            self.generator
                .get_or_insert_with(|| Generator::new(style, TEXT_SEED))
                .push_passage(&mut self.text);
        } else {
            let reach = &own[..own.floor_char_boundary(FACT_GAP / 2)];
            let passage =
                reach.rfind('\n').or_else(|| reach.rfind(' ')).map_or(reach, |at| &reach[..=at]);
            self.text.push_str(passage);
            self.own_bytes_used += passage.len();
            self.own_end = (passage.len() == own.len()).then_some(self.text.len());
        }
        let due = self.facts.last().map_or(0, |(end, _)| end + FACT_GAP.max(end / FACT_GAP_SHARE));
        if let Some(seed) = self.fact_seed.filter(|_| self.text.len() >= due) {
            let fact = Fact::new(seed, self.facts.len());
            self.text.push_str(&fact.sentence());
            self.facts.push((self.text.len(), fact));
        }
    }

    /// The prompt's text from a boundary of the document on. From 0 it includes the nonce.
    pub fn text_from(&mut self, start: usize, prompt: &Prompt) -> String {
        let end = self.boundary(prompt.end);
        let opening = if start == 0 { prompt.opening.as_str() } else { "" };
        [opening, &self.text[start..end], "\n\n", &prompt.question].concat()
    }

    /// About these bytes of it.
    pub fn part(&mut self, start: usize, end: usize) -> &str {
        let (start, end) = (self.boundary(start), self.boundary(end));
        &self.text[start..end]
    }

    /// The fact nearest to that part of the first `end` bytes.
    pub fn fact(&mut self, position: Position, end: usize) -> Option<Fact> {
        self.boundary(end);
        let planted = &self.facts[..self.facts.partition_point(|(at, _)| *at <= end)];
        let found = match (position, planted) {
            (Position::Start, _) => planted.first(),
            (Position::Middle, [_, inner @ .., _]) if !inner.is_empty() => {
                inner.iter().min_by_key(|(at, _)| at.abs_diff(end / 2))
            }
            _ => planted.last(),
        };
        found.map(|(_, fact)| fact.clone())
    }

    /// The length of the user's text, if a prefix of `end` bytes goes past it.
    pub fn exhausted_by(&self, end: usize) -> Option<usize> {
        self.own_end.filter(|&own_end| end > own_end).map(|_| self.corpus.own.len())
    }
}
