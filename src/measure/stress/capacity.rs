//! The counts of sessions that were tried, and which to try next.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::turn::{GaveOut, TurnJudge, decode_rate, duty, waited};
use crate::record::{Duty, Load, Sample, Source, StressPlan, Visit};

/// One turn in this many may fall short in each way.
const TOLERATED: usize = 20;

/// One count of sessions. Times and rates are those that 95% of its turns met.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Level {
    pub sessions: usize,
    /// Null if the trial ended before that was clear.
    pub holds: Option<bool>,
    pub limit: Option<GaveOut>,
    /// Tiny ones, taken one at a time, where the cache gave out before the count came under load.
    pub turns: usize,
    pub refused: usize,
    /// The share of the turns that reused their prefix, among those that show it.
    pub reused: Option<f64>,
    pub reuse_source: Option<Source>,
    pub first_token_s: Option<f64>,
    pub decode_tps: Option<f64>,
    pub longest_gap_s: Option<f64>,
    /// What the first request that failed was told.
    pub refusal: Option<String>,
}

impl Level {
    /// None where sessions were only added, and nothing gave out.
    pub fn of(
        plan: &StressPlan,
        judge: &TurnJudge,
        sessions: usize,
        samples: &[&Sample],
    ) -> Option<Self> {
        let planned = samples.iter().find_map(|sample| match duty(sample)? {
            Duty::Turn { planned, .. } => Some(planned),
            _ => None,
        });
        let counts = |sample: &&Sample| match duty(sample) {
            Some(Duty::Check { .. }) => planned.is_none(),
            other => matches!(other, Some(Duty::Turn { .. })),
        };
        let turns: Vec<_> = samples.iter().copied().filter(counts).collect();
        // A single miss among the checks may be another client's doing.
        let tolerated =
            planned.map_or((sessions / TOLERATED).max(1), |planned| planned / TOLERATED);
        let mut short = BTreeMap::<_, usize>::new();
        for sample in samples.iter().filter(|it| counts(it) || it.failure.is_some()) {
            let is_a_turn = matches!(duty(sample), Some(Duty::Turn { .. }));
            for way in judge.shortcomings(plan, sample) {
                let is_final = way == GaveOut::Crashed || (way == GaveOut::Refused && !is_a_turn);
                *short.entry(way).or_default() += if is_final { tolerated + 1 } else { 1 };
            }
        }
        let limit = short.into_iter().find(|&(_, count)| count > tolerated).map(|(way, _)| way);
        let is_whole = planned == Some(turns.len());
        let hits: Vec<_> = turns.iter().filter_map(|turn| judge.is_hit(turn)).collect();
        let loaded =
            || turns.iter().copied().filter(|it| planned.is_some() && it.failure.is_none());
        let mut failures = samples.iter().filter_map(|sample| sample.failure.as_ref());
        (limit.is_some() || planned.is_some()).then(|| Self {
            sessions,
            holds: (limit.is_some() || is_whole).then_some(limit.is_none()),
            limit,
            turns: turns.len(),
            refused: failures.clone().count(),
            reused: (!hits.is_empty())
                .then(|| hits.iter().filter(|&&hit| hit).count() as f64 / hits.len() as f64),
            reuse_source: turns.iter().filter_map(|turn| judge.reused(turn).source).max(),
            first_token_s: worst_but(tolerated, loaded().map(waited)),
            decode_tps: worst_but(tolerated, loaded().filter_map(decode_rate).map(|rate| -rate))
                .map(|rate| -rate),
            longest_gap_s: worst_but(
                0,
                loaded().filter_map(|it| Some(it.accepted()?.client.gaps?.longest_s)),
            ),
            refusal: failures.next().map(|failure| failure.message.clone()),
        })
    }
}

/// The highest value once so many are set aside.
fn worst_but(tolerated: usize, values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(|a, b| b.total_cmp(a));
    values.get(tolerated).or(values.last()).copied()
}

pub struct Search {
    /// The fewest sessions first.
    levels: Vec<Level>,
}

impl Search {
    pub fn of(plan: &StressPlan, visit: &Visit, load: Load) -> Self {
        let (judge, mut by_count) = (TurnJudge::of(visit, load), BTreeMap::<_, Vec<_>>::new());
        for sample in visit.errands_of(load) {
            by_count
                .entry(duty(sample).and_then(Duty::sessions).unwrap_or(1))
                .or_default()
                .push(sample);
        }
        let level =
            |(sessions, samples): (usize, Vec<_>)| Level::of(plan, &judge, sessions, &samples);
        Self { levels: by_count.into_iter().filter_map(level).collect() }
    }

