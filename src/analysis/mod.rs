//! From the record to rows, verdicts and findings. Pure: no I/O and no clock.

mod advice;
pub mod bounds;
pub mod cache;
mod ceiling;
pub mod cliffs;
pub mod compare;
pub mod concurrency;
pub mod curve;
mod finding;
mod gate;
pub mod observation;
pub mod rates;
pub mod recall;
pub mod reuse;
pub mod run;
pub mod stage;

pub mod statistics;
pub mod sweep;

pub mod usage;
mod visit_findings;

pub use finding::{Finding, Kind, said_once};

/// How a command came out, which decides its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed,
    Misused,
    Unmeasured,
}
