//! Findings and limits for the rows of one visit's ladder.

mod assess;
pub mod cliffs;
mod growth;
pub mod limits;
pub mod machine;
mod stage;
mod timing;

pub use assess::{Row, rows, series};
