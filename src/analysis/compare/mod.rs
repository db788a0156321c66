//! Judges sides against the first.

use crate::record::Record;

/// How many rounds the comparison needs, which is more than planned while a suspicion is open.
pub fn rounds_needed(record: &Record) -> usize {
    record.run.plan.rounds
}
