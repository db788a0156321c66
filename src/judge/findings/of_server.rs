//! Findings about a server and its machine, whatever the command.

use std::collections::BTreeSet;

use super::kind::Level::{Caution, Problem};
use super::kind::{Kind, Level};
use crate::measure::ladder::StageFailure;
use crate::record::{Dialect, Failure, Identity, Note, ServerExit, Unscored, Untrue, Values};

#[derive(Clone, Debug)]
pub enum Fault {
    /// A search for the ceiling looks for failures.
    Stage {
        failure: StageFailure,
        was_looked_for: bool,
    },
    Pattern {
        failure: Failure,
        server: Option<Identity>,
    },
    Abandoned {
        failure: Failure,
        exit: Option<ServerExit>,
    },
    NothingAccepted,
    NotMeasured(Skipped),
}

#[derive(Clone, Copy, Debug)]
pub enum Skipped {
    AfterAFailure,
    NotYet,
    NothingDeeperFits,
    BeyondTheModel,
    RunEnded,
}

impl Fault {
    pub(super) fn class(&self) -> (Kind, Level) {
        match self {
            Self::Stage { failure, was_looked_for } => {
                (failure.kind.into(), if *was_looked_for { Caution } else { Problem })
            }
            Self::Pattern { failure, .. } | Self::Abandoned { failure, .. } => {
                (failure.kind.into(), Problem)
            }
            Self::NothingAccepted => (Kind::Error, Problem),
            Self::NotMeasured(Skipped::BeyondTheModel) => (Kind::NotMeasured, Level::Note),
            Self::NotMeasured(_) => (Kind::NotMeasured, Caution),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Setup {
    Noted(Note),
    Untrue(Untrue),
    CountsLeaveOutCached,
    NoCounts,
    NoCachedCount(Dialect),
    FieldsDropped(Vec<String>),
    /// A run was to save fidelity scores.
    Unscored(Unscored),
    /// A sweep's setting started only with these values.
    Fallback(Values),
}

impl Setup {
    pub(super) fn class(&self) -> (Kind, Level) {
        match self {
            Self::Noted(note) => match note {
                Note::NoGpu { was_asked_for: true, .. } => (Kind::NoGpu, Caution),
                Note::NoGpu { .. } => (Kind::NoGpu, Level::Note),
                Note::CorpusExhausted { .. } => (Kind::CorpusExhausted, Caution),
                Note::SharedSlots { .. } => (Kind::SharedSlots, Caution),
                Note::Paused { .. } => (Kind::Paused, Caution),
                Note::NotAnalysed { .. } => (Kind::CountsMissing, Caution),
                Note::NoTurns => (Kind::NoTurns, Level::Note),
            },
            Self::Untrue(_) => (Kind::Untrue, Caution),
            Self::CountsLeaveOutCached => (Kind::CountsInferred, Caution),
            Self::NoCounts => (Kind::CountsMissing, Caution),
            // These two have no setting to change.
            Self::NoCachedCount(Dialect::Ollama | Dialect::LmStudio) => {
                (Kind::CacheUnknown, Level::Note)
            }
            Self::NoCachedCount(_) => (Kind::CacheUnknown, Caution),
            Self::FieldsDropped(_) => (Kind::FieldDropped, Level::Note),
            Self::Unscored(_) => (Kind::NoFidelity, Caution),
            Self::Fallback(_) => (Kind::Fallback, Caution),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Hardware {
    Throttled { gpus: BTreeSet<u32>, reasons: BTreeSet<&'static str> },
    GpuBusy(BTreeSet<u32>),
    GpuIdle { gpus: BTreeSet<u32>, are_all: bool },
    CpuBusy { others: f64, cores: f64 },
    OffGpu { share: f64, window: Option<u64> },
    Spilled { from_mib: f64, to_mib: f64 },
    Growth { memory: Memory, from_mib: f64, to_mib: f64, requests: usize },
    TooShortForMeter { is_exporter: bool },
    ReadingsMissing(String),
    PowerIncludesCpu,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory {
    Gpu,
    Host,
    /// No more than llama.cpp's cache of earlier prompts may take.
    PromptCache,
}

impl Hardware {
    pub(super) fn class(&self) -> (Kind, Level) {
        match self {
            Self::Throttled { .. } => (Kind::Throttled, Caution),
            Self::GpuBusy(_) => (Kind::GpuBusy, Caution),
            Self::CpuBusy { .. } => (Kind::CpuBusy, Caution),
            Self::OffGpu { .. } => (Kind::OffGpu, Caution),
            Self::Spilled { .. } => (Kind::Spilled, Caution),
            Self::Growth { memory: Memory::PromptCache, .. } => (Kind::Telemetry, Caution),
            Self::Growth { .. } => (Kind::MemoryGrowth, Caution),
            Self::GpuIdle { .. }
            | Self::ReadingsMissing(_)
            | Self::PowerIncludesCpu
            | Self::TooShortForMeter { is_exporter: true } => (Kind::Telemetry, Caution),
            Self::TooShortForMeter { .. } => (Kind::Telemetry, Level::Note),
        }
    }
}
