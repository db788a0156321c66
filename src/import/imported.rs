//! What a file holds.

use anyhow::Result;

use super::blocks::{self, BlockSetting};
use super::fork::{self, ForkState};
use super::rows::RawRow;
use crate::judge::sweep::SweepRow;
use crate::record::Series;
use crate::text::grouped;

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
