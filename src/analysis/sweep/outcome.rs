//! How a sweep came out.

use super::SweepRow;
use crate::analysis::{Kind, Outcome};
use crate::record::Record;

/// A setting that cannot start is a failure like any other, although the sweep goes on.
pub fn outcome(record: &Record, rows: &[SweepRow]) -> Outcome {
    if record.lacks_a_model() {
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
        .all(|(_, visit)| visit.has_ended())
}
