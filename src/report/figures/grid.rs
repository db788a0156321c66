//! Coloured cells that say their values.

pub struct Grid {
    pub corner: &'static str,
    pub columns: Vec<String>,
    pub rows: Vec<(String, Vec<Option<Cell>>)>,
}

pub struct Cell {
    pub text: String,
    pub hover: String,
    pub tone: Tone,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Fair,
    Bad,
    Unknown,
}

impl Tone {
    pub fn name(self) -> &'static str {
        ["good", "fair", "bad", "unknown"][self as usize]
    }
}
