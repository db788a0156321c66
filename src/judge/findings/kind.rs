//! How findings are classed in files.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::FailureKind;

/// The gravest first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// It keeps `run`, `cache`, `stress` and `sweep` from exiting with 0.
    Problem,
    /// A figure is in doubt or missing, or something is worth changing.
    #[default]
    Caution,
    /// Nothing to do.
    Note,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    // In the order in which they are shown: the gravest first.
    Crash,
    Stall,
    Error,
    Truncation,
    Expectation,
    WrongHit,
    Regression,
    Improvement,
    Inconclusive,
    NotComparable,
    Ceiling,
    Overflow,
    Budget,
    Capacity,
    Interference,
    CacheLost,
    CachePartial,
    ReplyRecomputed,
    ClientChanged,
    TemplateChanged,
    AnswerChanged,
    WarmConversations,
    NotCold,
    RecallMissed,
    EmptyAnswer,
    Cliff,
    Drift,
    Throttled,
    GpuBusy,
    CpuBusy,
    SharedSlots,
    Paused,
    Untrue,
    MemoryGrowth,
    Queued,
    Fallback,
    OffGpu,
    Spilled,
    ServerBusy,
    CountsMissing,
    CountsInferred,
    DepthMissed,
    ReuseConflict,
    ClockDisagreement,
    Looping,
    ShortReply,
    Burst,
    SmallerSteps,
    Retried,
    CacheUnknown,
    CacheRounded,
    Retokenized,
    NotApplicable,
    FieldDropped,
    CorpusExhausted,
    RecallUnknown,
    RecallNotApplicable,
    NotMeasured,
    NoTurns,
    NoFidelity,
    LeftOut,
    Telemetry,
    NoGpu,
}

impl Kind {
    /// The others are about the whole visit, although they sit on one of its rows.
    pub fn is_about_its_row(self) -> bool {
        use Kind::*;
        !matches!(
            self,
            OffGpu
                | Budget
                | GpuBusy
                | Spilled
                | ReuseConflict
                | CpuBusy
                | SharedSlots
                | Paused
                | Untrue
                | MemoryGrowth
                | Telemetry
                | CountsMissing
                | CountsInferred
                | CacheUnknown
                | FieldDropped
                | CorpusExhausted
                | RecallNotApplicable
                | NoFidelity
                | NoGpu
        )
    }
}

impl From<FailureKind> for Kind {
    fn from(failure: FailureKind) -> Self {
        match failure {
            FailureKind::Crashed => Self::Crash,
            FailureKind::Stalled => Self::Stall,
            FailureKind::Truncated => Self::Truncation,
            _ => Self::Error,
        }
    }
}

/// A finding in words, as files hold it: what was seen, the likely cause, and what to try.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Written {
    pub kind: Kind,
    #[serde(default)]
    pub level: Level,
    pub message: String,
}

impl Written {
    /// For what is said of another tool's file, or of several results together.
    pub fn caution(message: impl Into<String>) -> Self {
        Self { kind: Kind::NotComparable, level: Level::Caution, message: message.into() }
    }
}
