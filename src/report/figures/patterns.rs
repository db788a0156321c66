//! Cache patterns by build.

use indexmap::{IndexMap, IndexSet};

use super::chart::{BLUE, Chart, Plot, Point, RED, Trace, axis};
use super::figure::{Drawing, Illustration};
use super::grid::{Cell, Grid, Tone};
use crate::record::{Pattern, PatternCount, Reuse};
use crate::report::page::INFERRED;
use crate::text::{duration, grouped, short_depth, word};

/// A name, and its patterns' counts.
pub type Build<'a> = (&'a str, Vec<PatternCount>);

pub fn name_of(count: &PatternCount) -> String {
    count.pattern.with_case(count.case.as_deref())
}

pub fn verdict_of(count: &PatternCount) -> String {
    let mark = if count.inferred { "~" } else { "" };
    format!("{mark}{}", count.reuse.map_or("shallow".into(), word))
}

fn cell(count: &PatternCount) -> Cell {
    let tone = match count.reuse {
        Some(Reuse::Full) => Tone::Good,
        Some(Reuse::Rounded) => Tone::Fair,
        Some(Reuse::Partial | Reuse::Lost) => Tone::Bad,
        Some(Reuse::Unknown) | None => Tone::Unknown,
    };
    let missed = count.missed_tokens.filter(|_| !count.inferred).map(grouped);
    let shown = missed.as_ref().filter(|_| tone != Tone::Good).map(|it| format!(": {it}"));
    let hover = missed.map_or("No count of tokens".into(), |missed| {
        format!("Missed {missed} of {} tokens", grouped(count.expected_cache_n))
    });
    let cost = count.missed_seconds.map(|seconds| format!(", which cost {}", duration(seconds)));
    Cell {
        text: verdict_of(count) + &shown.unwrap_or_default(),
        hover: hover + &cost.unwrap_or_default(),
        tone,
    }
}

pub fn grid(builds: &[Build]) -> Option<Illustration> {
    let (mut columns, mut rows) = (IndexSet::new(), IndexMap::<_, Vec<_>>::new());
    for (build, counts) in builds {
        for count in counts {
            // Each replayed request has a depth of its own.
            let depth = if count.pattern == Pattern::Replay {
                "replay".into()
            } else {
                short_depth(count.depth)
            };
            let name = format!("{build} {depth}").trim().to_owned();
            let (column, row) =
                (columns.insert_full(name).0, rows.entry(name_of(count)).or_default());
            row.resize_with(row.len().max(column + 1), || None);
            row[column] = Some(cell(count));
        }
    }
    let grid = Grid {
        corner: "pattern",
        columns: columns.into_iter().collect(),
        rows: rows.into_iter().collect(),
    };
    let any_inferred = builds.iter().flat_map(|build| &build.1).any(|count| count.inferred);
    let legend = if any_inferred { format!(" {INFERRED}") } else { String::new() };
    let caption = format!("The prefix reused, with any tokens missed.{legend}");
    (!grid.rows.is_empty()).then(|| Illustration {
        title: "Cache patterns".into(),
        caption,
        drawing: Drawing::Grid(grid),
    })
}

/// For a lone build: several are told apart better by the grid.
pub fn missed_tokens(builds: &[Build]) -> Option<Illustration> {
    let [(_, counts)] = builds else { return None };
    let mut traces = [("reused", BLUE), ("missed", RED)]
        .map(|(name, colour)| Trace::new(name, colour, Vec::new()));
    let mut rows = Vec::new();
    for count in counts {
        let Some(missed) = count.missed_tokens.filter(|_| !count.inferred) else { continue };
        let expected = count.expected_cache_n;
        for (trace, tokens) in traces.iter_mut().zip([expected.saturating_sub(missed), missed]) {
            trace.points.push(Point::at(rows.len() as f64, tokens as f64));
        }
        rows.push(format!("{} {}", name_of(count), short_depth(count.depth)));
    }
    let chart =
        Chart::new(Plot::Bars, axis("pattern", ""), axis("shared prefix", "tokens"), traces)?;
    let caption = "Missed tokens were sent before, yet computed again.";
    Some(Illustration::chart("Tokens per pattern", caption, Chart { rows, ..chart }))
}
