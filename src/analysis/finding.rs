//! A typed warning. Its message says what was seen, the likely cause, and what to try.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Finding {
    pub kind: Kind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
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
    CacheLost,
    CachePartial,
    ClientChanged,
    TemplateChanged,
    AnswerChanged,
    WarmConversations,
    NotCold,
    RecallMissed,
    Cliff,
    Drift,
    Throttled,
    GpuBusy,
    MemoryGrowth,
    Queued,
    Fallback,
    OffGpu,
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
    Telemetry,
    NoGpu,
}

impl Kind {
    pub fn with(self, message: impl Into<String>) -> Finding {
        Finding { kind: self, message: message.into() }
    }
}
