//! Findings about two sides of a comparison.

use super::kind::{Kind, Level, Level::*};
use crate::judge::compare::Change;
use crate::judge::fidelity::Inapplicable;
use crate::record::{Gate, Metric, Pattern};

#[derive(Clone, Debug)]
pub enum Versus {
    /// The gravest of one side's rows on one subject, and how many more are like it.
    Rows {
        baseline: String,
        gravest: Box<Change>,
        more: usize,
        remark: Remark,
    },
    UnmetGate {
        baseline: String,
        side: String,
        gate: Gate,
    },
    /// Each side's name with its real depth.
    DepthsDiffer {
        target: u64,
        sides: [(String, u64); 2],
    },
    LacksDepths {
        lacks: String,
        has: String,
        targets: Vec<u64>,
    },
    LacksFigure {
        side: String,
        metric: Metric,
        targets: Vec<u64>,
        lost_its_prefix: bool,
    },
    LacksPatterns {
        lacks: String,
        has: String,
        patterns: Vec<Pattern>,
    },
    NoFidelity {
        baseline: String,
        side: String,
        why: Inapplicable,
    },
    SingleVisits(Vec<String>),
    UnknownMethod(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remark {
    Worse,
    Better,
    Wavers,
    SmallMiss,
    Unlike,
    OtherClock,
}

impl Versus {
    pub(super) fn class(&self) -> (Kind, Level) {
        match self {
            Self::Rows { remark: Remark::Worse, .. } => (Kind::Regression, Problem),
            Self::Rows { remark: Remark::Better, .. } => (Kind::Improvement, Caution),
            Self::Rows { remark: Remark::SmallMiss, .. } => (Kind::CacheRounded, Caution),
            Self::Rows { remark: Remark::Wavers, .. }
            | Self::UnmetGate { .. }
            | Self::SingleVisits(_) => (Kind::Inconclusive, Caution),
            Self::NoFidelity { .. } => (Kind::NoFidelity, Note),
            _ => (Kind::NotComparable, Caution),
        }
    }
}
