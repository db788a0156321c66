//! From a visit's samples to a measured row for each stage.

mod ascent;
mod figures;
mod row;
mod rows;

pub use ascent::{Ascent, Stage};
pub use row::{StageFailure, StageRow, Status};
pub use rows::{deepest, rows};

pub use figures::of_each_sample;
