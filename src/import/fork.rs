//! One cached prefix forked into several suffixes, computed in several ways and timed by phase.

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use serde::Deserialize;

use super::number::{Amount, WholeNumber};
use super::rows::RawRow;
use super::series::{Spot, series};
use crate::measure::Spread;
use crate::record::{Metric, Series, Source};

type PhaseTimes = IndexMap<String, Amount>;

#[derive(Deserialize)]
pub struct ForkState {
    pub state: Option<String>,
    pub prefix_tokens: WholeNumber,
    pub suffix_lengths: Vec<WholeNumber>,
    /// Each way's repeats.
    #[serde(default)]
    raw_seconds: IndexMap<String, Vec<PhaseTimes>>,
    #[serde(default)]
    median_seconds: IndexMap<String, PhaseTimes>,
    pub max_probability_delta: Option<Amount>,
    pub winners_match: Option<bool>,
}

impl ForkState {
    /// Each way's repeats, or its medians alone where the file has no more.
    pub fn ways(&self) -> Vec<TimedWay<'_>> {
        let raw = self.raw_seconds.iter().filter(|(_, repeats)| !repeats.is_empty());
        let mut ways: Vec<_> = raw.map(|(name, repeats)| TimedWay { name, repeats }).collect();
        if ways.is_empty() {
            let medians = self.median_seconds.iter();
            ways.extend(
                medians.map(|(name, one)| TimedWay { name, repeats: std::slice::from_ref(one) }),
            );
        }
        // The first is the one that the others are set against, whatever the order of the keys.
        ways.sort_by_key(|way| (way.name != "full", way.name));
        ways
    }
}

pub struct TimedWay<'a> {
    pub name: &'a str,
    repeats: &'a [PhaseTimes],
}

impl<'a> TimedWay<'a> {
    pub fn phases(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.repeats[0].keys().map(String::as_str)
    }

    fn totals(&self) -> impl Iterator<Item = f64> {
        self.repeats.iter().map(|phases| phases.values().map(|seconds| seconds.0).sum())
    }

    pub fn total(&self) -> Option<Spread> {
        Spread::of(self.totals().map(|seconds| Source::Reported.of(seconds)))
    }

    pub fn phase(&self, name: &str) -> Option<Spread> {
        let times = self.repeats.iter().filter_map(|phases| phases.get(name));
        Spread::of(times.map(|seconds| Source::Reported.of(seconds.0)))
    }
}

pub fn read(name: &str, rows: &[RawRow]) -> Result<(Vec<Series>, Vec<ForkState>)> {
    let (mut states, mut by_way) = (Vec::new(), IndexMap::<String, Series>::new());
    for row in rows {
        let state: ForkState = row.parse()?;
        ensure!(!state.ways().is_empty(), "line {}: the row has no `raw_seconds`", row.number());
        for way in state.ways() {
            let series = by_way.entry(way.name.to_owned()).or_insert_with(|| Series {
                notes: vec![
                    "The time is that of all suffixes together, on a cached prefix.".into(),
                ],
                ..series(format!("{name} {}", way.name))
            });
            let place = Spot { visit: 0, depth: state.prefix_tokens.0 };
            place.add(series, Metric::TtftS, Source::Reported, way.totals());
        }
        states.push(state);
    }
    Ok((by_way.into_values().collect(), states))
}

/// The phase that takes the first way the longest.
pub fn longest_phase(states: &[ForkState]) -> Option<&str> {
    let way = states.first()?.ways().into_iter().next()?;
    let timed = way.phases().filter_map(|phase| Some((phase, way.phase(phase)?.median)));
    timed.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(phase, _)| phase)
}

/// For each way and the first: the least and greatest ratio of their median times in a state.
pub fn shares<'a>(states: &'a [ForkState], phase: &str) -> IndexMap<(&'a str, &'a str), [f64; 2]> {
    let mut shares = IndexMap::new();
    for ways in states.iter().map(ForkState::ways) {
        let time =
            |way: &TimedWay| way.phase(phase).map(|time| time.median).filter(|&time| time > 0.0);
        for way in &ways[1..] {
            let Some((own, first)) = time(way).zip(time(&ways[0])) else { continue };
            let share = own / first;
            let [least, most] = shares.entry((way.name, ways[0].name)).or_insert([share; 2]);
            (*least, *most) = (share.min(*least), share.max(*most));
        }
    }
    shares
}
