//! Ranks the settings of a sweep.

mod behind;
mod measured;
mod ranking;
mod result;
mod row;
#[cfg(test)]
mod tests;

pub use ranking::{Contender, Contest, Gain, Ranking, Set};
pub use result::SweepResult;
pub use row::{SweepRow, Trouble};

pub use behind::clearly_behind;
pub use ranking::BESIDE;
