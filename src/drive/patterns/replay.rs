//! Plays captured requests again, each held against the earlier one that it goes on from.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};

use super::bench::{Bench, Halt, Turn, row};
use super::blame::Intent;
use super::transcript::Transcript;
use crate::drive::mix;
use crate::record::Failure;
use crate::server::{Output, Request};
use crate::text;

/// ctxdive sets these itself.
const OWN_FIELDS: [&str; 8] = [
    "model",
    "stream",
    "stream_options",
    "max_tokens",
    "max_completion_tokens",
    "n_predict",
    "n",
    "temperature",
];

pub async fn run(bench: &mut Bench<'_, '_>) -> Result<(), Halt> {
    let Some(capture) = bench.driver.capture else { return Ok(()) };
    let mut lineage = Lineage::default();
    let mut last: Option<(usize, Turn)> = None;
    for index in 0..capture.count() {
        let request = request_of(capture.body(index)?);
        let transcript = Transcript::of(&request);
        let before = match (lineage.parent_of(&transcript), last.take()) {
            (Some(parent), Some((latest, turn))) if parent == latest => Some(turn),
            (Some(parent), _) => Some(
                recall_turn(bench, capture.body(parent)?, lineage.prompt_tokens[&parent]).await,
            ),
            (None, _) => None,
        };
        let intent = before.as_ref().map_or(Intent::Fresh(0), Intent::Follows);
        match bench.ask(None, request, intent, row((index + 1).to_string())).await {
            Ok(turn) => {
                lineage.add(index, &transcript, turn.prompt_tokens);
                last = Some((index, turn));
            }
            // One refused request says nothing about the others.
            Err(Halt::Failed) if !bench.executor.witness.saw_it_fall => {}
            Err(halt) => return Err(halt),
        }
    }
    Ok(())
}

fn request_of(mut fields: Map<String, Value>) -> Request {
    fields.retain(|name, _| !OWN_FIELDS.contains(&name.as_str()));
    let messages = match fields.get_mut("messages").map(Value::take) {
        Some(Value::Array(messages)) => messages,
        _ => Vec::new(),
    };
    // A single token never enters the cache, so no reply of ours stands in the captured one's way.
    Request { messages, fields, max_tokens: 1, ..Request::default() }
}

async fn recall_turn(bench: &Bench<'_, '_>, body: Map<String, Value>, prompt_tokens: u64) -> Turn {
    let request = request_of(body);
    let rendered = bench.executor.server.render(&request).await;
    Turn {
        request,
        rendered,
        prompt_tokens,
        output: Output::default(),
        output_tokens: None,
        cached_tokens: None,
        correct: None,
    }
}

/// A server may quote the request that it refuses.
pub fn without_prompt_text(failure: &Failure, excerpts: bool) -> String {
    match failure.http_status {
        _ if failure.kind.is_too_long() => text::excerpt(&failure.message, 160),
        Some(status) if !excerpts => format!("HTTP {status}"),
        None if !excerpts => "the request failed".into(),
        _ => text::excerpt(&failure.message, 100),
    }
}

/// Finds the conversation that a request belongs to, when several are interleaved.
#[derive(Default)]
struct Lineage {
    /// The latest request to begin with these parts, and whether they were all of it.
    by_prefix: HashMap<u64, (usize, bool)>,
    /// The latest request to hold this part anywhere.
    by_part: HashMap<u64, usize>,
    prompt_tokens: BTreeMap<usize, u64>,
}

fn prefixes(transcript: &Transcript) -> impl Iterator<Item = u64> {
    transcript.fingerprints().scan(0, |chain, (part, _)| {
        *chain = mix((*chain, part));
        Some(*chain)
    })
}

impl Lineage {
    fn add(&mut self, index: usize, transcript: &Transcript, prompt_tokens: u64) {
        self.by_prefix.extend(
            prefixes(transcript)
                .enumerate()
                .map(|(at, prefix)| (prefix, (index, at + 1 == transcript.parts()))),
        );
        self.by_part.extend(transcript.fingerprints().map(|(part, _)| (part, index)));
        self.prompt_tokens.insert(index, prompt_tokens);
    }

    fn parent_of(&self, transcript: &Transcript) -> Option<usize> {
        let known: Vec<_> =
            prefixes(transcript).map_while(|prefix| self.by_prefix.get(&prefix)).collect();
        if let Some(&&(extended, true)) = known.last() {
            return Some(extended);
        }
        // Something near the top has changed, so the parts after it must say where this comes from.
        let mut votes: HashMap<usize, usize> = HashMap::new();
        for (part, bytes) in transcript.fingerprints().skip(known.len()) {
            if let Some(&index) = self.by_part.get(&part) {
                *votes.entry(index).or_default() += bytes;
            }
        }
        let voted =
            votes.into_iter().max_by_key(|&(index, bytes)| (bytes, index)).map(|(index, _)| index);
        voted
            .or(known.last().map(|&&(index, _)| index))
            .or_else(|| self.prompt_tokens.keys().next_back().copied())
    }
}
