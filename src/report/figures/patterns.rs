//! Cache patterns by build.

use indexmap::{IndexMap, IndexSet};

use super::grid::{Cell, Grid, Tone};
use super::{BLUE, Chart, Drawing, Figure, Kind, Measured, Point, RED, Trace, axis};
use crate::analysis::cache::{self, CacheStatus};
use crate::analysis::reuse::{self, Reuse};
use crate::record::{Pattern, Side, Source};
use crate::report::page::INFERRED;
use crate::text::{duration, grouped, short_depth};

/// One build's cache patterns.
pub struct Patterns {
    pub name: String,
    pub cells: Vec<PatternCell>,
}

pub struct PatternCell {
    pub pattern: Pattern,
    pub case: Option<String>,
    pub depth: u64,
    expected: Option<u64>,
    pub missed_tokens: Option<u64>,
    pub missed_seconds: Option<f64>,
    reuse: Option<Reuse>,
    inferred: bool,
}

impl Patterns {
    pub fn of(result: &Measured) -> Self {
        let visits = result.record.visits.iter().filter(|(id, _)| id.round == 0);
        let rows = visits.flat_map(|(_, visit)| cache::rows(&result.record.run.plan, visit));
        let cells = rows
            .filter(|row| row.status == CacheStatus::Ok && row.expected_cache_n != Some(0))
            .map(|row| PatternCell {
                pattern: row.pattern,
                case: row.case,
                depth: row.depth,
                expected: row.expected_cache_n,
                missed_tokens: row.missed_tokens,
                missed_seconds: row.missed_seconds,
                reuse: row.reuse,
                inferred: row.reuse_source == Some(Source::Inferred),
            });
        Self { name: result.name.clone(), cells: cells.collect() }
    }

    pub fn of_side(side: &Side) -> Self {
        let cells = side.patterns.iter().filter(|count| count.expected_cache_n > 0).map(|count| {
            PatternCell {
                pattern: count.pattern,
                case: count.case.clone(),
                depth: count.depth,
                expected: Some(count.expected_cache_n),
                missed_tokens: Some(count.missed_tokens).filter(|_| !count.inferred),
                missed_seconds: count.missed_seconds,
                inferred: count.inferred,
                reuse: reuse::classify(
                    count.expected_cache_n,
                    count.expected_cache_n.checked_sub(count.missed_tokens),
                ),
            }
        });
        Self { name: side.series.name.clone(), cells: cells.collect() }
    }
}

impl PatternCell {
    pub fn name(&self) -> String {
        self.pattern.with_case(self.case.as_deref())
    }

    fn judged(&self) -> (&'static str, Tone) {
        match self.reuse {
            Some(Reuse::Full) => ("full", Tone::Good),
            Some(Reuse::Rounded) => ("rounded", Tone::Fair),
            Some(Reuse::Partial) => ("partial", Tone::Bad),
            Some(Reuse::Lost) => ("lost", Tone::Bad),
            Some(Reuse::Unknown) => ("unknown", Tone::Unknown),
            None => ("shallow", Tone::Unknown),
        }
    }

    pub fn word(&self) -> String {
        format!("{}{}", if self.inferred { "~" } else { "" }, self.judged().0)
    }

    pub fn tone(&self) -> Tone {
        self.judged().1
    }

    fn cell(&self) -> Cell {
        let missed = self.missed_tokens.filter(|_| self.tone() != Tone::Good);
        let text =
            missed.map_or(self.word(), |missed| format!("{}: {}", self.word(), grouped(missed)));
        let counts = self.missed_tokens.zip(self.expected);
        let hover = counts.map_or("No count of tokens".into(), |(missed, expected)| {
            format!("Missed {} of {} tokens", grouped(missed), grouped(expected))
        });
        let cost = self.missed_seconds.map(|seconds| format!(", which cost {}", duration(seconds)));
        Cell { text, hover: hover + &cost.unwrap_or_default(), tone: self.tone() }
    }
}

pub fn grid(builds: &[Patterns]) -> Option<Figure> {
    let (mut columns, mut rows) = (IndexSet::new(), IndexMap::<_, Vec<_>>::new());
    for build in builds {
        for cell in &build.cells {
            // Each replayed request has a depth of its own.
            let depth = if cell.pattern == Pattern::Replay {
                "replay".into()
            } else {
                short_depth(cell.depth)
            };
            let name = format!("{} {depth}", build.name).trim().to_owned();
            let (column, row) = (columns.insert_full(name).0, rows.entry(cell.name()).or_default());
            row.resize_with(row.len().max(column + 1), || None);
            row[column] = Some(cell.cell());
        }
    }
    let grid = Grid {
        corner: "pattern",
        columns: columns.into_iter().collect(),
        rows: rows.into_iter().collect(),
    };
    let any_inferred = builds.iter().flat_map(|build| &build.cells).any(|cell| cell.inferred);
    let legend = if any_inferred { format!(" {INFERRED}") } else { String::new() };
    let caption = format!("The prefix reused, with any tokens missed.{legend}");
    (!grid.rows.is_empty()).then(|| Figure {
        title: "Cache patterns".into(),
        caption,
        drawing: Drawing::Grid(grid),
    })
}

/// For a lone build: several are told apart better by the grid.
pub fn missed_tokens(builds: &[Patterns]) -> Option<Figure> {
    let [build] = builds else { return None };
    let mut traces = [("reused", BLUE), ("missed", RED)]
        .map(|(name, colour)| Trace::new(name, colour, Vec::new()));
    let mut rows = Vec::new();
    for cell in &build.cells {
        let Some((expected, missed)) = cell.expected.zip(cell.missed_tokens) else { continue };
        for (trace, tokens) in traces.iter_mut().zip([expected.saturating_sub(missed), missed]) {
            trace.points.push(Point::at(rows.len() as f64, tokens as f64));
        }
        rows.push(format!("{} {}", cell.name(), short_depth(cell.depth)));
    }
    let chart =
        Chart::new(Kind::Bars, axis("pattern", ""), axis("shared prefix", "tokens"), traces)?;
    let caption = "Missed tokens were sent before, yet computed again.";
    Some(Figure::chart("Tokens per pattern", caption, Chart { rows, ..chart }))
}
