//! Exit statuses.

use crate::judge::Outcome;

#[derive(Clone, Copy)]
pub enum Exit {
    Passed = 0,
    /// A stage failed, a limit was missed, the cache is broken or a regression is confirmed.
    Failed = 1,
    Misused = 2,
    /// `git bisect run` skips a commit on this one.
    Unmeasured = 125,
    Interrupted = 130,
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Passed => Self::Passed,
            Outcome::Failed => Self::Failed,
            Outcome::Misused => Self::Misused,
            Outcome::Unmeasured => Self::Unmeasured,
        }
    }
}
