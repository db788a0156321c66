//! Fits a run's ladder to the server's window and to the user's time, as they become known.

use super::ladder;
use crate::measure::bounds::{Bounds, is_well_short};
use crate::measure::forecast::{self, Forecast, REACH};
use crate::measure::ladder::Ascent;
use crate::record::{Fit, Ladder, MOST_STAGES, Plan, Target, Visit};

/// With the start and the window itself, they make a curve.
const RUNGS_BELOW_THE_WINDOW: usize = 2;
const LEAST_RUNG: u64 = 1024;
/// Deep enough to show how the speeds fall.
const FIRST_LOOK: u64 = 4096;
/// The most samples and the longest reply, cut further and further. Two samples still give every
/// figure.
const CUTS: [(usize, u64); 7] = [
    (usize::MAX, u64::MAX),
    (usize::MAX, 256),
    (usize::MAX, 128),
    (3, 128),
    (3, 64),
    (2, 64),
    (2, 32),
];
/// Of the time left, what a forecast may take, and what a mere lower bound may.
const SURE_SHARE: f64 = 0.9;
const UNSURE_SHARE: f64 = 0.4;

/// None if the ladder stays as it is. Stages that have been measured keep their places.
pub fn next(plan: &Plan, visit: &Visit) -> Option<Fit> {
    let mut fitted = plan.ladder.clone();
    if fitted.adds_rungs {
        add_rungs(&mut fitted, visit);
    }
    if let Some(budget_s) = fitted.budget_s
        && let Some(stage) = ladder::next(plan, visit).and_then(|step| step.stage)
        && visit.stage(stage).next().is_none()
        && let Some(ahead) = Forecast::of(&Ascent::of(&plan.ladder, visit))
    {
        let left_s = budget_s / plan.rounds as f64 - forecast::seconds_spent(visit);
        let budget = Budget { visit, stage, ahead, left_s };
        budget.look_first(&mut fitted);
        budget.cut_requests(&mut fitted);
        budget.cut_depth(&mut fitted);
    }
    Some(Fit::of(&fitted)).filter(|fit| *fit != Fit::of(&plan.ladder))
}

fn add_rungs(ladder: &mut Ladder, visit: &Visit) {
    let bounds = Bounds::of(ladder, visit);
    let Some(end) = bounds.too_deep().filter(|&end| ladder.deepest() > Some(end)) else { return };
    let current = visit.samples.iter().rev().find_map(|it| it.step.stage).unwrap_or(0);
    let begun = current + usize::from(bounds.landing(current).is_some());
    let is_below = |depth: &u64| *depth >= LEAST_RUNG && is_well_short(*depth, end);
    let own: Vec<_> = ladder.targets.iter().filter_map(|it| it.tokens()).filter(is_below).collect();
    let powers = (0..u64::BITS).rev().map(|power| 1 << power).filter(is_below);
    let new = powers.filter(|depth| !own.contains(depth)).map(Target::Tokens);
    for rung in new.take(RUNGS_BELOW_THE_WINDOW.saturating_sub(own.len())) {
        let place = ladder.targets.partition_point(|&target| target < rung);
        if place >= begun {
            ladder.targets.insert(place, rung);
        }
    }
}

/// Just before a stage begins.
struct Budget<'a> {
    visit: &'a Visit,
    stage: usize,
    ahead: Forecast,
    left_s: f64,
}

impl Budget<'_> {
    fn seconds(&self, ladder: &Ladder) -> f64 {
        self.ahead.seconds_left(&Ascent::of(ladder, self.visit)).unwrap_or(f64::INFINITY)
    }

    fn goal(&self, ladder: &Ladder) -> u64 {
        forecast::goal(&Ascent::of(ladder, self.visit)).unwrap_or(u64::MAX)
    }

    /// The ladder with this stage as its last, at this depth.
    fn ending_at(&self, ladder: &Ladder, target: Target) -> Ladder {
        Ladder { targets: [&ladder.targets[..self.stage], &[target]].concat(), ..ladder.clone() }
    }

    /// A climb cannot be cut short, so one that might overrun gets a shallower stage before it.
    fn look_first(&self, ladder: &mut Ladder) {
        let only = self.ending_at(ladder, ladder.targets[self.stage]);
        let depth = self.goal(&only);
        let rung = (1 << (self.ahead.deepest * REACH).max(FIRST_LOOK).ilog2()) as u64;
        // A token's cost grows no faster than its depth, which is half the stage's on average.
        let at_worst = self.seconds(&only) * (depth / self.ahead.deepest.max(1) / 2).max(1) as f64;
        let is_risky = !self.ahead.holds_at(depth) && at_worst > self.left_s;
        if is_risky && is_well_short(rung, depth) && ladder.targets.len() < MOST_STAGES {
            ladder.targets.insert(self.stage, Target::Tokens(rung));
        }
    }

    /// Depth is what a run is for, so all else gives way first.
    fn cut_requests(&self, ladder: &mut Ladder) {
        let share = if self.ahead.holds_at(self.goal(ladder)) { SURE_SHARE } else { UNSURE_SHARE };
        for (samples, reply) in CUTS {
            ladder.samples = ladder.samples.min(samples);
            ladder.output_tokens = ladder.output_tokens.min(reply);
            if self.seconds(ladder) <= self.left_s * share {
                return;
            }
        }
        // Its answers are short, unless the model reasons first.
        let with_recall = self.seconds(ladder);
        ladder.recall &=
            self.seconds(&Ladder { recall: false, ..ladder.clone() }) > with_recall * 0.75;
    }

    fn cut_depth(&self, ladder: &mut Ladder) {
        let fits =
            |target| self.seconds(&self.ending_at(ladder, target)) <= self.left_s * SURE_SHARE;
        let target = ladder.targets[self.stage];
        if fits(target) {
            return;
        }
        let before = self.stage.checked_sub(1).and_then(|it| ladder.targets[it].tokens());
        let depths = (1..self.goal(&self.ending_at(ladder, target)).div_ceil(LEAST_RUNG))
            .map(|count| count * LEAST_RUNG)
            .filter(|&depth| is_well_short(before.unwrap_or(0) + LEAST_RUNG, depth));
        let depths: Vec<_> = depths.map(Target::Tokens).collect();
        let deepest = depths[..depths.partition_point(|&it| fits(it))].last().copied();
        // However little time there is, a run measures something.
        let last = deepest.or((self.stage == 0).then(|| depths.first().copied().unwrap_or(target)));
        ladder.targets.truncate(self.stage);
        ladder.targets.extend(last);
    }
}
