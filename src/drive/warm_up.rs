//! The untimed requests that open each attempt. They load the model, settle which fields the server
//! takes, calibrate an estimate, and try whether the model can recall a fact at all.

use crate::measure::bounds::Bounds;
use crate::measure::recall;
use crate::prompt::TWO_FACTS;
use crate::record::{Ladder, Position, Role, Size, Step, Visit};

/// Two batches, so that the kernels for a long prefill have run once.
const DEPTH: u64 = 1024;
const LEAST_DEPTH: u64 = 192;
/// Below this no stage holds three facts, so the control would serve nothing.
const LEAST_RECALL_DEPTH: u64 = 1500;
pub const SHORT_REPLY: u64 = 4;

pub fn next(ladder: &Ladder, visit: &Visit) -> Option<Step> {
    let done: Vec<_> = visit
        .samples
        .iter()
        .filter(|sample| sample.attempt == visit.attempt && sample.step.role == Role::WarmUp)
        .collect();
    let step = |role, size, max_tokens| {
        Some(Step { role, stage: None, conversation: 0, size, max_tokens })
    };
    let bounds = Bounds::of(ladder, visit);
    let deepest = [
        ladder
            .targets
            .last()
            .and_then(|target| target.tokens())
            .map(|target| target.max(LEAST_DEPTH)),
        bounds.room(),
    ];
    let deepest = deepest.into_iter().flatten().min().unwrap_or(u64::MAX);
    match done[..] {
        [] => step(Role::WarmUp, Size::Document(0), SHORT_REPLY),
        [_] => {
            // With no window to go by, only a full reply here makes a short one later mean something.
            let max_tokens =
                if bounds.room().is_none() { ladder.output_tokens } else { SHORT_REPLY };
            step(Role::WarmUp, Size::Depth(DEPTH.min(deepest)), max_tokens)
        }
        // Shows whether the server's count leaves cached tokens out, before a cut could be blamed.
        [_, filled] if !filled.sent.exact && filled.accepted().is_some() => {
            step(Role::WarmUp, Size::Document(filled.sent.document_bytes), SHORT_REPLY)
        }
        _ if !ladder.recall || deepest < LEAST_RECALL_DEPTH => None,
        _ => {
            let position = match recall::control(visit).collect::<Vec<_>>()[..] {
                [] => Position::Start,
                [first] if first.correct == Some(true) => Position::End,
                _ => return None,
            };
            let room = bounds.answer_room(done.last()?.depth().max(LEAST_RECALL_DEPTH));
            step(Role::Recall(position), Size::Document(TWO_FACTS), recall::max_tokens(visit, room))
        }
    }
}
