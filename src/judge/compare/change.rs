//! A row of `compare.json`: one side against the baseline, at one depth, in one metric.

use schemars::JsonSchema;
use serde::Serialize;

use crate::judge::fidelity::{Fidelity, Likeness};
use crate::measure::curve::{AtDepth, is_same_depth};
use crate::measure::statistics::{Interval, Ratio, Summary};
use crate::record::{Gate, Metric, Pattern, Source, Subject};

/// Up to this many more tokens missed is a block or a checkpoint spacing, not a broken cache.
pub const MISSED_LIMIT: f64 = 1024.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Word {
    Worse,
    Better,
    Same,
    Inconclusive,
    /// Only for divergence.
    Differs,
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
    /// Where the sides took turns: how many pairs of samples there were.
    pub pairs: Option<usize>,

    /// The interval rules out a change for the worse by more than this share.
    pub rules_out: Option<f64>,
    /// For tokens missed: how many more, of the prefix that both sides could have reused.
    pub extra_tokens: Option<f64>,
    /// What the extra tokens cost, where that is known.
    pub extra_seconds: Option<f64>,
    /// Why the two are not like and like. Such a row has no change and is not gated.
    pub not_comparable: Option<Unlike>,
    pub baseline: SideValues,
    pub candidate: SideValues,
    /// For divergence, whose `baseline` is the floor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fidelity: Option<Fidelity>,
    /// More values could confirm or clear it.
    #[serde(skip)]
    pub in_doubt: bool,
    /// Another round would add to its values, which it does not for a saved side.
    #[serde(skip)]
    pub is_live: bool,
    #[serde(skip)]
    pub(super) by_pairs: Option<Ratio>,
    /// It lasts no longer than a machine's jitter.
    #[serde(skip)]
    pub(super) is_brief: bool,
    /// Of the quicker side's climb, which the samples before it may have left short.
    #[serde(skip)]
    pub(super) climb_s: Option<f64>,
}

/// Why two values are not like and like. The names are the baseline's and the side's.
#[derive(Clone, Debug)]
pub enum Unlike {
    Jobs([String; 2]),
    Clocks([String; 2]),
    Depths([(String, u64); 2]),
    /// Other clients' prompts may have slowed this side.
    Company(String),
}

/// A value for each visit, or for each pair that counts.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SideValues {
    #[serde(flatten)]
    pub summary: Summary,
    /// The least direct among the visits.
    pub source: Source,
    /// As the server counted it.
    pub real_depth: Option<u64>,
}

impl SideValues {
    pub fn of(at: &AtDepth, metric: Metric) -> Option<Self> {
        Some(Self {
            summary: Summary::of(at.by_visit(metric).into_values())?,
            source: at.get(metric)?.source,
            real_depth: at.real_depth.map(|depth| depth as u64),
        })
    }
}

impl Change {
    /// Not judged yet.
    pub(super) fn new(
        side: &str,
        depth: Option<u64>,
        metric: Metric,
        baseline: SideValues,
        candidate: SideValues,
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
            pairs: None,
            by_pairs: None,
            is_brief: false,
            climb_s: None,
            rules_out: None,
            extra_tokens: None,
            extra_seconds: None,
            not_comparable: None,
            baseline,
            candidate,
            fidelity: None,
            in_doubt: false,
            is_live: false,
        }
    }

    pub(super) fn of_fidelity(side: &str, row: Fidelity) -> Option<Self> {
        let values = |value| {
            Some(SideValues {
                summary: Summary::of([value])?,
                source: Source::Server,
                real_depth: Some(row.depth),
            })
        };
        let word = match row.word {
            Likeness::Same => Word::Same,
            Likeness::Differs => Word::Differs,
            Likeness::Worse => Word::Worse,
        };
        let (floor, divergence) = (values(row.floor?)?, values(row.divergence)?);
        let change = Self::new(side, Some(row.target), Metric::Divergence, floor, divergence);
        Some(Self { word, fidelity: Some(row), ..change })
    }

    pub fn subject(&self) -> Option<Subject> {
        self.metric.definition().subject
    }

    pub fn is_same_row(&self, other: &Self) -> bool {
        let key =
            |row: &Self| (row.side.clone(), row.depth, row.metric, row.pattern, row.case.clone());
        key(self) == key(other)
    }

    /// The target, or the lesser real depth where that fell short of it.
    pub fn shown_depth(&self) -> Option<u64> {
        let target = self.depth?;
        [self.baseline.real_depth, self.candidate.real_depth]
            .into_iter()
            .flatten()
            .min()
            .filter(|&real| real < target && !is_same_depth(real as f64, target as f64))
            .or(Some(target))
    }

    /// It looks worse by over twice the tolerance, and no interval says whether it is.
    pub(super) fn is_suspect(&self, tolerance: f64) -> bool {
        let sign = if self.metric.definition().higher_is_better { -1.0 } else { 1.0 };
        let looks_confirmed =
            self.interval.is_some_and(|it| (sign * it.low).min(sign * it.high) > tolerance);
        let is_open = self.gated
            && self.word == Word::Inconclusive
            && (self.interval.is_none() || looks_confirmed);
        is_open && self.change.is_some_and(|change| sign * change > 2.0 * tolerance)
    }

    pub(super) fn falls_under(&self, gate: &Gate) -> bool {
        let is_named = self.subject().is_some_and(|own| {
            own == gate.subject
                || (gate.subject == Subject::Reuse && self.pattern.is_some())
                || (gate.subject == Subject::Speed && own.is_speed())
        });
        let is_there = gate.depth.zip(self.depth).is_none_or(|(named, own)| named == own);
        // A row that could never fail must not pass a gate.
        let is_too_shallow =
            self.extra_tokens.is_some() && self.shown_depth() <= Some(MISSED_LIMIT as u64);
        is_named && is_there && !is_too_shallow && self.not_comparable.is_none()
    }
}

/// Wrong answers outweigh a lower depth, that a lost cache, and that a speed; then the size counts.
pub fn gravest<'a>(rows: impl Iterator<Item = &'a Change>) -> Option<&'a Change> {
    let gravity = |row: &Change| {
        let rank = [Subject::Reuse, Subject::Depth, Subject::Fidelity, Subject::Answers]
            .iter()
            .position(|&it| Some(it) == row.subject());
        (rank, row.extra_tokens.or(row.change.map(f64::ln_1p)).unwrap_or_default().abs())
    };
    rows.reduce(|a, b| if gravity(b) > gravity(a) { b } else { a })
}
