//! Plays captured requests again, each held against the earlier one that it goes on from.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};

use super::bench::{Bench, Halt, Turn, row};
use super::blame::Intent;
use super::transcript::Transcript;
use crate::drive::mix;
use crate::record::{Failure, FailureKind, Limit};
use crate::server::{Output, Request};
use crate::text::grouped;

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
    // The server may still hold this very traffic, which would hide every loss.
    let nonce = rand::random();
    let captured = |index| capture.body(index).map(|body| request_of(body, nonce));
    let mut lineage = Lineage::default();
    let mut last: Option<(usize, Turn)> = None;
    for index in 0..capture.count() {
        let request = captured(index)?;
        bench.executor.witness.captured = capture.text(index);
        if let Some(part) = bench.executor.server.left_out(&request) {
            let message = format!(
                "request {} holds {part}, which this server would not get; take it out of the capture",
                index + 1
            );
            return Err(bench.fail(Failure::other(message), 0).await);
        }
        let transcript = Transcript::of(&request);
        let fingerprints = transcript.fingerprints();
        let mut candidates = Vec::new();
        for earlier in lineage.candidates(&fingerprints) {
            let turn = match last.take_if(|(latest, _)| *latest == earlier) {
                Some((_, turn)) => turn,
                None => unrendered(captured(earlier)?, lineage.prompt_tokens[&earlier]),
            };
            candidates.push(turn);
        }
        if candidates.len() > 1 {
            candidates.sort_by_cached_key(|turn| {
                Transcript::of(&turn.request).bytes_kept_in(&transcript)
            });
        }
        let mut before = candidates.pop();
        if let Some(turn) = before.as_mut().filter(|turn| turn.rendered.is_none()) {
            turn.rendered = bench.executor.server.render(&turn.request).await;
        }
        let intent = before.as_ref().map_or(Intent::Fresh(0), Intent::Follows);
        match bench.ask(None, request, intent, row((index + 1).to_string())).await {
            Ok(turn) => {
                lineage.add(index, &fingerprints, turn.prompt_tokens);
                last = Some((index, turn));
            }
            // One refused request says nothing about the others.
            Err(Halt::Failed(failure))
                if !bench.executor.witness.saw_it_fall
                    && failure.as_ref().is_none_or(|it| it.kind != FailureKind::ServerChanged) => {}
            Err(halt) => return Err(halt),
        }
    }
    Ok(())
}

fn request_of(mut fields: Map<String, Value>, nonce: u32) -> Request {
    fields.retain(|name, _| !OWN_FIELDS.contains(&name.as_str()));
    let messages = match fields.get_mut("messages").map(Value::take) {
        Some(Value::Array(messages)) => messages,
        _ => Vec::new(),
    };
    // A single token never enters the cache, so no reply of ours stands in the captured one's way.
    Request { messages, nonce: Some(nonce), fields, max_tokens: 1, ..Request::default() }
}

fn unrendered(request: Request, prompt_tokens: u64) -> Turn {
    Turn {
        request,
        rendered: None,
        prompt_tokens,
        output: Output::default(),
        output_tokens: None,
        cached_tokens: None,
        correct: None,
    }
}

/// A quote of a word or two cannot be told from the server's own words.
pub fn drop_servers_words(failure: &mut Failure) {
    let what = match (failure.kind, failure.limit) {
        (FailureKind::Truncated | FailureKind::Stalled | FailureKind::ServerChanged, _) => return,
        (_, Some(Limit::Window(most) | Limit::Prompt(most))) => {
            format!("the request is longer than {} tokens", grouped(most))
        }
        (FailureKind::Overflow, _) => "the request is too long".into(),
        _ => "the request failed".into(),
    };
    let status = failure.http_status.map(|status| format!(" (HTTP {status})"));
    failure.message = what + &status.unwrap_or_default();
}

/// Finds the conversation that a request belongs to, when several are interleaved.
#[derive(Default)]
struct Lineage {
    /// The latest request to begin with these runs of text.
    by_prefix: HashMap<u64, usize>,
    /// The latest request to hold this run anywhere.
    by_run: HashMap<u64, usize>,
    prompt_tokens: BTreeMap<usize, u64>,
}

fn prefixes(runs: &[(u64, usize)]) -> impl Iterator<Item = u64> {
    runs.iter().scan(0, |chain, (run, _)| {
        *chain = mix((*chain, run));
        Some(*chain)
    })
}

impl Lineage {
    fn add(&mut self, index: usize, runs: &[(u64, usize)], prompt_tokens: u64) {
        self.by_prefix.extend(prefixes(runs).map(|prefix| (prefix, index)));
        self.by_run.extend(runs.iter().map(|&(run, _)| (run, index)));
        self.prompt_tokens.insert(index, prompt_tokens);
    }

    /// The request with most of the later text, in case something near the top has changed, and the
    /// one with the longest prefix in common.
    fn candidates(&self, runs: &[(u64, usize)]) -> Vec<usize> {
        let known: Vec<_> =
            prefixes(runs).map_while(|prefix| self.by_prefix.get(&prefix).copied()).collect();
        let mut votes: HashMap<usize, usize> = HashMap::new();
        for (index, bytes) in runs[known.len()..]
            .iter()
            .filter_map(|(run, bytes)| Some((*self.by_run.get(run)?, bytes)))
        {
            *votes.entry(index).or_default() += bytes;
        }
        let voted =
            votes.into_iter().max_by_key(|&(index, bytes)| (bytes, index)).map(|(index, _)| index);
        let latest = self.prompt_tokens.keys().next_back();
        let mut candidates: Vec<_> =
            voted.into_iter().chain(known.last().or(latest).copied()).collect();
        candidates.dedup();
        candidates
    }
}
