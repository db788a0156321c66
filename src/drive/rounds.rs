//! The order of a run's visits.

use anyhow::Result;
use futures_util::future::try_join_all;

use super::driver::Driver;
use super::launcher::Launcher;
use super::turns::{CalledOff, Turns};
use super::visit;
use crate::judge::{compare, sweep};
use crate::record::{Command, Event, FailureKind, Note, VisitId};

impl Driver<'_> {
    /// Makes every visit that the record lacks. An error means that the record cannot be written.
    pub async fn run(&self, launcher: &mut Launcher) -> Result<()> {
        let is_comparison = self.plan.command == Command::Compare;
        if is_comparison {
            self.discard_broken_round()?;
        }
        if self.has_turns_to_take() {
            match self.take_turns(launcher).await? {
                None => {}
                Some(CalledOff::Hopeless) => return Ok(()),
                Some(CalledOff::Evicted(variant)) => {
                    self.discard_broken_round()?;
                    self.journal
                        .write(VisitId { variant, round: 0 }, Event::Note(Note::NoTurns))?;
                }
            }
        }
        let is_needed = |&round: &usize| match is_comparison {
            true => round < compare::rounds_needed(&self.journal.record()),
            false => round < self.plan.rounds,
        };
        for round in (0..).take_while(is_needed) {
            self.trim(round)?;
            for id in self.plan.visits_of(round) {
                if self.journal.visit(id, |visit| visit.finished) {
                    continue;
                }
                // Visits that share a process are not independent, and the statistics count on that.
                launcher.running.take_if(|_| is_comparison);
                visit::make(self, id, launcher, None).await?;
                let is_over = self.journal.visit(id, |visit| match is_comparison {
                    true => visit.ends_a_comparison(),
                    false => visit.abandoned_for(FailureKind::ServerChanged).is_some(),
                });
                if is_over {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn has_turns_to_take(&self) -> bool {
        let record = self.journal.record();
        record.takes_turns() && self.plan.visits_of(0).all(|id| !record.visit(id).finished)
    }

    async fn take_turns(&self, launcher: &mut Launcher) -> Result<Option<CalledOff>> {
        let turns = &Turns::new(self);
        launcher.of_sides.resize_with(self.plan.variants.len(), Launcher::default);
        let stay = async |(id, launcher): (VisitId, _)| {
            if turns.wait(id.variant).await.is_ok() {
                self.journal.write(id, Event::TakesTurns)?;
                visit::make(self, id, launcher, Some(turns)).await?;
            }
            turns.leave(id.variant);
            anyhow::Ok(())
        };
        try_join_all(self.plan.visits_of(0).zip(&mut launcher.of_sides).map(stay)).await?;
        Ok(turns.called_off())
    }

    /// Leaves out of a round what the rounds before it have settled.
    fn trim(&self, round: usize) -> Result<()> {
        let is_to_come = |id: &VisitId| {
            self.journal.visit(*id, |visit| !visit.finished && visit.samples.is_empty())
        };
        let to_come: Vec<_> = self.plan.visits_of(round).filter(is_to_come).collect();
        if to_come.is_empty() || round == 0 {
            return Ok(());
        }
        let stages = compare::stages_in_doubt(&self.journal.record(), round);
        let behind = sweep::clearly_behind(&self.journal.record(), round);
        for id in to_come {
            if behind.contains(&id.variant) {
                self.journal.write(id, Event::LeftOut)?;
            } else if let Some(stages) = stages {
                self.journal.write(id, Event::Shortened { stages })?;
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
        let is_begun = |&id: &VisitId| {
            self.journal.visit(id, |visit| !visit.samples.is_empty() || visit.takes_turns)
        };
        round().filter(is_begun).try_for_each(|id| self.journal.write(id, Event::Discarded))
    }
}
