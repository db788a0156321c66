//! Sides that are up together climb once each, and then take turns at each depth in mirrored pairs.
//!
//! Each side's visit runs as it would alone, but only while it holds the turn.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use tokio::sync::watch;

use super::driver::{Driver, Stop};
use super::ladder;
use crate::judge::compare;
use crate::measure::bounds::Bounds;
use crate::measure::ladder::Ascent;
use crate::measure::reuse::is_mostly_lost;
use crate::record::{LEAST_PAIRS, MOST_PAIRS, Plan, Record, Role, Sample, Step, Visit, VisitId};

/// A server that has just finished still spins its threads, which slows a neighbour's prefill.
const REST: Duration = Duration::from_millis(200);
/// A checkpoint may lie most of a shorter prefix back.
const LEAST_TELLING_PREFIX: u64 = 1024;

pub struct Turns<'a> {
    driver: &'a Driver<'a>,
    holder: watch::Sender<usize>,
    /// The variants whose visits have not ended.
    present: RefCell<BTreeSet<usize>>,
    /// By stage and number of pairs. Each look is taken once.
    is_open: RefCell<HashMap<(usize, usize), bool>>,
    called_off: Cell<Option<CalledOff>>,
}

#[derive(Clone, Copy)]
pub enum CalledOff {
    /// This variant lost its prefix, perhaps to the other side.
    Evicted(usize),
    /// A side cannot be measured at all.
    Hopeless,
}

fn visit_of(record: &Record, variant: usize) -> &Visit {
    record.visit(VisitId { variant, round: 0 })
}

impl<'a> Turns<'a> {
    pub fn new(driver: &'a Driver<'a>) -> Self {
        Self {
            driver,
            holder: watch::Sender::new(0),
            present: RefCell::new((0..driver.plan.variants.len()).collect()),
            is_open: RefCell::default(),
            called_off: Cell::default(),
        }
    }

    pub fn called_off(&self) -> Option<CalledOff> {
        self.called_off.get()
    }

    pub async fn wait(&self, variant: usize) -> Result<(), Stop> {
        let _ = self.holder.subscribe().wait_for(|&holder| holder == variant).await;
        self.called_off().map_or(Ok(()), |_| Err(Stop::CalledOff))
    }

    /// Lets every side that is further behind go first.
    pub async fn next_step(&self, variant: usize) -> Result<Option<Step>, Stop> {
        if was_evicted(self.driver.plan, visit_of(&self.driver.journal.record(), variant)) {
            self.called_off.set(Some(CalledOff::Evicted(variant)));
            return Err(Stop::CalledOff);
        }
        self.pass();
        self.wait(variant).await?;
        let step = self.step_of(&self.driver.journal.record(), variant);
        // Before every timed request and not only after a change of sides, or the pairs would differ by it.
        if step.as_ref().is_some_and(|step| step.role.is_timed()) {
            tokio::time::sleep(REST).await;
        }
        Ok(step)
    }

    pub fn leave(&self, variant: usize) {
        if visit_of(&self.driver.journal.record(), variant).ends_a_comparison() {
            self.called_off.update(|earlier| earlier.or(Some(CalledOff::Hopeless)));
        }
        self.present.borrow_mut().remove(&variant);
        self.pass();
    }

    fn pass(&self) {
        let record = self.driver.journal.record();
        let place = |&variant: &usize| {
            let step = self.step_of(&record, variant);
            place_in_line(visit_of(&record, variant), step.as_ref(), variant)
        };
        if let Some(next) = self.present.borrow().iter().copied().min_by_key(place) {
            self.holder.send_replace(next);
        }
    }

    fn step_of(&self, record: &Record, variant: usize) -> Option<Step> {
        let timed = |stage| self.pairs_wanted(record, stage) + 1;
        ladder::next_with(self.driver.plan, visit_of(record, variant), &timed)
    }

    /// Always an even number, so that each side has gone first as often as last.
    fn pairs_wanted(&self, record: &Record, stage: usize) -> usize {
        let ladder = &self.driver.plan.ladder;
        let taken = |&variant: &usize| {
            let visit = visit_of(record, variant);
            let bounds = Bounds::of(ladder, visit);
            let good = samples(visit, stage).filter(|sample| sample.failure.is_none());
            bounds.landing(stage).filter(|_| !bounds.is_barred(stage)).map(|_| good.count())
        };
        let pairs = self.present.borrow().iter().filter_map(taken).min().unwrap_or(0);
        let least = LEAST_PAIRS.max(ladder.samples - 1);
        if pairs < least || pairs % 2 == 1 {
            return pairs.max(least).next_multiple_of(2);
        }
        let look = || pairs < MOST_PAIRS && compare::wants_more_pairs(record, stage, pairs);
        let is_open = *self.is_open.borrow_mut().entry((stage, pairs)).or_insert_with(look);
        pairs + if is_open { 2 } else { 0 }
    }
}

fn samples(visit: &Visit, stage: usize) -> impl Iterator<Item = &Sample> {
    visit.stage(stage).filter(|sample| sample.step.role == Role::Sample)
}

/// The lowest goes next: all climbs of a stage, its samples as A B B A, and then the rest of it.
fn place_in_line(visit: &Visit, next: Option<&Step>, variant: usize) -> [usize; 3] {
    let Some(step) = next else { return [usize::MAX, 0, variant] };
    let Some(stage) = step.stage else { return [0, 0, variant] };
    match step.role {
        Role::Sample => {
            let taken = samples(visit, stage).count();
            [
                stage + 1,
                taken + 1,
                if taken.is_multiple_of(2) { variant } else { usize::MAX - variant },
            ]
        }
        Role::Recall(_) | Role::Recheck | Role::Control => [stage + 1, usize::MAX, variant],
        _ => [stage + 1, 0, variant],
    }
}

fn was_evicted(plan: &Plan, visit: &Visit) -> bool {
    let last = visit.samples.last().filter(|last| last.step.role == Role::Sample);
    let Some((last, stage)) = last.and_then(|last| Some((last, last.step.stage?))) else {
        return false;
    };
    let reused = Ascent::of(&plan.ladder, visit).stage(stage).reuse().of_request(last);
    let expected = last.sent.expected_cache_n;
    let lost_most = reused.cached.map_or(reused.is_loss(), |kept| is_mostly_lost(kept, expected));
    expected >= LEAST_TELLING_PREFIX && lost_most
}
