//! The two ways of choosing among alternatives: at random for filler, by index for questions.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::grammar::Grammar;

pub trait Chooser {
    /// A number in `0..count`.
    fn below(&mut self, count: u32) -> u32;

    /// One of a rule's `count` alternatives.
    fn alternative(&mut self, _rule: usize, count: u32) -> u32 {
        self.below(count)
    }

    /// One of the grammar's `count` topics.
    fn topic(&mut self, count: u32) -> u32 {
        self.below(count)
    }
}

/// Chooses at random, but rests what it chose lately. That keeps a paragraph from repeating itself
/// and keeps the mix of topics and patterns even along the text.
pub struct Dealer {
    rng: ChaCha8Rng,
    rules: Vec<Deck>,
    topics: Deck,
}

impl Dealer {
    pub fn new(grammar: &Grammar, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let rules = grammar.rules.iter().map(|rule| Deck::new(rule.len(), &mut rng)).collect();
        let topics = Deck::new(grammar.topics.len(), &mut rng);
        Self { rng, rules, topics }
    }
}

impl Chooser for Dealer {
    fn below(&mut self, count: u32) -> u32 {
        below(&mut self.rng, count)
    }

    fn alternative(&mut self, rule: usize, _count: u32) -> u32 {
        self.rules[rule].deal(&mut self.rng)
    }

    fn topic(&mut self, _count: u32) -> u32 {
        self.topics.deal(&mut self.rng)
    }
}

/// Scales raw output, because rand's own range sampling may change between its versions.
fn below(rng: &mut ChaCha8Rng, count: u32) -> u32 {
    ((u64::from(rng.next_u32()) * u64::from(count)) >> 32) as u32
}

/// A ring of cards. A dealt card is left behind `top`, out of reach until about half the ring has
/// been dealt.
struct Deck {
    cards: Vec<u32>,
    top: usize,
}

impl Deck {
    fn new(count: usize, rng: &mut ChaCha8Rng) -> Self {
        let mut cards: Vec<u32> = (0..count as u32).collect();
        for last in 1..count {
            cards.swap(last, below(rng, last as u32 + 1) as usize);
        }
        Self { cards, top: 0 }
    }

    fn deal(&mut self, rng: &mut ChaCha8Rng) -> u32 {
        let count = self.cards.len();
        let wrap = |index: usize| if index < count { index } else { index - count };
        let chosen = wrap(self.top + below(rng, count as u32 / 2 + 1) as usize);
        self.cards.swap(self.top, chosen);
        let card = self.cards[self.top];
        self.top = wrap(self.top + 1);
        card
    }
}

/// Reads an index as a mixed-radix number, a digit per choice, lowest first.
///
/// Each digit is rotated by a hash of the seed and the digits before it. That can be undone digit
/// by digit, so it is a permutation, yet neighbouring indexes differ in every part of the text.
pub struct Digits {
    rest: u64,
    hash: u64,
}

impl Digits {
    pub fn new(seed: u64, index: u64) -> Self {
        Self { rest: index, hash: seed }
    }
}

impl Chooser for Digits {
    fn below(&mut self, count: u32) -> u32 {
        let count = u64::from(count);
        let digit = self.rest % count;
        self.rest /= count;
        let hash = ChaCha8Rng::seed_from_u64(self.hash).next_u64();
        self.hash = hash ^ digit;
        ((digit + hash % count) % count) as u32
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn digits_reach_every_combination_once() {
        let combinations: HashSet<_> = (0..4 * 7 * 6)
            .map(|index| {
                let mut digits = Digits::new(9, index);
                [4, 7, 6].map(|count| digits.below(count))
            })
            .collect();
        assert_eq!(combinations.len(), 4 * 7 * 6);
    }

    #[test]
    fn a_dealt_card_rests() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut deck = Deck::new(9, &mut rng);
        let dealt: Vec<u32> = (0..500).map(|_| deck.deal(&mut rng)).collect();
        assert!(dealt.windows(5).all(|run| !run[1..].contains(&run[0])));
        assert_eq!(dealt.iter().collect::<HashSet<_>>().len(), 9);
    }
}
