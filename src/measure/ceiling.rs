//! What the search for `max` found.

use schemars::JsonSchema;
use serde::Serialize;

use super::bounds::{Aim, Bounds, is_close};
use super::recall::{self, AnswerLimit};
use crate::record::{FailureKind, MAX_DEPTH, Target, Visit};

/// The deepest prompt that really works.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Ceiling {
    pub depth: u64,
    pub stopped_by: StoppedBy,
    pub advertised_window: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StoppedBy {
    /// It works right up to the advertised window.
    Window,
    Refusal,
    Truncation,
    Crash,
    Stall,
    Error,
    WrongAnswers,
    /// It works at 16M tokens.
    Nothing,
}

impl Ceiling {
    /// None until the search has ended.
    pub fn of(bounds: &Bounds, visit: &Visit, stage: usize) -> Option<Self> {
        let Aim::Deepest(aim) = bounds.aim(Target::MAX) else { return None };
        let deepest = (0..=stage)
            .rev()
            .filter_map(|stage| bounds.summit(stage))
            .find(|climb| climb.aim() <= aim)?;
        let depth = deepest
            .accepted()?
            .prompt_tokens
            .filter(|_| is_close(deepest.aim(), aim, Target::MAX))?;
        let advertised_window = visit.identity.as_ref()?.window;
        let (depth, stopped_by) =
            match (recall::answer_limit(visit), bounds.wall.map(|wall| wall.kind)) {
                (Some(AnswerLimit::ToProbe(_)), _) => return None,
                (Some(AnswerLimit::Found(right)), _) => (right, StoppedBy::WrongAnswers),
                (_, Some(FailureKind::Overflow)) => (depth, StoppedBy::Refusal),
                (_, Some(FailureKind::Truncated)) => (depth, StoppedBy::Truncation),
                (_, Some(FailureKind::Crashed)) => (depth, StoppedBy::Crash),
                (_, Some(FailureKind::Stalled)) => (depth, StoppedBy::Stall),
                (_, Some(_)) => (depth, StoppedBy::Error),
                (_, None) => {
                    (depth, if aim < MAX_DEPTH { StoppedBy::Window } else { StoppedBy::Nothing })
                }
            };
        Some(Self { depth, stopped_by, advertised_window })
    }
}
