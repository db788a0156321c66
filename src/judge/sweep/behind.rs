//! Which settings are not worth another launch.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::measured;
use super::ranking::{BESIDE, Contender, Contest, Gain, Ranking, Set};
use crate::measure::statistics::Summary;
use crate::record::{Metric, Record, setting_label};

/// Launches of one setting differ by up to a fifth on a noisy machine.
const BEYOND_NOISE: f64 = 1.3;
/// With an interval, a gap must also be one that matters.
const WORTH_TELLING: f64 = 1.05;

/// The variants that the rounds before this one put clearly behind at the greatest depth, and
/// first at no other.
pub fn clearly_behind(record: &Record, round: usize) -> BTreeSet<usize> {
    let plan = &record.run.plan;
    let Some(sweep) = plan.sweep.as_ref().filter(|sweep| sweep.leaves_out) else {
        return BTreeSet::new();
    };
    let mut rows = measured::rows(record);
    rows.retain(|row| row.repeat < Some(round as u64));
    let sets = [Set { label: String::new(), rows }];
    let mut is_behind = HashMap::new();
    let mut wins_somewhere = HashSet::new();
    // The deepest come last.
    for contest in &Ranking::of(&sets).groups {
        let leaders = Leaders::of(contest);
        let key = |entry: &Contender| (entry.label(), contest.concurrency);
        wins_somewhere.insert(key(leaders.first));
        is_behind.extend(contest.entries.iter().map(|it| (key(it), leaders.have_left_behind(it))));
    }
    is_behind.retain(|key, _| !wins_somewhere.contains(key));
    let has_left = |&variant: &usize| {
        let setting = &sweep.settings[variant];
        let label = setting_label(&setting.values, setting.is_baseline);
        let streams = plan.variants[variant].concurrency as u64;
        record.rounds_of(variant).any(|(_, visit)| visit.is_left_out)
            // Every ratio needs the baseline.
            || (!setting.is_baseline && is_behind.get(&(label, streams)) == Some(&true))
    };
    (0..plan.variants.len()).filter(has_left).collect()
}

struct Leaders<'a> {
    first: &'a Contender<'a>,
    least_joules: Option<&'a Summary>,
    /// Those that the verdict names for one speed.
    named: Vec<&'a Contender<'a>>,
}

impl<'a> Leaders<'a> {
    fn of(contest: &'a Contest<'a>) -> Self {
        let entries = &contest.entries;
        let first = &entries[0];
        let best = |metric: Metric| {
            let (best, speeds) = contest.best_at(metric)?;
            (speeds.median > first.values(metric)?.median * BEYOND_NOISE).then_some(best)
        };
        Self {
            first,
            least_joules: contest.cheapest().and_then(|index| entries[index].joules.as_ref()),
            named: BESIDE.into_iter().filter_map(best).collect(),
        }
    }

    fn have_left_behind(&self, entry: &Contender) -> bool {
        let joules = entry.joules.as_ref().zip(self.least_joules);
        is_clearly_above(&self.first.score, &entry.score)
            && joules.is_none_or(|(own, least)| is_clearly_above(own, least))
            && !self.named.iter().any(|&named| std::ptr::eq(named, entry))
    }
}

fn is_clearly_above(high: &Summary, low: &Summary) -> bool {
    let interval = Gain::between(low, high).interval;
    high.min > low.max * BEYOND_NOISE || interval.is_some_and(|it| it.low > WORTH_TELLING)
}
