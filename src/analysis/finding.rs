//! A typed warning. Its message says what was seen, the likely cause, and what to try.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use crate::record::FailureKind;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Finding {
    pub kind: Kind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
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
    CpuBusy,
    SharedSlots,
    Paused,
    Untrue,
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
    /// The others are about the whole visit, although they sit on one of its rows.
    pub fn is_about_its_row(self) -> bool {
        use Kind::*;
        !matches!(
            self,
            OffGpu
                | GpuBusy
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
                | NoGpu
        )
    }

    pub fn with(self, message: impl Into<String>) -> Finding {
        Finding { kind: self, message: message.into() }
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

/// The gravest first. One that several rows or sides share is said once, after their labels.
pub fn said_once(labelled: impl Iterator<Item = (Option<String>, Finding)>) -> Vec<Finding> {
    const MOST_LABELS: usize = 6;
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (label, finding) in labelled {
        groups.entry(finding).or_default().extend(label);
    }
    groups.sort_by_key(|finding, _| finding.kind);
    let say = |(Finding { kind, message }, labels): (Finding, Vec<String>)| {
        kind.with(match labels.as_slice() {
            [] => message,
            [first, .., last] if labels.len() > MOST_LABELS => {
                format!("{first} to {last} ({} in all): {message}", labels.len())
            }
            _ => format!("{}: {message}", labels.join(", ")),
        })
    };
    groups.into_iter().map(say).collect()
}
