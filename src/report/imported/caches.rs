//! The cache patterns of several builds, side by side.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::Outcome;
use crate::analysis::cache::CacheResult;
use crate::report::figures::{Measured, Patterns, Tone};
use crate::report::page::{Page, Table, clipped};
use crate::text::{duration, grouped, short_depth};

pub fn page(results: &[Measured]) -> Page {
    let builds: Vec<_> = results.iter().map(Patterns::of).collect();
    let mut rows: Vec<_> = builds
        .iter()
        .flat_map(|build| build.cells.iter().map(move |cell| (&build.name, cell)))
        .collect();
    rows.sort_by(|(_, a), (_, b)| {
        (a.pattern, &a.case, a.depth).cmp(&(b.pattern, &b.case, b.depth))
    });
    let mut words = BTreeMap::<_, BTreeSet<_>>::new();
    for (_, cell) in rows.iter().filter(|(_, cell)| cell.tone() != Tone::Unknown) {
        words.entry((cell.pattern, &cell.case, cell.depth)).or_default().insert(cell.tone().name());
    }
    let differing = words.iter().filter(|(_, tones)| tones.len() > 1);
    let differing = BTreeSet::from_iter(differing.map(|((pattern, ..), _)| pattern));
    let outcomes: Vec<_> = results.iter().map(|it| CacheResult::of(it.record).outcome).collect();
    let failed = results.iter().zip(&outcomes).filter(|(_, outcome)| **outcome == Outcome::Failed);
    let mut verdict = match failed.map(|(result, _)| result.name.as_str()).collect::<Vec<_>>() {
        names if !names.is_empty() => format!("The cache test fails for {}.", names.join(", ")),
        _ if outcomes.iter().all(|outcome| *outcome == Outcome::Passed) => {
            "Every result passes the cache test.".into()
        }
        _ => "No result fails the cache test, but not every one could be judged.".into(),
    };
    let losing = BTreeSet::from_iter(
        rows.iter().filter(|(_, cell)| cell.tone() == Tone::Bad).map(|(name, _)| name.as_str()),
    );
    if !losing.is_empty() && !outcomes.contains(&Outcome::Failed) {
        verdict = format!("The cache is lost in places for {}.", Vec::from_iter(losing).join(", "));
    }
    if !differing.is_empty() {
        let names: Vec<_> = differing.iter().map(ToString::to_string).collect();
        verdict += &format!(" They differ in {}.", names.join(", "));
    }
    let mut table = Table::default();
    table.add("pattern", "", &rows, |(_, cell)| Some(cell.name()));
    table.add("depth", "", &rows, |(_, cell)| Some(short_depth(cell.depth)));
    table.add("result", "", &rows, |(name, _)| Some(clipped(name, 32)));
    table.add("reuse", "", &rows, |(_, cell)| Some(cell.word()));
    table.add("missed", "tokens", &rows, |(_, cell)| cell.missed_tokens.map(grouped));
    table.add("cost", "", &rows, |(_, cell)| {
        cell.missed_seconds.filter(|&cost| cost > 0.0).map(duration)
    });
    Page { verdict, tables: vec![table], ..Page::default() }
}
