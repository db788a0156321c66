//! The one driver: protocols choose steps, the executor sends them, and the journal keeps it all.
//! Nothing here prints.

mod composer;
mod executor;
mod journal;
mod ladder;
mod launcher;
mod overlap;
mod pace;
mod patterns;
mod pauses;
mod plausible;
mod verify;
mod visit;
mod warm_up;
mod witness;

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;

pub use journal::{Journal, Observer};
pub use launcher::{Launcher, may_bill};

use crate::analysis::compare;
use crate::plan::Access;
use crate::prompt::{Capture, Corpus};
use crate::record::{Command, Event, Failure, FailureKind, Plan, VisitId};

/// Everything that stays the same through a run.
pub struct Driver<'a> {
    /// With its secrets, unlike the record's.
    pub plan: &'a Plan,
    pub access: &'a Access,
    pub corpus: &'a Corpus,
    pub capture: Option<&'a Capture>,
    pub journal: &'a Journal<'a>,
}

impl Driver<'_> {
    /// Makes every visit that the record lacks. An error means that the record cannot be written.
    pub async fn run(&self, launcher: &mut Launcher) -> Result<()> {
        let is_comparison = self.plan.command == Command::Compare;
        if is_comparison {
            self.discard_broken_round()?;
        }
        // A comparison may need more rounds than were planned, to confirm what it suspects.
        let is_needed = |&round: &usize| {
            round < self.plan.rounds
                || (is_comparison && round < compare::rounds_needed(&self.journal.record()))
        };
        for id in (0..).take_while(is_needed).flat_map(|round| self.plan.visits_of(round)) {
            if self.journal.visit(id, |visit| visit.finished) {
                continue;
            }
            // Visits that share a process are not independent, and the statistics count on that.
            launcher.running.take_if(|_| is_comparison);
            visit::make(self, id, launcher).await?;
            let (never_answered, was_refused) = self.journal.visit(id, |visit| {
                (
                    visit.identity.is_none(),
                    visit.abandoned_for(FailureKind::ServerChanged).is_some(),
                )
            });
            if was_refused || (is_comparison && never_answered) {
                break;
            }
        }
        Ok(())
    }

    /// The sides of a round must share their moment, or the pause before a resume is taken for a change.
    fn discard_broken_round(&self) -> Result<()> {
        let last = self.journal.record().rounds_begun().checked_sub(1);
        let round = || last.into_iter().flat_map(|round| self.plan.visits_of(round));
        if round().all(|id| self.journal.visit(id, |visit| visit.finished)) {
            return Ok(());
        }
        let begun = round().filter(|&id| self.journal.visit(id, |visit| !visit.samples.is_empty()));
        begun.into_iter().try_for_each(|id| self.journal.write(id, Event::Discarded))
    }

    /// Sides hear the same questions, but no server hears one twice: n-gram speculation would
    /// learn the answer.
    fn question_seed(&self, id: VisitId, epoch: u32) -> u64 {
        let address = |variant: usize| {
            (&self.plan.variants[variant].url, &self.plan.variants[variant].launch)
        };
        let alike = self
            .plan
            .visits_of(id.round)
            .filter(|other| address(other.variant) == address(id.variant));
        let place = alike.take_while(|other| *other != id).count();
        mix((self.journal.record().run.seed, id.round, place, epoch))
    }

    /// The same for all sides of a round. It must not change on a resume, even by another build.
    fn fact_seed(&self, id: VisitId) -> Option<u64> {
        self.plan
            .ladder
            .recall
            .then(|| u64::from(self.journal.record().run.seed) << 32 | id.round as u64)
    }
}

/// Why an epoch ended with work still to do.
enum Stop {
    ServerDown,
    /// ctxdive itself stood still for this long.
    Paused(std::time::Duration),
    Abandoned(Failure),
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

fn mix(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}
