//! Plays captured requests again, each held against the earlier one that it goes on from.

use std::collections::HashMap;

use super::blame::Intent;
use super::lineage::{self, Lineage};
use super::player::{Halt, Player, row};
use super::transcript::Transcript;
use super::turn::Turn;
use crate::record::{Failure, FailureKind};
use crate::server::Request;

pub async fn run(player: &mut Player<'_, '_>) -> Result<(), Halt> {
    let Some(capture) = player.driver.capture else { return Ok(()) };
    // The server may still hold this very traffic, which would hide every loss.
    let nonce = rand::random();
    // A single token never enters the cache, so no reply of ours stands in the captured one's way.
    let request_of =
        |(api, body)| Request { max_tokens: 1, ..Request::from_capture(api, body, Some(nonce)) };
    let captured = |index| capture.body(index).map(request_of);
    let (mut lineage, mut prompt_tokens) = (Lineage::default(), HashMap::new());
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
                None => Turn::captured(captured(earlier)?, prompt_tokens[&earlier]),
            };
            candidates.push(turn);
        }
        let mut before = lineage::closest(candidates, |turn| turn, &transcript);
        if let Some(turn) = before.as_mut().filter(|turn| turn.rendered.is_none()) {
            turn.rendered = player.executor.server.render(&turn.request).await;
        }
        let intent = before.as_ref().map_or(Intent::Fresh(0), Intent::Follows);
        match player.ask(None, request, intent, row((index + 1).to_string())).await {
            Ok(turn) => {
                lineage.add(index, &fingerprints);
                prompt_tokens.insert(index, turn.prompt_tokens);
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
