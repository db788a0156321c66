//! Ranks the settings of a sweep.

mod measured;
mod outcome;
mod ranking;
mod remarks;
mod row;
#[cfg(test)]
mod tests;
mod verdict;

pub use measured::rows;
pub use outcome::{has_ended, outcome};
pub use ranking::{Change, Entry, Group, Ranking, Set};
pub use row::SweepRow;
