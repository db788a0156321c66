//! How a command came out, which decides its exit status.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed,
    Misused,
    Unmeasured,
}
