//! Coloured cells that say their values.

use super::Tone;

pub struct Grid {
    pub corner: &'static str,
    /// Each a heading, and what stands in small print under it.
    pub columns: Vec<(String, String)>,
    pub rows: Vec<(String, Vec<Option<Cell>>)>,
}

pub struct Cell {
    pub text: String,
    /// Shown when the cell is opened.
    pub detail: String,
    pub tone: Tone,
}
