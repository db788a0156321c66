//! Whether the model can still find facts that were planted in its context.

use schemars::JsonSchema;
use serde::Serialize;

use super::bounds::is_close;
use super::figures::Figure;
use crate::record::{Position, Role, Sample, Source, Target, Visit};

/// Enough for the question said back as a sentence.
pub const ANSWER_TOKENS: u64 = 48;
const THINKING_TOKENS: u64 = 1024;

/// Null is unknown: not asked, the answer was empty, or the model ran out of room to think.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Recall {
    pub start: Option<bool>,
    pub middle: Option<bool>,
    pub end: Option<bool>,
}

impl Recall {
    /// At the stage's own depth, which is where it is asked first.
    pub fn of(visit: &Visit, stage: usize) -> Option<Self> {
        let asked: Vec<_> = visit.stage(stage).filter(is_recall).collect();
        let told = |sample: &Sample| sample.correct.filter(|_| !is_empty(sample));
        (!asked.is_empty()).then(|| Self::from_answers(&asked, told))
    }

    fn from_answers(asked: &[&Sample], correct: impl Fn(&Sample) -> Option<bool>) -> Self {
        let [start, middle, end] = Position::ALL.map(|position| {
            correct(asked.iter().find(|sample| sample.step.role == Role::Recall(position))?)
        });
        Self { start, middle, end }
    }

    pub fn by_position(self) -> [(&'static str, Option<bool>); 3] {
        [("start", self.start), ("middle", self.middle), ("end", self.end)]
    }

    pub fn count(self, answer: Option<bool>) -> usize {
        self.by_position().iter().filter(|(_, given)| *given == answer).count()
    }
}

fn is_recall(sample: &&Sample) -> bool {
    matches!(sample.step.role, Role::Recall(_))
}

/// The model ended its answer before any text, which says nothing of what it remembers.
pub fn is_empty(sample: &Sample) -> bool {
    sample.accepted().is_some_and(|reply| reply.is_empty)
}

/// At the stage's own depth. An empty answer is not a right one, or a build that gives only such
/// would pass a comparison.
pub fn first_answers(visit: &Visit, stage: usize) -> impl Iterator<Item = Option<bool>> {
    visit.stage(stage).filter(is_recall).take(Position::ALL.len()).map(|asked| asked.correct)
}

pub fn share_right(answers: impl Iterator<Item = Option<bool>>) -> Option<Figure> {
    let known: Vec<_> = answers.flatten().collect();
    let right = known.iter().filter(|&&correct| correct).count();
    (!known.is_empty()).then(|| Source::Client.of(right as f64 / known.len() as f64))
}

/// The answers to the short control, in which the facts are few and far apart.
pub fn control(visit: &Visit) -> impl Iterator<Item = &Sample> {
    visit.samples.iter().filter(is_recall).filter(|sample| sample.step.stage.is_none())
}

pub fn is_applicable(visit: &Visit) -> bool {
    control(visit).filter(|sample| sample.correct == Some(true)).count() >= 2
}

/// `room` is what the window leaves, if that is known.
pub fn max_tokens(visit: &Visit, room: Option<u64>) -> u64 {
    let reasons = visit
        .samples
        .iter()
        .any(|sample| sample.reply.as_ref().is_some_and(|reply| reply.reasoned));
    let wanted = if reasons { THINKING_TOKENS } else { ANSWER_TOKENS };
    // The question about a fact may be longer than the one that it replaces.
    room.map_or(wanted, |room| wanted.min(room.saturating_sub(8)).max(8))
}

pub enum AnswerLimit {
    ToProbe(u64),
    /// The deepest prompt that was answered rightly.
    Found(u64),
}

/// Where answers go wrong for good. None if they are mostly right at the deepest prompt asked.
pub fn answer_limit(visit: &Visit) -> Option<AnswerLimit> {
    let asked: Vec<_> = visit.samples.iter().filter(is_recall).collect();
    let sets = asked.chunk_by(|a, b| {
        a.sent.document_bytes == b.sent.document_bytes && a.step.stage == b.step.stage
    });
    let sets: Vec<_> =
        sets.map(|set| (set[0].aim(), Recall::from_answers(set, |it| it.correct))).collect();
    let depths = |answer| {
        sets.iter().filter(move |(_, set)| set.count(Some(answer)) >= 2).map(|(depth, _)| *depth)
    };
    let right = depths(true).max()?;
    let wrong = depths(false).filter(|&depth| depth > right).min()?;
    let middle = right.midpoint(wrong);
    // A depth that gave no clear answers would be asked for ever.
    let settled =
        is_close(right, wrong, Target::MAX) || sets.iter().any(|(depth, _)| *depth == middle);
    Some(if settled { AnswerLimit::Found(right) } else { AnswerLimit::ToProbe(middle) })
}
