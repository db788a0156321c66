//! Cache patterns by build.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};

use super::grid::{Cell, Grid};
use super::{Chart, Drawing, Illustration, Plot, Point, Tone, Trace, axis};
use crate::judge::cache::CacheResult;
use crate::measure::bounds::is_well_short;
use crate::record::{Pattern, PatternCount, Reuse};
use crate::report::labels::depth_reached;
use crate::report::page::{INFERRED, NOT_JUDGED};
use crate::text::{duration, grouped, word};

pub struct Build<'a> {
    pub name: &'a str,
    pub counts: Vec<PatternCount>,
    pub is_watched: bool,
}

impl<'a> Build<'a> {
    pub fn of(name: &'a str, result: &CacheResult) -> Self {
        let counts = result.rows.iter().filter_map(|row| row.count()).collect();
        Self { name, counts, is_watched: result.is_watched }
    }
}

/// The builds' counts, lined up.
pub struct Patterns<'a> {
    /// By a pattern's name and its target, which a replay lacks: each build's count.
    pub rows: IndexMap<(String, Option<u64>), Vec<Option<&'a PatternCount>>>,
    /// By target, the deepest that each build came.
    reached: BTreeMap<u64, Vec<Option<u64>>>,
}

impl<'a> Patterns<'a> {
    pub fn of(builds: &'a [Build]) -> Self {
        let is_watched = builds.iter().all(|build| build.is_watched);
        let (mut rows, mut reached) = (IndexMap::new(), BTreeMap::new());
        for (at, build) in builds.iter().enumerate() {
            for count in &build.counts {
                let target = Some(count.depth).filter(|_| count.pattern != Pattern::Replay);
                let name = pattern_name(count.pattern, count.case.as_deref(), is_watched);
                let row = rows.entry((name, target)).or_insert(vec![None; builds.len()]);
                // Of a pattern that ran twice, a loss must not be hidden.
                row[at] = row[at]
                    .into_iter()
                    .chain([count])
                    .max_by_key(|it: &&PatternCount| (tone(it), it.missed_tokens));
                if let Some(target) = target {
                    let depths = reached.entry(target).or_insert(vec![None; builds.len()]);
                    depths[at] = count.real_depth.max(depths[at]);
                }
            }
        }
        Self { rows, reached }
    }

    fn deepest(&self, target: u64) -> Option<u64> {
        self.reached[&target].iter().copied().max().flatten()
    }

    pub fn depth_label(&self, target: Option<u64>) -> String {
        target.map_or("any depth".into(), |target| depth_reached(target, self.deepest(target)))
    }

    /// How deep a build came, if that is well short of another.
    pub fn shortfall(&self, target: Option<u64>, build: usize) -> Option<u64> {
        let deepest = self.deepest(target?)?;
        self.reached[&target?][build].filter(|&own| is_well_short(own, deepest))
    }
}

/// A watched request was not replayed, although it is judged as if it had been.
pub fn pattern_name(pattern: Pattern, case: Option<&str>, is_watched: bool) -> String {
    match case {
        Some(number) if is_watched => format!("request {number}"),
        _ => pattern.with_case(case),
    }
}

fn tone(count: &PatternCount) -> Tone {
    match count.reuse {
        Some(Reuse::Full) => Tone::Good,
        Some(Reuse::Rounded) => Tone::Fair,
        Some(Reuse::Partial | Reuse::Lost) => Tone::Bad,
        Some(Reuse::Unknown) | None => Tone::Neutral,
    }
}

fn counted_misses(count: &PatternCount) -> Option<u64> {
    count.missed_tokens.filter(|_| !count.inferred)
}

/// The verdict, with the tokens missed unless it is a full hit.
pub fn summary_of(count: &PatternCount) -> String {
    let mark = if count.inferred { "~" } else { "" };
    let missed = counted_misses(count).filter(|_| tone(count) != Tone::Good);
    let missed = missed.map_or(String::new(), |tokens| format!(": {}", grouped(tokens)));
    format!("{mark}{}{missed}", count.reuse.map_or(NOT_JUDGED.into(), word))
}

fn cell(count: &PatternCount) -> Cell {
    let missed = counted_misses(count).map_or("No count of tokens".into(), |missed| {
        format!("Missed {} of {} tokens", grouped(missed), grouped(count.expected_cache_n))
    });
    let cost = count.missed_seconds.filter(|&seconds| seconds > 0.0);
    let cost = cost.map_or(String::new(), |seconds| format!(", which cost {}", duration(seconds)));
    Cell { text: summary_of(count), detail: missed + &cost, tone: tone(count) }
}