    pub fn level(&self, sessions: usize) -> Option<&Level> {
        self.levels.iter().find(|level| level.sessions == sessions)
    }

    fn failed(&self) -> Option<&Level> {
        self.levels.iter().find(|level| level.limit.is_some())
    }

    pub fn held(&self) -> usize {
        let below = self.levels.iter().take_while(|level| level.limit.is_none());
        below.filter(|level| level.holds == Some(true)).last().map_or(0, |level| level.sessions)
    }

    /// None once the answer is known: exactly up to 40 sessions, and to 5% above.
    pub fn next_count(&self, most: usize) -> Option<usize> {
        let held = self.held();
        let Some(failed) = self.failed() else {
            // Two seldom give out where one holds, and each count under load takes a minute.
            return (held < most).then(|| if held == 1 { 4 } else { (2 * held).max(1) }.min(most));
        };
        let was_under_load = failed.first_token_s.is_some() || failed.refused > 0;
        let next =
            if was_under_load { held.midpoint(failed.sessions) } else { failed.sessions - 1 };
        (failed.sessions - held > (held / TOLERATED).max(1)).then_some(next)
    }
}

/// The keys of the capacity trial.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Capacity {
    /// The most that hold. Null if no count was judged, or nothing shows whether turns reuse their prefix.
    pub sessions: Option<usize>,
    /// What gave out at `failed_at` sessions, or null if nothing did.
    pub limit: Option<GaveOut>,
    /// One more than `sessions`, unless the count is large or the search was cut short.
    pub failed_at: Option<usize>,
    /// Whether the search came to its end, at a limit or at `--max-sessions`.
    pub is_settled: bool,
    pub levels: Vec<Level>,
}

impl Capacity {
    pub fn of(plan: &StressPlan, search: Search) -> Self {
        let (held, failed) = (search.held(), search.failed());
        let is_known = match held {
            0 => failed.is_some_and(|level| level.sessions == 1),
            _ => search.levels.iter().any(|level| level.reused.is_some()),
        };
        Self {
            sessions: is_known.then_some(held),
            limit: failed.and_then(|level| level.limit),
            failed_at: failed.map(|level| level.sessions),
            is_settled: search.next_count(plan.max_sessions).is_none(),
            levels: search.levels,
        }
    }

    pub fn failed(&self) -> Option<&Level> {
        self.levels.iter().find(|level| Some(level.sessions) == self.failed_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counts that come under load, on a server with these two limits.
    fn tried(cache: usize, speed: usize, most: usize) -> (usize, usize) {
        let (mut search, mut opened, mut loads) = (Search { levels: Vec::new() }, 0, 0);
        while let Some(wanted) = search.next_count(most) {
            let is_full = wanted > cache.max(opened);
            let sessions = if is_full { cache + 1 } else { wanted };
            let limit = if is_full {
                Some(GaveOut::Cache)
            } else {
                (sessions > speed).then_some(GaveOut::Decode)
            };
            (opened, loads) = (opened.max(sessions), loads + usize::from(!is_full));
            assert!(search.level(sessions).is_none(), "{sessions} is tried twice");
            search.levels.push(Level {
                sessions,
                holds: Some(limit.is_none()),
                limit,
                turns: 2,
                refused: 0,
                reused: None,
                reuse_source: None,
                first_token_s: (!is_full).then_some(1.0),
                decode_tps: None,
                longest_gap_s: None,
                refusal: None,
            });
            search.levels.sort_by_key(|level| level.sessions);
        }
        (search.held(), loads)
    }

    #[test]
    fn the_search_finds_the_lesser_limit_in_few_counts() {
        for cache in 0..140 {
            for speed in 0..140 {
                let (truth, (found, loads)) = (cache.min(speed).min(128), tried(cache, speed, 128));
                let slack = if truth < 40 { 0 } else { truth / 20 };
                assert!(
                    (truth - slack..=truth).contains(&found) && loads <= 12,
                    "{cache} {speed}: {found} in {loads}"
                );
            }
        }
        assert_eq!(tried(5, 99, 64), (5, 3));
    }
}
