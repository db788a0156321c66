//! The charts of a report, as data. Each exists only where there is something to draw.

mod changes;
mod chart;
mod depths;
mod front;
mod grid;
mod patterns;
mod recall;
mod timeline;

pub use chart::*;
pub use front::of_ranking;
pub use grid::{Grid, Tone};
pub use patterns::Patterns;

use crate::analysis::compare::Comparison;
use crate::analysis::curve::Curve;
use crate::analysis::run::RunResult;
use crate::analysis::stage::{self, StageRow};
use crate::analysis::sweep::{self, Ranking, Set};
use crate::record::{Command, Record};

pub struct Figure {
    pub title: String,
    /// How to read it.
    pub caption: String,
    pub drawing: Drawing,
}

pub enum Drawing {
    Chart(Chart),
    /// Coloured cells that say their values, which makes it its own table.
    Grid(Grid),
}

impl Figure {
    pub fn chart(title: &str, caption: &str, chart: Chart) -> Self {
        Self { title: title.into(), caption: caption.into(), drawing: Drawing::Chart(chart) }
    }
}

/// A result of ours, under the name by which a report shows it.
pub struct Measured<'a> {
    pub name: String,
    pub record: &'a Record,
    /// Empty unless it is a run.
    pub rows: Vec<StageRow>,
}

pub fn of(record: &Record) -> Vec<Figure> {
    let mut own = [Measured { name: String::new(), record, rows: Vec::new() }];
    let figures = match record.run.plan.command {
        Command::Run => {
            own[0].rows = RunResult::of(record).rows;
            return of_ladders(&[Curve::of_run("", record, &own[0].rows)], &own);
        }
        Command::Cache => return of_caches(&own),
        Command::Compare => {
            Comparison::of(record).map(|it| of_comparison(record, &it)).unwrap_or_default()
        }
        Command::Sweep => {
            of_ranking(&Ranking::of(&[Set { label: String::new(), rows: sweep::rows(record) }]))
        }
    };
    figures.into_iter().chain(timeline::figures(&own)).collect()
}

/// `curves` are those of the `runs` and of any imported files.
pub fn of_ladders(curves: &[Curve], runs: &[Measured]) -> Vec<Figure> {
    let recall = recall::figure(runs.iter().map(|run| (run.name.as_str(), run.rows.as_slice())));
    depths::figures(curves).into_iter().chain(recall).chain(timeline::figures(runs)).collect()
}

pub fn of_caches(results: &[Measured]) -> Vec<Figure> {
    let builds: Vec<_> = results.iter().map(Patterns::of).collect();
    let own = patterns::grid(&builds).into_iter().chain(patterns::missed_tokens(&builds));
    own.chain(timeline::figures(results)).collect()
}

fn of_comparison(record: &Record, comparison: &Comparison) -> Vec<Figure> {
    let builds: Vec<_> = comparison.sides.iter().map(Patterns::of_side).collect();
    let curves: Vec<_> = comparison.sides.iter().map(|side| Curve::of(&side.series)).collect();
    let plan = &record.run.plan;
    let rows =
        |variant| record.rounds_of(variant).flat_map(|(id, _)| stage::rows(record, id)).collect();
    let live: Vec<Vec<_>> = (0..plan.variants.len()).filter(|_| plan.climbs).map(rows).collect();
    let named = plan
        .variants
        .iter()
        .zip(&live)
        .map(|(variant, rows)| (variant.name.as_str(), rows.as_slice()));
    let mut figures = changes::figures(comparison);
    figures.extend(patterns::grid(&builds));
    figures.extend(depths::figures(&curves));
    figures.extend(recall::figure(named));
    figures
}
