//! From the record to rows, verdicts and findings. Pure: no I/O and no clock.

mod advice;
pub mod cache;
pub mod ceiling;
pub mod cliffs;
pub mod compare;
pub mod concurrency;
mod finding;
mod gate;
pub mod observation;
pub mod rates;
pub mod recall;
pub mod reuse;
pub mod run;
pub mod stage;
mod stage_findings;
pub mod statistics;
pub mod sweep;
mod timing_findings;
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
