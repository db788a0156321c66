//! How a sweep came out.

use super::SweepRow;
use crate::analysis::{Kind, Outcome};
use crate::record::{FailureKind, Record};

/// A setting that cannot start is a failure like any other, although the sweep goes on.
pub fn outcome(record: &Record, rows: &[SweepRow]) -> Outcome {
    let mut abandoned = record.visits.values().filter_map(|visit| visit.abandoned.as_ref());
    if abandoned.any(|failure| failure.kind == FailureKind::ModelNotChosen) {
        Outcome::Misused
    } else if rows.iter().all(|row| row.speed().is_none()) {
        Outcome::Unmeasured
    } else if rows.iter().any(|row| row.has_failed() || row.has(Kind::Expectation)) {
        Outcome::Failed
    } else {
        Outcome::Passed
    }
}

/// Whether every setting has had every repeat, well or badly.
pub fn has_ended(record: &Record) -> bool {
    (0..record.run.plan.variants.len())
        .flat_map(|variant| record.rounds_of(variant))
        .all(|(_, visit)| visit.finished || visit.abandoned.is_some())
}
