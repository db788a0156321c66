//! Expands a rule straight into the caller's string.

use super::choose::Chooser;
use super::clock::{Clock, push_number};
use super::grammar::{Grammar, Piece};

/// The longest gap between two log lines.
const MAX_TICK_MS: u32 = 1500;

pub struct Expander<'g, C> {
    grammar: &'g Grammar,
    chooser: C,
    /// The rule behind each field, for this passage's topic.
    topic: &'g [usize],
    /// What each `<$name>` gave in this passage; empty until it is used.
    kept: Vec<String>,
    /// Started on first use, so that a grammar without times spends no choice on it.
    clock: Option<Clock>,
}

impl<'g, C: Chooser> Expander<'g, C> {
    pub fn new(grammar: &'g Grammar, chooser: C) -> Self {
        let kept = vec![String::new(); grammar.kept_slots];
        Self { grammar, chooser, topic: &[], kept, clock: None }
    }

    /// Appends one passage: an expansion of `rule` with a new topic and nothing kept.
    pub fn push(&mut self, rule: usize, text: &mut String) {
        let topics = &self.grammar.topics;
        if !topics.is_empty() {
            self.topic = &topics[self.chooser.topic(topics.len() as u32) as usize];
        }
        self.kept.iter_mut().for_each(String::clear);
        self.rule(rule, text);
    }

    fn rule(&mut self, rule: usize, text: &mut String) {
        let alternatives = &self.grammar.rules[rule];
        let chosen = self.chooser.alternative(rule, alternatives.len() as u32);
        self.sequence(&alternatives[chosen as usize], text);
    }

    fn sequence(&mut self, pieces: &[Piece], text: &mut String) {
        for piece in pieces {
            match piece {
                // Most pieces are text, and this saves each of them a call.
                Piece::Text(literal) => text.push_str(literal),
                _ => self.piece(piece, text),
            }
        }
    }

    fn piece(&mut self, piece: &Piece, text: &mut String) {
        let start = text.len();
        match piece {
            Piece::Text(literal) => text.push_str(literal),
            Piece::Rule(rule) => self.rule(*rule, text),
            Piece::Field(field) => self.rule(self.topic[*field], text),
            Piece::Choice(alternatives) => {
                let chosen = self.chooser.below(alternatives.len() as u32);
                self.sequence(&alternatives[chosen as usize], text);
            }
            Piece::Number { low, count, width } => {
                push_number(text, low + self.chooser.below(*count), *width);
            }
            Piece::Hex(digits) => {
                for _ in 0..*digits {
                    text.push(char::from(b"0123456789abcdef"[self.chooser.below(16) as usize]));
                }
            }
            Piece::Date => self.clock().push_date(text),
            Piece::Time => {
                let tick = self.chooser.below(MAX_TICK_MS);
                // Advancing afterwards keeps a date and the time after it on the same day.
                self.clock().push_time(text);
                self.clock().advance(tick);
            }
            Piece::Capital(inner) => {
                self.piece(inner, text);
                if let Some(first) = text.get_mut(start..=start) {
                    first.make_ascii_uppercase();
                }
            }
            Piece::Article(inner) => {
                text.push_str("a ");
                self.piece(inner, text);
                if text[start + 2..].starts_with(['a', 'e', 'i', 'o', 'u']) {
                    text.insert(start + 1, 'n');
                }
            }
            Piece::Kept(slot, inner) if self.kept[*slot].is_empty() => {
                self.piece(inner, text);
                self.kept[*slot].push_str(&text[start..]);
            }
            Piece::Kept(slot, _) => text.push_str(&self.kept[*slot]),
        }
    }

    fn clock(&mut self) -> &mut Clock {
        self.clock
            .get_or_insert_with(|| Clock::starting_at(self.chooser.below(Clock::YEAR_MINUTES)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::choose::Dealer;
    use super::super::parse;
    use super::*;

    fn passages(source: &str, count: usize) -> Vec<String> {
        let grammar = parse::grammar(&[source]).unwrap();
        let mut expander = Expander::new(&grammar, Dealer::new(&grammar, 1));
        let mut passages = vec![String::new(); count];
        passages.iter_mut().for_each(|text| expander.push(grammar.names["top"], text));
        passages
    }

    #[test]
    fn modifiers_escapes_and_continued_lines_expand_with_either_line_ending() {
        let source =
            "# note\n= top\n<^a x> <a y> \\<<007..007>>\n+   <z|z>\\t\n= x: owl\n= y: cat\n";
        for source in [source.to_owned(), source.replace('\n', "\r\n")] {
            assert_eq!(passages(&source, 1), ["An owl a cat <007>\n  z\t"]);
        }
    }

    #[test]
    fn topics_and_kept_text_last_for_one_passage() {
        let source = "= top: <^$x><$x><.f><.f>\n= x: a | b\n= one.f: 1\n= two.f: 2";
        let mut seen = passages(source, 100);
        seen.sort();
        seen.dedup();
        assert_eq!(seen, ["Aa11", "Aa22", "Bb11", "Bb22"]);
    }
}
