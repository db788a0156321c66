//! A request as plain text, part by part, so that two can be compared as their client wrote them.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::drive::mix;
use crate::record::{Difference, Layer};
use crate::server::Request;
use crate::text;

/// Shown on each side of a difference.
const EXCERPT_BYTES: usize = 32;
/// The fields besides the messages that a template renders, as a rule before them.
const RENDERED_FIELDS: [&str; 3] = ["tools", "chat_template_kwargs", "reasoning_effort"];

pub struct Transcript(Vec<Part>);

struct Part {
    place: String,
    text: String,
}

/// Where two transcripts part: an index, and bytes into that part.
#[derive(Clone, Copy)]
pub struct Parting(pub usize, usize);

impl Transcript {
    pub fn of(request: &Request) -> Self {
        let field = |name: &str| {
            Some(Part { place: format!("`{name}`"), text: request.fields.get(name)?.to_string() })
        };
        let mut transcript = Self(RENDERED_FIELDS.into_iter().filter_map(field).collect());
        request.messages.iter().for_each(|message| transcript.push(message));
        transcript
    }

    pub fn push(&mut self, message: &Value) {
        let number =
            self.0.len() + 1 - self.0.iter().take_while(|part| part.place.starts_with('`')).count();
        let role = text::excerpt(message["role"].as_str().unwrap_or_default(), 16);
        let mut text = String::new();
        // In the order in which a model writes them.
        for key in ["reasoning_content", "reasoning", "thinking", "content", "tool_calls"] {
            flatten(&message[key], &mut text);
        }
        self.0.push(Part { place: format!("message {number} ({role})"), text });
    }

    pub fn parts(&self) -> usize {
        self.0.len()
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|part| part.text.len()).sum()
    }

    /// Each part's hash and length.
    pub fn fingerprints(&self) -> impl Iterator<Item = (u64, usize)> {
        self.0.iter().map(|part| (mix(&part.text), part.text.len()))
    }

    /// None if `next` has all of these parts, unchanged.
    pub fn parting(&self, next: &Self) -> Option<Parting> {
        self.0.iter().enumerate().find_map(|(index, part)| match next.0.get(index) {
            Some(other) if other.place == part.place => (other.text != part.text)
                .then(|| Parting(index, common_prefix(&part.text, &other.text))),
            _ => Some(Parting(index, 0)),
        })
    }

    pub fn bytes_before(&self, Parting(index, offset): Parting) -> usize {
        self.0.iter().take(index).map(|part| part.text.len()).sum::<usize>() + offset
    }

    /// The share of the text after the parting that `next` has too, and so computes a second time.
    pub fn share_recurring_in(&self, next: &Self, parting: Parting) -> f64 {
        let kept: HashSet<_> = next.sentences_from(parting).collect();
        let all: usize = self.sentences_from(parting).map(str::len).sum();
        self.sentences_from(parting)
            .filter(|sentence| kept.contains(sentence))
            .map(str::len)
            .sum::<usize>() as f64
            / all.max(1) as f64
    }

    fn sentences_from(&self, Parting(index, offset): Parting) -> impl Iterator<Item = &str> {
        let texts = self
            .0
            .iter()
            .enumerate()
            .skip(index)
            .map(move |(at, part)| &part.text[if at == index { offset } else { 0 }..]);
        texts.flat_map(|text| text.split_inclusive(['\n', '.', ',']))
    }

    pub fn difference(&self, next: &Self, Parting(index, offset): Parting) -> Difference {
        let (was, now) = (&self.0[index], next.0.get(index).map_or("", |part| &part.text));
        difference(Layer::Client, &was.place, &was.text, now, offset)
    }
}

/// Pictures and sound stand as a hash: their bytes are neither text nor tokens.
fn flatten(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.push_str(string),
        Value::Array(items) => items.iter().for_each(|item| flatten(item, text)),
        Value::Object(fields) => match (fields.get("text"), fields.get("function")) {
            (Some(inner), _) => flatten(inner, text),
            (_, Some(call)) => text.push_str(&format!(
                "{}({})",
                call["name"].as_str().unwrap_or_default(),
                plain(&call["arguments"])
            )),
            _ => text.push_str(&format!("[attachment {:08x}]", mix(value.to_string()) as u32)),
        },
        _ => {}
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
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
        let near = &text[text.floor_char_boundary(offset.saturating_sub(EXCERPT_BYTES))
            ..text.floor_char_boundary(offset + EXCERPT_BYTES)];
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