/// The builds stand side by side at each depth.
pub fn grid(builds: &[Build]) -> Option<Illustration> {
    let patterns = Patterns::of(builds);
    let filled = patterns.rows.iter().flat_map(|((_, target), counts)| {
        counts.iter().enumerate().filter(|it| it.1.is_some()).map(|(build, _)| (*target, build))
    });
    let columns: BTreeSet<_> = filled.collect();
    let heading = |&(target, build): &(Option<u64>, usize)| {
        let depth =
            patterns.shortfall(target, build).map_or_else(|| patterns.depth_label(target), grouped);
        match builds[build].name {
            "" => (depth, String::new()),
            name => (name.to_owned(), depth),
        }
    };
    let row = |name: &String| {
        let count =
            |&(target, build): &(_, usize)| patterns.rows.get(&(name.clone(), target))?[build];
        (name.clone(), columns.iter().map(|column| count(column).map(cell)).collect())
    };
    let names: IndexSet<_> = patterns.rows.keys().map(|(name, _)| name).collect();
    let grid = Grid {
        corner: "pattern",
        columns: columns.iter().map(heading).collect(),
        rows: names.into_iter().map(row).collect(),
    };
    let any_inferred = builds.iter().flat_map(|build| &build.counts).any(|count| count.inferred);
    let legend = if any_inferred { format!(" {INFERRED}") } else { String::new() };
    let caption =
        format!("The prefix reused, with any tokens missed. Open a cell for more.{legend}");
    (!grid.rows.is_empty()).then(|| Illustration {
        title: "Cache patterns".into(),
        caption,
        drawing: Drawing::Grid(grid),
    })
}

/// For a lone build: several are told apart better by the grid.
pub fn missed_tokens(builds: &[Build]) -> Option<Illustration> {
    let ([_], patterns) = (builds, Patterns::of(builds)) else { return None };
    let mut traces = [Trace::toned("kept", Tone::Good), Trace::toned("lost", Tone::Bad)];
    let mut rows = Vec::new();
    for ((name, target), counts) in &patterns.rows {
        let Some((count, missed)) = counts[0].and_then(|it| Some((it, counted_misses(it)?))) else {
            continue;
        };
        let kept = count.expected_cache_n.saturating_sub(missed);
        for (trace, tokens) in traces.iter_mut().zip([kept, missed]) {
            trace.points.push(Point::at(rows.len() as f64, tokens as f64));
        }
        rows.push(match target {
            Some(_) if patterns.reached.len() > 1 => {
                format!("{name} {}", patterns.depth_label(*target))
            }
            _ => name.clone(),
        });
    }
    let chart = Chart::new(Plot::Bars, axis("pattern", ""), axis("reusable", "tokens"), traces)?;
    let caption = "Lost tokens were sent before, yet computed again.";
    Some(Illustration::chart("Tokens per pattern", caption, Chart { rows, ..chart }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(depth: u64, real: u64, reuse: Reuse) -> PatternCount {
        PatternCount {
            pattern: Pattern::Grow,
            case: None,
            depth,
            real_depth: Some(real),
            expected_cache_n: real,
            missed_tokens: Some(if reuse == Reuse::Lost { real } else { 0 }),
            missed_seconds: None,
            inferred: false,
            reuse: Some(reuse),
        }
    }

    #[test]
    fn builds_stand_side_by_side_under_the_depth_that_each_reached() {
        let (full, lost) = (Reuse::Full, Reuse::Lost);
        let old =
            vec![count(8192, 8190, lost), count(8192, 8190, full), count(32_768, 16_316, lost)];
        let new = vec![count(8192, 8191, full), count(32_768, 32_760, full)];
        let figure = grid(&[("old", old), ("new", new)].map(|(name, counts)| Build {
            name,
            counts,
            is_watched: false,
        }));
        let Drawing::Grid(grid) = figure.unwrap().drawing else { panic!("no grid") };
        let cells = grid.columns.iter().zip(grid.rows[0].1.iter().flatten());
        let cells: Vec<_> =
            cells.map(|((name, at), cell)| format!("{name} {at} {}", cell.text)).collect();
        assert_eq!(
            cells,
            ["old 8k lost: 8,190", "new 8k full", "old 16,316 lost: 16,316", "new 32k full"]
        );
    }
}
