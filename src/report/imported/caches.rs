//! The cache patterns of several builds, side by side.

use crate::judge::cache::{Across, CacheResult};
use crate::report::figures::{Build, Named, Patterns, summary_of};
use crate::report::page::{Page, Table};
use crate::report::words;
use crate::text::{duration, grouped};

/// With more builds, what the misses cost would not fit a terminal.
const MOST_WITH_COSTS: usize = 3;

pub fn page(results: &[(Named, &CacheResult)]) -> Page {
    let named: Vec<_> = results.iter().map(|&(named, result)| (named.name, result)).collect();
    let builds: Vec<_> = named.iter().map(|(name, result)| Build::of(name, result)).collect();
    let patterns = Patterns::of(&builds);
    let mut rows: Vec<_> = patterns.rows.iter().collect();
    rows.sort_by_key(|((_, target), _)| *target);
    let mut table = Table::default();
    table.add("pattern", "", &rows, |((name, _), _)| Some(name.clone()));
    table.add("depth", "", &rows, |((_, target), _)| target.map(|_| patterns.depth_label(*target)));
    for (at, build) in builds.iter().enumerate() {
        table.add(build.name, "", &rows, |((_, target), counts)| {
            let count = counts[at]?;
            let is_a_loss = count.reuse.is_some_and(|reuse| !reuse.is_hit());
            let cost = count
                .missed_seconds
                .filter(|&it| it > 0.0 && is_a_loss && builds.len() <= MOST_WITH_COSTS);
            let cost = cost.map(|seconds| format!(" ({})", duration(seconds)));
            let short = patterns.shortfall(*target, at).map(|own| format!(" at {}", grouped(own)));
            Some(summary_of(count) + &cost.unwrap_or_default() + &short.unwrap_or_default())
        });
    }
    if table.rows().flatten().any(|cell| cell.contains(": ")) {
        table.notes.push("After a colon stand the tokens that were computed again.".into());
    }
    table.explain_marks();
    Page { verdict: words::across(&Across::of(&named)), tables: vec![table], ..Page::default() }
}
