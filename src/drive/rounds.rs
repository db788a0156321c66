//! The order of a run's visits.

use anyhow::Result;

use super::driver::Driver;
use super::launcher::Launcher;
use super::visit;
use crate::judge::compare;
use crate::record::{Command, Event, FailureKind};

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
}
