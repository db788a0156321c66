//! Measurements become findings and verdicts, as data. Pure, and holds no sentence.

pub mod cache;
pub mod compare;
pub mod fidelity;
pub mod findings;
mod judged;
pub mod ladder;
mod outcome;
pub mod run;
pub mod stress;
pub mod sweep;
mod visit;

pub use findings::{Finding, Kind, Level};
pub use judged::Judged;
pub use outcome::Outcome;
