//! The cache patterns of several builds, side by side.

use crate::judge::cache::{Across, CacheResult};
use crate::report::figures::{Named, name_of, verdict_of};
use crate::report::page::{Page, Table, clipped};
use crate::report::words;
use crate::text::{duration, grouped, short_depth};

pub fn page(results: &[(Named, &CacheResult)]) -> Page {
    let named: Vec<_> = results.iter().map(|&(named, result)| (named.name, result)).collect();
    let mut rows: Vec<_> = named
        .iter()
        .flat_map(|&(name, result)| {
            result.rows.iter().filter_map(move |row| Some((name, row.count()?)))
        })
        .collect();
    rows.sort_by(|(_, a), (_, b)| {
        (a.pattern, &a.case, a.depth).cmp(&(b.pattern, &b.case, b.depth))
    });
    let mut table = Table::default();
    table.add("pattern", "", &rows, |(_, count)| Some(name_of(count)));
    table.add("depth", "", &rows, |(_, count)| Some(short_depth(count.depth)));
    table.add("result", "", &rows, |(name, _)| Some(clipped(name, 32)));
    table.add("reuse", "", &rows, |(_, count)| Some(verdict_of(count)));
    table.add("missed", "tokens", &rows, |(_, it)| {
        it.missed_tokens.filter(|_| !it.inferred).map(grouped)
    });
    table.add("cost", "", &rows, |(_, it)| {
        it.missed_seconds.filter(|&cost| cost > 0.0).map(duration)
    });
    table.explain_marks();
    Page { verdict: words::across(&Across::of(&named)), tables: vec![table], ..Page::default() }
}
