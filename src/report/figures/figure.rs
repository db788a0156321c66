//! A chart or a grid, with its title.

use super::chart::Chart;
use super::grid::Grid;

pub struct Illustration {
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

impl Illustration {
    pub fn chart(title: &str, caption: &str, chart: Chart) -> Self {
        Self { title: title.into(), caption: caption.into(), drawing: Drawing::Chart(chart) }
    }
}
