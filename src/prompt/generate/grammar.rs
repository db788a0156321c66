//! A parsed grammar. `corpora/README.md` describes the format.

use std::collections::HashMap;

#[derive(Debug, Default)]
pub struct Grammar {
    /// Each rule's alternatives.
    pub rules: Vec<Vec<Sequence>>,
    /// Indexes into `rules`.
    pub names: HashMap<String, usize>,
    /// For each topic, the rule behind each field.
    pub topics: Vec<Vec<usize>>,
    /// How many slots `Piece::Kept` refers to.
    pub kept_slots: usize,
}

pub type Sequence = Vec<Piece>;

#[derive(Debug)]
pub enum Piece {
    Text(String),
    /// `<name>`
    Rule(usize),
    /// `<.name>`
    Field(usize),
    /// `<this|that>`
    Choice(Vec<Sequence>),
    /// `<1..99>`
    Number {
        low: u32,
        count: u32,
        width: usize,
    },
    /// `<hex 8>`
    Hex(usize),
    /// `<date>`
    Date,
    /// `<time>`
    Time,
    /// `<^name>`
    Capital(Box<Piece>),
    /// `<a name>`
    Article(Box<Piece>),
    /// `<$name>`
    Kept(usize, Box<Piece>),
}
