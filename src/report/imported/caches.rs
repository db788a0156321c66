//! The cache patterns of several builds, side by side.

use std::collections::BTreeSet;

use crate::report::figures::{Measured, Patterns, Tone};
use crate::report::page::{Page, Table};
use crate::text::short_depth;

pub fn page(results: &[Measured]) -> Page {
    let builds: Vec<_> = results.iter().map(Patterns::of).collect();
    let mut rows: Vec<_> = builds
        .iter()
        .flat_map(|build| build.cells.iter().map(move |cell| (&build.name, cell)))
        .collect();
    rows.sort_by(|(_, a), (_, b)| {
        (a.pattern, &a.case, a.depth).cmp(&(b.pattern, &b.case, b.depth))
    });
    let faults = rows.iter().filter(|(_, cell)| cell.tone() == Tone::Bad);
    let faulty = Vec::from_iter(BTreeSet::from_iter(faults.map(|(name, _)| name.as_str())));
    let unknown = rows.is_empty() || rows.iter().any(|(_, cell)| cell.tone() == Tone::Unknown);
    let verdict = match faulty.as_slice() {
        [] if unknown => {
            "No cache pattern is known to lose its prefix, but not all could be judged.".into()
        }
        [] => "No cache pattern lost more than a block or a checkpoint.".into(),
        names => {
            format!("Cache patterns lose part or all of their prefix on {}.", names.join(", "))
        }
    };
    let mut table = Table::default();
    table.add("pattern", "", &rows, |(_, cell)| Some(cell.name()));
    table.add("depth", "", &rows, |(_, cell)| Some(short_depth(cell.depth)));
    table.add("result", "", &rows, |(name, _)| Some(crate::text::excerpt(name, 32)));
    table.add("reuse", "", &rows, |(_, cell)| Some(cell.word().into()));
    table.add("missed", "tokens", &rows, |(_, cell)| cell.missed_tokens.map(crate::text::grouped));
    table.add("cost", "", &rows, |(_, cell)| cell.missed_seconds.map(crate::text::duration));
    Page { verdict, tables: vec![table], ..Page::default() }
}
