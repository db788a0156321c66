//! What every part of the driver shares.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::journal::Journal;
use crate::plan::Access;
use crate::prompt::{Capture, Corpus};
use crate::record::{Failure, Plan, VisitId};

/// Everything that stays the same through a run.
pub struct Driver<'a> {
    /// With its secrets, unlike the record's. Only the record's ladder is fitted on the way.
    pub plan: &'a Plan,
    pub access: &'a Access,
    pub corpus: &'a Corpus,
    pub capture: Option<&'a Capture>,
    pub journal: &'a Journal<'a>,
}

impl Driver<'_> {
    /// Sides hear the same questions, but no server hears one twice: n-gram speculation would
    /// learn the answer.
    pub(super) fn question_seed(&self, id: VisitId, attempt: u32) -> u64 {
        let address = |variant: usize| {
            (&self.plan.variants[variant].url, &self.plan.variants[variant].launch)
        };
        let alike = self
            .plan
            .visits_of(id.round)
            .filter(|other| address(other.variant) == address(id.variant));
        let place = alike.take_while(|other| *other != id).count();
        mix((self.journal.record().run.seed, id.round, place, attempt))
    }

    /// The same for all sides of a round. It must not change on a resume, even by another build.
    pub(super) fn fact_seed(&self, id: VisitId) -> Option<u64> {
        let scored =
            self.plan.fidelity.filter(|_| id.round == 0).and_then(super::shared_text::fact_seed);
        let own = || u64::from(self.journal.record().run.seed) << 32 | id.round as u64;
        scored.or_else(|| self.plan.ladder.recall.then(own))
    }
}

/// Why an attempt ended with work still to do.
pub enum Stop {
    ServerDown,
    /// ctxdive itself stood still for this long.
    Paused(std::time::Duration),
    Abandoned(Failure),
    /// The server already held the text that the sides share.
    AlreadyWarm,
    /// The sides no longer take turns.
    CalledOff,
    Unwritable(anyhow::Error),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Abandoned(failure)
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Unwritable(error)
    }
}

pub fn mix(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}
