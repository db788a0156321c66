//! A row of `compare.json`: one side against the baseline, at one depth, in one metric.

use schemars::JsonSchema;
use serde::Serialize;

use super::judge::MISSED_LIMIT;
use crate::analysis::bounds::is_well_short;
use crate::analysis::statistics::{Interval, Summary};
use crate::record::{Gate, Metric, Pattern, Source, Subject};
use crate::text::short_depth;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Word {
    Worse,
    Better,
    Same,
    Inconclusive,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Change {
    pub side: String,
    /// The baseline's target. Null for a metric of the whole visit.
    pub depth: Option<u64>,
    pub metric: Metric,
    /// Null on the ladder.
    pub pattern: Option<Pattern>,
    pub case: Option<String>,
    pub word: Word,
    /// Whether the word counts towards the verdict.
    pub gated: bool,
    /// The side's geometric mean over the baseline's, less 1: -0.2 is 20% lower.
    pub change: Option<f64>,
    /// At 95%, in the terms of `change`. Null for counts, and where a side has one visit.
    pub interval: Option<Interval>,
    /// The interval rules out a change for the worse by more than this share.
    pub rules_out: Option<f64>,
    /// For tokens missed: how many more, of the prefix that both sides could have reused.
    pub extra_tokens: Option<f64>,
    /// What the extra tokens cost, where that is known.
    pub extra_seconds: Option<f64>,
    /// Why the two are not like and like. Such a row has no change and is not gated.
    pub not_comparable: Option<String>,
    pub baseline: Values,
    pub candidate: Values,
    /// More values could confirm or clear it.
    #[serde(skip)]
    pub in_doubt: bool,
    /// Another round would add to its values, which it does not for a saved side.
    #[serde(skip)]
    pub is_live: bool,
}

/// A value for each visit.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Values {
    #[serde(flatten)]
    pub summary: Summary,
    /// The least direct among the visits.
    pub source: Source,
    /// As the server counted it.
    pub real_depth: Option<u64>,
}

impl Change {
    /// Not judged yet.
    pub(super) fn new(
        side: &str,
        depth: Option<u64>,
        metric: Metric,
        baseline: Values,
        candidate: Values,
    ) -> Self {
        Self {
            side: side.to_owned(),
            depth,
            metric,
            pattern: None,
            case: None,
            word: Word::Inconclusive,
            gated: false,
            change: None,
            interval: None,
            rules_out: None,
            extra_tokens: None,
            extra_seconds: None,
            not_comparable: None,
            baseline,
            candidate,
            in_doubt: false,
            is_live: false,
        }
    }

    /// Such as `decode` or `missed: turn`.
    pub fn name(&self) -> String {
        match self.pattern_name() {
            Some(pattern) if self.metric == Metric::MissedTokens => format!("missed: {pattern}"),
            Some(pattern) => format!("answers: {pattern}"),
            None => about(self.metric).name.to_owned(),
        }
    }

    /// Such as `decode at 32k`.
    pub fn label(&self) -> String {
        self.name() + &self.at()
    }

    /// The target, or the lesser real depth where that fell well short of it.
    pub fn shown_depth(&self) -> Option<u64> {
        let target = self.depth?;
        [self.baseline.real_depth, self.candidate.real_depth]
            .into_iter()
            .flatten()
            .min()
            .filter(|&real| is_well_short(real, target))
            .or(Some(target))
    }

    pub(super) fn at(&self) -> String {
        self.shown_depth().map_or(String::new(), |depth| format!(" at {}", short_depth(depth)))
    }

    pub(super) fn pattern_name(&self) -> Option<String> {
        let pattern = self.pattern?.to_string();
        Some(self.case.as_ref().map_or(pattern.clone(), |case| format!("{pattern} ({case})")))
    }

    pub fn is_speed(&self) -> bool {
        about(self.metric).subject.is_some_and(is_speed)
    }

    /// It looks worse by over twice the tolerance, and has no interval to say whether it is.
    pub(super) fn is_suspect(&self, tolerance: f64) -> bool {
        let sign = if about(self.metric).higher_is_better { -1.0 } else { 1.0 };
        let is_open = self.word == Word::Inconclusive && self.interval.is_none();
        is_open && self.change.is_some_and(|change| sign * change > 2.0 * tolerance)
    }

    pub(super) fn falls_under(&self, gate: &Gate) -> bool {
        let is_named = about(self.metric).subject.is_some_and(|own| {
            own == gate.subject
                || (gate.subject == Subject::Reuse && self.pattern.is_some())
                || (gate.subject == Subject::Speed && is_speed(own))
        });
        let is_there = gate.depth.zip(self.depth).is_none_or(|(named, own)| named == own);
        // A row that could never fail must not pass a gate.
        let is_too_shallow =
            self.extra_tokens.is_some() && self.shown_depth() <= Some(MISSED_LIMIT as u64);
        is_named && is_there && !is_too_shallow && self.not_comparable.is_none()
    }
}

pub fn is_speed(subject: Subject) -> bool {
    matches!(subject, Subject::Decode | Subject::Prefill | Subject::FirstToken | Subject::Speed)
}

pub struct About {
    pub name: &'static str,
    pub unit: &'static str,
    pub higher_is_better: bool,
    /// None for what is shown but never decides a verdict.
    pub subject: Option<Subject>,
}

pub fn about(metric: Metric) -> About {
    use Subject::*;
    let (name, unit, higher_is_better, subject) = match metric {
        Metric::DecodeTps => ("decode", "tok/s", true, Some(Decode)),
        Metric::PrefillTps => ("prefill", "tok/s", true, Some(Prefill)),
        Metric::ColdPrefillTps => ("cold prefill", "tok/s", true, Some(Prefill)),
        Metric::ClimbTps => ("climb", "tok/s", true, Some(Prefill)),
        Metric::TtftS => ("first token", "s", false, Some(FirstToken)),
        Metric::ColdTtftS => ("cold first token", "s", false, Some(FirstToken)),
        Metric::MissedTokens => ("missed: climb", "tokens", false, Some(Reuse)),
        Metric::SampleMissedTokens => ("missed: sample", "tokens", false, Some(Reuse)),
        Metric::DeepestDepth => ("deepest", "tokens", true, Some(Depth)),
        Metric::CorrectAnswers => ("answers", "right", true, Some(Answers)),
        Metric::ControlAnswers => ("short answers", "right", true, Some(Answers)),
        Metric::DraftAcceptRate => ("drafts", "taken", true, None),
        Metric::PeakGpuMemoryMib => ("GPU memory", "MiB", false, None),
        Metric::EnergyJ => ("energy", "J", false, None),
        Metric::CpuSeconds => ("CPU", "s", false, None),
        Metric::PeakRssMib => ("peak RSS", "MiB", false, None),
        Metric::DiskReadBytes => ("disk reads", "bytes", false, None),
        Metric::Depth => ("depth", "tokens", true, None),
        Metric::ReusedTokens => ("reused", "tokens", true, None),
        Metric::PrefillTokens => ("computed", "tokens", false, None),
        Metric::MissedSeconds | Metric::SampleMissedSeconds => ("missed time", "s", false, None),
    };
    About { name, unit, higher_is_better, subject }
}
