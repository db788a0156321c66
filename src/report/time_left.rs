//! How long a whole run still takes.

use std::fmt;

use crate::measure::forecast::{self, Forecast};
use crate::measure::ladder::Ascent;
use crate::measure::statistics::median;
use crate::record::{Command, LEAST_PAIRS, Record, VisitId};

/// The time of a visit goes by this many of the latest.
const RECENT_VISITS: usize = 16;

#[derive(Clone, Copy)]
pub struct TimeLeft {
    seconds: f64,
    bound: &'static str,
}

impl TimeLeft {
    fn new(seconds: f64, is_a_floor: bool) -> Self {
        Self { seconds, bound: if is_a_floor { "at least" } else { "about" } }
    }

    /// None where nothing shows it yet.
    pub fn of(record: &Record, now: VisitId) -> Option<Self> {
        let as_planned = Self::as_planned(record, now)?;
        // What does not fit a budget is cut only once its turn has come.
        let spent = || record.visits.values().map(forecast::seconds_spent).sum::<f64>();
        match record.run.plan.ladder.budget_s.map(|budget| budget - spent()) {
            Some(seconds) if seconds < as_planned.seconds => {
                Some(Self { seconds, bound: "at most" })
            }
            _ => Some(as_planned),
        }
    }

    fn as_planned(record: &Record, now: VisitId) -> Option<Self> {
        let (plan, visit) = (&record.run.plan, record.visit(now));
        let rounds = (0..=now.round).rev().flat_map(|round| plan.visits_of(round));
        let ended =
            rounds.map(|id| record.visit(id)).filter(|it| it.has_ended() && !it.samples.is_empty());
        let usual = median(ended.map(forecast::seconds_spent).take(RECENT_VISITS));
        let later = plan.usual_rounds().checked_sub(now.round + 1)? * plan.variants.len()
            + plan.visits_of(now.round).skip_while(|&id| id != now).skip(1).count();
        let spent = forecast::seconds_spent(visit);
        let only_climbs =
            plan.climbs && plan.cache.is_none() && plan.stress.is_none() && !visit.takes_turns;
        match usual {
            Some(usual) if only_climbs || visit.samples.is_empty() => {
                let seconds = (usual - spent).max(0.0) + usual * later as f64;
                // A comparison adds rounds while it is in doubt.
                Some(Self::new(seconds, plan.command == Command::Compare))
            }
            None if only_climbs => {
                let ascent = Ascent::of(&plan.ladder, visit);
                let ahead = Forecast::of(&ascent)?;
                let left = ahead.seconds_left(&ascent)?;
                // Deep stages, whose speeds are not known yet, can only add to it.
                let is_a_floor =
                    !ahead.holds_at(forecast::goal(&ascent)?) || plan.fidelity.is_some();
                Some(Self::new(left + (spent + left) * later as f64, is_a_floor))
            }
            _ if plan.climbs => Some(Self::new(seconds_of_ladders(record, now)?, true)),
            _ => None,
        }
    }

    /// None once it has run out, which says only that it was wrong.
    pub fn after(self, seconds: f64) -> Option<Self> {
        Some(Self { seconds: self.seconds - seconds, ..self }).filter(|left| left.seconds >= 1.0)
    }
}

/// Of all that are still to climb, with the fewest samples. What follows a ladder is left out.
fn seconds_of_ladders(record: &Record, now: VisitId) -> Option<f64> {
    let plan = &record.run.plan;
    let mut ladder = plan.ladder.clone();
    if record.takes_turns() {
        ladder.samples = ladder.samples.max(LEAST_PAIRS + 1);
    }
    let left = |visit| {
        let ascent = Ascent::of(&ladder, visit);
        Forecast::of(&ascent)?.without_pauses().seconds_left(&ascent)
    };
    let climbed = record.visit(now).samples.iter().filter(|it| it.step.stage.is_some());
    let whole = left(record.visit(now))? + climbed.map(|it| it.wall_s).sum::<f64>();
    let visits = (now.round..plan.usual_rounds()).flat_map(|round| plan.visits_of(round));
    let open = visits.map(|id| record.visit(id)).filter(|visit| !visit.has_ended());
    Some(open.map(|visit| left(visit).unwrap_or(whole)).sum())
}

impl fmt::Display for TimeLeft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let about = self.bound;
        match self.seconds {
            seconds @ ..120.0 => write!(f, "{about} {seconds:.0} s left"),
            seconds @ ..600.0 => write!(f, "{about} {:.1} min left", seconds / 60.0),
            seconds @ ..7200.0 => write!(f, "{about} {:.0} min left", seconds / 60.0),
            seconds => write!(f, "{about} {:.1} h left", seconds / 3600.0),
        }
    }
}
