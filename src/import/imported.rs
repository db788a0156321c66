//! What a file holds.

use anyhow::{Result, ensure};

use super::blocks::{self, BlockSetting};
use super::fork::{self, ForkState};
use super::rows::RawRow;
use crate::judge::sweep::SweepRow;
use crate::record::Series;
use crate::text::{grouped, numbered};

/// What a file holds.
pub struct Imported {
    /// A series for each server or setting.
    pub series: Vec<Series>,
    pub shape: Shape,
    /// The build, model, hardware and flags, as far as the file gives them.
    pub facts: Vec<(&'static str, String)>,
}

/// What a file says beyond its series.
pub enum Shape {
    /// Nothing: speed against depth is all that it holds.
    Depths,
    Blocks(Vec<BlockSetting>),
    Fork(Vec<ForkState>),
    Sweep(Vec<SweepRow>),
}

impl Imported {
    /// A tool's speeds against depth. Without any, the file is refused, and not called unmeasured.
    pub(super) fn of_depths(
        series: Vec<Series>,
        mut facts: Vec<(&'static str, String)>,
    ) -> Result<Self> {
        let mut all = series.iter().flat_map(|series| &series.observations);
        let notes = series.iter().take(1).flat_map(|series| &series.notes);
        ensure!(
            all.any(|seen| seen.metric.is_timed()),
            "it holds no speed or time that belongs to one stream at one depth.{}",
            String::from_iter(notes.map(|note| format!(" {note}")))
        );
        facts.retain(|(_, fact)| !fact.is_empty());
        Ok(Self { series, shape: Shape::Depths, facts })
    }

    /// With another tool's results from the same post.
    pub(super) fn joined(mut self, other: Self) -> Result<Self> {
        ensure!(
            matches!([&self.shape, &other.shape], [Shape::Depths, Shape::Depths]),
            "it holds a table, and JSON of another kind; save each in a file of its own"
        );
        for mut series in other.series {
            series.name =
                numbered(&series.name, |name| self.series.iter().any(|it| it.name == name));
            self.series.push(series);
        }
        self.facts.extend(other.facts);
        Ok(self)
    }

    pub(super) fn of_blocks(name: &str, rows: &[RawRow]) -> Result<Self> {
        let (series, settings, depth) = blocks::read(name, rows)?;
        let facts = depth.map(|depth| ("Prompt", format!("about {} tokens", grouped(depth))));
        Ok(Self { series, shape: Shape::Blocks(settings), facts: Vec::from_iter(facts) })
    }

    pub(super) fn of_forks(name: &str, rows: &[RawRow]) -> Result<Self> {
        let (series, states) = fork::read(name, rows)?;
        Ok(Self { series, shape: Shape::Fork(states), facts: Vec::new() })
    }
}
