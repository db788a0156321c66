//! The one driver: protocols choose steps, the executor sends them, and the journal keeps it all.
//! Nothing here prints.

mod composer;
mod executor;
mod journal;
mod ladder;
mod verify;
mod visit;
mod warm_up;

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;

pub use journal::{Journal, Observer};

use crate::plan::Access;
use crate::prompt::Corpus;
use crate::record::{Plan, VisitId};

/// Everything that stays the same through a run.
pub struct Driver<'a> {
    /// With its secrets, unlike the record's.
    pub plan: &'a Plan,
    pub access: &'a Access,
    pub corpus: &'a Corpus,
    pub journal: &'a Journal<'a>,
}

impl Driver<'_> {
    /// Makes every visit that the record lacks. An error means that the record cannot be written.
    pub async fn run(&self) -> Result<()> {
        let mut launched = None;
        for id in schedule(self.plan) {
            if !self.journal.visit(id, |visit| visit.finished) {
                visit::make(self, id, &mut launched).await?;
            }
        }
        Ok(())
    }

    /// Sides hear the same questions, but no server hears one twice: n-gram speculation would
    /// learn the answer.
    fn question_seed(&self, id: VisitId, epoch: u32) -> u64 {
        let address = |id: &VisitId| {
            (&self.plan.variants[id.variant].url, &self.plan.variants[id.variant].launch)
        };
        let earlier = schedule(self.plan)
            .take_while(|other| *other != id)
            .filter(|other| address(other) == address(&id));
        mix((self.journal.record().run.seed, earlier.count(), epoch))
    }

    /// The same for all sides of a round. It must not change on a resume, even by another build.
    fn fact_seed(&self, id: VisitId) -> Option<u64> {
        self.plan
            .ladder
            .recall
            .then(|| u64::from(self.journal.record().run.seed) << 32 | id.round as u64)
    }
}

/// Every other round runs backwards, so that steady drift weighs on all variants alike.
pub fn schedule(plan: &Plan) -> impl Iterator<Item = VisitId> + use<> {
    let count = plan.variants.len();
    (0..plan.rounds).flat_map(move |round| {
        (0..count).map(move |turn| VisitId {
            variant: if round % 2 == 0 { turn } else { count - 1 - turn },
            round,
        })
    })
}

fn mix(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}
