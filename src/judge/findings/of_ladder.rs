//! Findings about depth, speed, answers and limits.

use super::kind::{Kind, Level, Level::*};
use crate::measure::Ceiling;
use crate::record::{Identity, Metric, Pattern};

#[derive(Clone, Debug)]
pub enum Reach {
    TooLong {
        cause: TooLong,
        left: Left,
        reply: u64,
        larger: Option<LargerWindow>,
    },
    /// The patterns ran at this depth instead of theirs.
    Shallower {
        depth: u64,
        larger: LargerWindow,
    },
    /// What gave way to `--budget`. Each pair is what was asked for, and what was left of it.
    Cut {
        budget_s: f64,
        depths: Vec<u64>,
        samples: Option<(usize, usize)>,
        reply: Option<(u64, u64)>,
        recall: bool,
    },
    Ceiling(Ceiling),
    MissedAim {
        aim: u64,
        depth: u64,
    },
    SmallerSteps {
        waited_s: f64,
        cause: String,
    },
}

#[derive(Clone, Debug)]
pub enum TooLong {
    /// With what was seen of it.
    Cut(String),
    /// Our prompt was kept within this window, at which other clients' are cut.
    CutForOthers(u64),
    Window(u64),
    /// The window is all that the model was trained for.
    Trained(u64),
    Refused(String),
}

/// What became of a stage that did not fit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Left {
    MeasuredAt(u64),
    NothingDeeper,
    NoRoomForReply,
    Unchanged,
}

/// The window that would do.
#[derive(Clone, Debug)]
pub struct LargerWindow {
    pub server: Identity,
    /// For prompt and reply, on each stream.
    pub needed: u64,
    pub streams: u64,
}

impl Reach {
    pub(super) fn class(&self) -> (Kind, Level) {
        match self {
            Self::TooLong { cause: TooLong::Cut(_) | TooLong::CutForOthers(_), .. } => {
                (Kind::Truncation, Problem)
            }
            Self::TooLong { left: Left::NoRoomForReply, .. } => (Kind::Overflow, Problem),
            // Only the room for the reply is missing.
            Self::TooLong { larger: None, .. } => (Kind::Overflow, Note),
            Self::TooLong { .. } | Self::Shallower { .. } => (Kind::Overflow, Caution),
            Self::Cut { .. } => (Kind::Budget, Caution),
            Self::Ceiling(_) => (Kind::Ceiling, Caution),
            Self::MissedAim { .. } => (Kind::DepthMissed, Caution),
            Self::SmallerSteps { .. } => (Kind::SmallerSteps, Caution),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Phase {
    Decode,
    Prefill,
}

#[derive(Clone, Copy, Debug)]
pub enum Cliff {
    /// It was back on the trend when measured again.
    Passing(Phase),
    Drift {
        phase: Phase,
        control_slowdown: f64,
    },
    Confirmed {
        phase: Phase,
        from: u64,
        to: u64,
        slowdown: f64,
    },
}

#[derive(Clone, Debug)]
pub enum Timing {
    ServerBusy,
    ShortReply {
        was_asked_for: bool,
    },
    Burst,
    LateStart,
    Looping {
        share: f64,
        has_drafts: bool,
    },
    Retried {
        times: usize,
        first_status: u16,
        waited_s: f64,
    },
    Cliff(Cliff),
    ClimbStoodStill {
        seconds: f64,
        depth: u64,
        rate_without: f64,
    },
    ClocksDisagree {
        phase: Phase,
        client_s: f64,
        server_s: f64,
    },
    /// With the server's slots, if they are too few.
    Queued {
        streams: usize,
        slots: Option<u64>,
    },
}

impl Timing {
    pub(super) fn class(&self) -> (Kind, Level) {
        match self {
            Self::ServerBusy => (Kind::ServerBusy, Caution),
            Self::ShortReply { .. } => (Kind::ShortReply, Caution),
            Self::Burst | Self::LateStart => (Kind::Burst, Caution),
            Self::Looping { has_drafts, .. } => {
                (Kind::Looping, if *has_drafts { Caution } else { Note })
            }
            Self::Retried { .. } => (Kind::Retried, Caution),
            Self::Cliff(Cliff::Confirmed { .. }) => (Kind::Cliff, Caution),
            Self::Cliff(_) | Self::ClimbStoodStill { .. } => (Kind::Drift, Caution),
            Self::ClocksDisagree { .. } => (Kind::ClockDisagreement, Caution),
            Self::Queued { .. } => (Kind::Queued, Caution),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Answering {
    /// At these places in the document.
    Forgot(Vec<&'static str>),
    Empty {
        answers: usize,
    },
    Unknown {
        places: Vec<&'static str>,
        failure: Option<String>,
    },
    FailsControl {
        answered: bool,
    },
}

impl Answering {
    pub(super) fn class(&self) -> (Kind, Level) {
        match self {
            Self::Forgot(_) => (Kind::RecallMissed, Caution),
            Self::Empty { .. } => (Kind::EmptyAnswer, Caution),
            Self::Unknown { .. } => (Kind::RecallUnknown, Caution),
            Self::FailsControl { .. } => (Kind::RecallNotApplicable, Note),
        }
    }
}

/// A limit of `[expect]`. What was seen is None where it is unknown.
#[derive(Clone, Debug)]
pub enum Unmet {
    Metric { metric: Metric, limit: f64, seen: Option<f64> },
    Depth { least: u64, seen: Option<u64> },
    Reuse { least: f64, seen: Option<f64> },
    ReuseLostByTime,
    ReuseTooShallow,
    Recall { right: usize, asked: usize },
    PatternNotKept(Pattern),
    PatternNotRun(Pattern),
}

impl Unmet {
    pub(super) fn class(&self) -> (Kind, Level) {
        (Kind::Expectation, Problem)
    }
}
