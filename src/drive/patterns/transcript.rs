//! A request as plain text, part by part, so that two can be compared as their client wrote them.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::drive::driver::mix;
use crate::record::{Difference, Layer};
use crate::server::{Message, Request};
use crate::text;

/// Shown on each side of a difference.
const EXCERPT_BYTES: usize = 32;
const SENTENCE_ENDS: [char; 3] = ['\n', '.', ','];
/// On average.
const SENTENCES_IN_A_RUN: u64 = 8;

pub struct Transcript {
    parts: Vec<Part>,
    /// A template may drop all of this.
    pub reasoning_bytes: usize,
}

struct Part {
    place: String,
    text: String,
    /// It comes before the dialogue, as the system prompt and the tools do.
    is_setup: bool,
}

/// Where two transcripts part: an index, and bytes into that part.
#[derive(Clone, Copy)]
pub struct Parting(pub usize, usize);

impl Transcript {
    pub fn of(request: &Request) -> Self {
        let part = |(name, text)| Part { place: format!("`{name}`"), text, is_setup: true };
        let parts = request.preamble().into_iter().map(part).collect();
        let mut transcript = Self { parts, reasoning_bytes: 0 };
        request.messages.iter().for_each(|message| transcript.push(message));
        transcript
    }

    pub fn push(&mut self, message: &Message) {
        let number = self.parts.len() + 1
            - self.parts.iter().take_while(|part| part.place.starts_with('`')).count();
        let plain = message.plain();
        let (role, apart) = (text::excerpt(plain.role, 16), plain.reasoning.len());
        let text = plain.reasoning + &plain.rest;
        self.reasoning_bytes += text.find("</think>").unwrap_or(0).max(apart);
        let is_setup = ["system", "developer"].contains(&plain.role)
            && self.parts.last().is_none_or(|last| last.is_setup);
        self.parts.push(Part { place: format!("message {number} ({role})"), text, is_setup });
    }

    pub fn bytes(&self) -> usize {
        self.parts.iter().map(|part| part.text.len()).sum()
    }

    /// The hash and length of each run of sentences. The text itself decides where a run ends, so
    /// that a change in one leaves the others as they were.
    pub fn fingerprints(&self) -> Vec<(u64, usize)> {
        let mut runs = Vec::new();
        for part in &self.parts {
            let mut run = (0, 0);
            for sentence in part.text.split_inclusive(SENTENCE_ENDS) {
                let hash = mix(sentence);
                run = (hash ^ u64::rotate_left(run.0, 7), run.1 + sentence.len());
                runs.extend(
                    hash.is_multiple_of(SENTENCES_IN_A_RUN).then(|| std::mem::take(&mut run)),
                );
            }
            runs.extend(Some(run).filter(|&(_, bytes)| bytes > 0));
        }
        runs
    }

    /// How much of this text `next` has too, before their first difference or after it.
    pub fn bytes_kept_in(&self, next: &Self) -> usize {
        let Some(parting) = self.parting(next) else { return self.bytes() };
        let before = self.bytes_before(parting);
        before + ((self.bytes() - before) as f64 * self.share_recurring_in(next, parting)) as usize
    }

    pub fn is_in_the_setup(&self, Parting(index, _): Parting) -> bool {
        self.parts[index].is_setup
    }

    fn dialogue(&self) -> Parting {
        Parting(self.parts.iter().take_while(|part| part.is_setup).count(), 0)
    }

    /// `next` drops most of this dialogue, as a new conversation or a compaction does.
    pub fn is_left_behind_by(&self, next: &Self) -> bool {
        self.parting(next).is_some()
            && self.share_among(self.dialogue(), next.sentences_from(next.dialogue())) < 0.5
    }

    pub fn is_a_single_question(&self) -> bool {
        self.parts.len() <= self.dialogue().0 + 1
    }

    /// The last few words of plain text that two transcripts share.
    pub fn words_before(&self, Parting(index, offset): Parting) -> Option<&str> {
        let texts = self.parts[..index]
            .iter()
            .map(|part| part.text.as_str())
            .chain([&self.parts[index].text[..offset]]);
        let text = texts.map(str::trim).rfind(|text| text.len() >= 2 * EXCERPT_BYTES)?;
        Some(&text[text.floor_char_boundary(text.len() - 2 * EXCERPT_BYTES)..])
    }

    /// None if `next` has all of these parts, unchanged.
    pub fn parting(&self, next: &Self) -> Option<Parting> {
        self.parts.iter().enumerate().find_map(|(index, part)| match next.parts.get(index) {
            Some(other) if other.place == part.place => (other.text != part.text)
                .then(|| Parting(index, common_prefix(&part.text, &other.text))),
            _ => Some(Parting(index, 0)),
        })
    }

    pub fn bytes_before(&self, Parting(index, offset): Parting) -> usize {
        self.parts.iter().take(index).map(|part| part.text.len()).sum::<usize>() + offset
    }

    /// The share of the text after the parting that `next` has too, and so computes a second time.
    pub fn share_recurring_in(&self, next: &Self, parting: Parting) -> f64 {
        self.share_among(parting, next.sentences_from(parting))
    }

    fn share_among<'a>(&self, parting: Parting, kept: impl Iterator<Item = &'a str>) -> f64 {
        let kept: HashSet<_> = kept.collect();
        let all: usize = self.sentences_from(parting).map(str::len).sum();
        self.sentences_from(parting)
            .filter(|sentence| kept.contains(sentence))
            .map(str::len)
            .sum::<usize>() as f64
            / all.max(1) as f64
    }

    fn sentences_from(&self, Parting(index, offset): Parting) -> impl Iterator<Item = &str> {
        let texts = self
            .parts
            .iter()
            .enumerate()
            .skip(index)
            .map(move |(at, part)| &part.text[if at == index { offset } else { 0 }..]);
        texts.flat_map(|text| text.split_inclusive(SENTENCE_ENDS))
    }

    pub fn difference(&self, next: &Self, Parting(index, offset): Parting) -> Difference {
        let (was, now) = (&self.parts[index], next.parts.get(index).map_or("", |part| &part.text));
        difference(Layer::Client, &was.place, &was.text, now, offset)
    }
}

/// In bytes, on a character boundary.
pub fn common_prefix(one: &str, other: &str) -> usize {
    one.floor_char_boundary(one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count())
}

/// `offset` is in bytes, up to which both texts are the same.
pub fn difference(layer: Layer, place: &str, was: &str, now: &str, offset: usize) -> Difference {
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\d\d?:\d\d|\d{4}-\d\d-\d\d|\b1\d{9}").expect("a valid pattern")
    });
    let around = |text: &str| {
        let (start, end) = (
            text.floor_char_boundary(offset.saturating_sub(EXCERPT_BYTES)),
            text.floor_char_boundary(offset + EXCERPT_BYTES),
        );
        // A part of a key would not be known for one and hidden, so only whole words are shown.
        let in_a_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let mut near = &text[start..end];
        if text[..start].ends_with(in_a_word) {
            near = near.trim_start_matches(in_a_word);
        }
        if text[end..].starts_with(in_a_word) {
            near = near.trim_end_matches(in_a_word);
        }
        text::printable(&near.replace('\n', "\\n"))
    };
    let in_a_number = was[offset..].starts_with(|c: char| c.is_ascii_digit());
    Difference {
        layer,
        place: place.to_owned(),
        offset: was[..offset].chars().count(),
        looks_like_a_clock: in_a_number
            && CLOCK.is_match(&around(was))
            && CLOCK.is_match(&around(now)),
        was: Some(around(was)),
        now: Some(around(now)),
    }
}
