//! How a sweep came out.

use super::measured;
use super::row::SweepRow;
use crate::judge::findings::Level;
use crate::judge::outcome::Outcome;
use crate::record::Record;

pub struct SweepResult {
    pub rows: Vec<SweepRow>,
    /// Every setting has had every repeat, well or badly.
    pub has_ended: bool,
    pub outcome: Outcome,
}

impl SweepResult {
    pub fn of(record: &Record) -> Self {
        let rows = measured::rows(record);
        let mut visits = (0..record.run.plan.variants.len()).flat_map(|it| record.rounds_of(it));
        let has_a_problem =
            |row: &SweepRow| row.findings.iter().any(|it| it.level() == Level::Problem);
        let outcome = if record.lacks_a_model() {
            Outcome::Misused
        } else if rows.iter().all(|row| row.speed().is_none()) {
            Outcome::Unmeasured
        } else if rows.iter().any(|row| row.has_failed() || has_a_problem(row)) {
            // A setting that cannot start is a failure like any other, although the sweep goes on.
            Outcome::Failed
        } else {
            Outcome::Passed
        };
        Self { has_ended: visits.all(|(_, visit)| visit.has_ended()), outcome, rows }
    }
}
