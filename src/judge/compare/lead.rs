//! The one thing that a comparison comes to. Its verdict and its first sentence both follow from this.

use schemars::JsonSchema;
use serde::Serialize;

use super::change::{Change, Word, gravest};
use super::changes::Changes;
use crate::record::{Gate, Pattern, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Regression,
    Improvement,
    Same,
    Inconclusive,
}

#[derive(Clone, Debug)]
pub enum Lead {
    Worse(Change),
    Better(Change),
    /// In these subjects.
    Same(Vec<Subject>),
    /// A count that is neither the same nor clearly different.
    Wavers(Change),
    /// No interval, with the largest change if that is beyond the tolerance.
    OneVisit(Option<Change>),
    /// Its own interval says worse, which among so many may be chance.
    Unconfirmed(Change),

    /// The least sure row, and the change for the worse that even it rules out.
    RulesOut(Change, f64),
    // None of the rest gives a verdict.
    Misused,
    Unfinished,
    Abandoned(String),
    Broken(String, Pattern),
    Excused(String),
    Suspect(Change),
    Unmet(String, Gate),
    NothingInCommon,
}

impl Lead {
    /// Of a comparison whose visits all went as planned.
    pub fn of(changes: &Changes, tolerance: f64) -> Self {
        let first = |word| gravest(changes.with(word)).cloned();
        let unjudged = || {
            let (side, gate) = changes.unmet_gates.first()?;
            let under = changes.gated().filter(|row| row.side == *side && row.falls_under(gate));
            let suspect = gravest(under.filter(|row| row.is_suspect(tolerance))).cloned();
            Some(suspect.map_or(Self::Unmet(side.clone(), *gate), Self::Suspect))
        };
        (first(Word::Worse).map(Self::Worse))
            .or(changes.broken.clone().map(|(side, pattern)| Self::Broken(side, pattern)))
            .or(changes.excused.clone().map(Self::Excused))
            .or_else(unjudged)
            .or_else(|| {
                let suspects = changes.gated().filter(|row| row.is_suspect(tolerance));
                gravest(suspects.filter(|row| row.interval.is_some()))
                    .cloned()
                    .map(Self::Unconfirmed)
            })
            .or(first(Word::Better).map(Self::Better))
            .or_else(|| doubt(changes, tolerance))
            .or_else(|| sameness(changes))
            .unwrap_or(Self::NothingInCommon)
    }

    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Worse(_) => Verdict::Regression,
            Self::Better(_) => Verdict::Improvement,
            Self::Same(_) => Verdict::Same,
            _ => Verdict::Inconclusive,
        }
    }

    pub fn is_a_verdict(&self) -> bool {
        self.verdict() != Verdict::Inconclusive
            || matches!(
                self,
                Self::Wavers(_) | Self::OneVisit(_) | Self::Unconfirmed(_) | Self::RulesOut(..)
            )
    }
}

/// The open question that could hide the most.
fn doubt(changes: &Changes, tolerance: f64) -> Option<Lead> {
    let open = changes.with(Word::Inconclusive);
    let size = |change: &Change| change.change.map_or(f64::MAX, |change| change.ln_1p().abs());
    let unbounded = open.clone().filter(|change| change.interval.is_none());
    Some(match unbounded.max_by(|a, b| size(a).total_cmp(&size(b))) {
        Some(row) if !row.metric.is_timed() => Lead::Wavers(row.clone()),
        Some(row) => Lead::OneVisit((size(row) > tolerance).then(|| row.clone())),
        None => {
            let bounds = open.filter_map(|row| Some((row, row.rules_out?)));
            let (row, widest) = bounds.max_by(|a, b| a.1.total_cmp(&b.1))?;
            Lead::RulesOut(row.clone(), widest.max(tolerance))
        }
    })
}

fn sameness(changes: &Changes) -> Option<Lead> {
    let is_judged = |&subject: &Subject| {
        changes.gated().any(|row| {
            row.subject()
                .is_some_and(|own| own == subject || (subject == Subject::Speed && own.is_speed()))
        })
    };
    let subjects: Vec<_> =
        Subject::ALL.into_iter().chain([Subject::Fidelity]).filter(is_judged).collect();
    (!subjects.is_empty()).then_some(Lead::Same(subjects))
}
