//! From the record to rows, verdicts and findings. Pure: no I/O and no clock.

mod advice;
pub mod ceiling;
pub mod cliffs;
mod finding;
mod gate;
pub mod rates;
pub mod recall;
pub mod reuse;
pub mod run;
pub mod stage;
mod stage_findings;
mod timing_findings;
mod visit_findings;

pub use finding::{Finding, Kind};

/// How a command came out, which decides its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed,
    Misused,
    Unmeasured,
}
