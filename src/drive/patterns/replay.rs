//! Plays captured requests again, each held against the earlier one that it goes on from.

use std::collections::{BTreeMap, HashMap};

use super::blame::Intent;
use super::player::{Halt, Player, row};
use super::transcript::Transcript;
use super::turn::Turn;
use crate::drive::driver::mix;
use crate::record::{Failure, FailureKind};
use crate::server::{Output, Request};

pub async fn run(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    let Some(capture) = player.driver.capture else { return Ok(()) };
    // The server may still hold this very traffic, which would hide every loss.
    let nonce = rand::random();
    // A single token never enters the cache, so no reply of ours stands in the captured one's way.
    let request_of = |body| Request { max_tokens: 1, ..Request::from_capture(body, nonce) };
    let captured = |index| capture.body(index).map(request_of);
    let mut lineage = Lineage::default();
    let mut last: Option<(usize, Turn)> = None;
    for index in 0..capture.count() {
        let request = captured(index)?;
        player.executor.recorder.captured = capture.text(index);
        if let Some(part) = player.executor.server.left_out(&request) {
            let message = format!(
                "request {} holds {part}, which this server would not get; take it out of the \
                 capture",
                index + 1
            );
            return Err(player.fail(Failure::other(message), 0).await);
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
            turn.rendered = player.executor.server.render(&turn.request).await;
        }
        let intent = before.as_ref().map_or(Intent::Fresh(0), Intent::Follows);
        match player.ask(None, request, intent, row((index + 1).to_string())).await {
            Ok(turn) => {
                lineage.add(index, &fingerprints, turn.prompt_tokens);
                last = Some((index, turn));
            }
            // One refused request says nothing about the others.
            Err(Halt::Failed(failure))
                if !player.executor.recorder.saw_it_fall
                    && failure.as_ref().is_none_or(|it| it.kind != FailureKind::ServerChanged) => {}
            Err(halt) => return Err(halt),
        }
    }
    Ok(())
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
