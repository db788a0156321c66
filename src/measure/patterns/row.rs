//! A row of `cache.json`.

use schemars::JsonSchema;
use serde::Serialize;

use super::fork::Fork;
use crate::measure::figures::Figure;
use crate::measure::reuse::{Rounding, is_mostly_lost};
use crate::record::{
    Difference, Failure, Layer, Pattern, PatternCount, Reuse, SavedSlot, Source, Trial,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CacheStatus {
    Ok,
    NotApplicable,
    Failed,
    #[default]
    Skipped,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct CacheRow {
    pub pattern: Pattern,
    /// Tells a pattern's rows apart, where it has several.
    pub case: Option<String>,
    /// The target, or for a replayed request its own length, which is null if it failed.
    #[serde(serialize_with = "null_for_zero")]
    #[schemars(with = "Option<u64>")]
    pub depth: u64,
    /// What could have been reused of the prompt before, had no layer changed it.
    pub expected_cache_n: Option<u64>,
    pub cache_n: Option<u64>,
    pub missed_tokens: Option<u64>,
    pub missed_seconds: Option<f64>,
    pub reuse: Option<Reuse>,
    pub status: CacheStatus,
    pub blame: Option<Layer>,
    pub difference: Option<Difference>,
    /// Why a loss is no fault.
    pub rounding: Option<Rounding>,
    /// Of the model's last reply, where that was sent back.
    pub reply_tokens: Option<u64>,
    pub reply_missed_tokens: Option<u64>,
    pub reply_recomputed: Option<bool>,
    pub effective_depth: Option<u64>,
    pub prefill_s: Option<f64>,
    pub reuse_source: Option<Source>,
    pub expected_source: Option<Source>,
    /// Whether the conversation's own code came back, where it was asked for.
    pub correct: Option<bool>,
    /// On the last row of `switch`.
    pub warm_conversations: Option<usize>,
    pub slot: Option<SavedSlot>,
    #[serde(flatten)]
    pub fork: Option<Fork>,
    /// One of the requests of `repeat` before the one that counts.
    #[serde(skip)]
    pub is_a_first_try: bool,
    /// Counted, or else inferred from time.
    #[serde(skip)]
    pub missed: Option<Figure>,
    #[serde(skip)]
    pub failure: Option<Failure>,
}

fn null_for_zero<S: serde::Serializer>(depth: &u64, to: S) -> Result<S::Ok, S::Error> {
    Some(depth).filter(|&&depth| depth > 0).serialize(to)
}

impl CacheRow {
    pub fn blank(Trial { pattern, depth }: Trial, status: CacheStatus) -> Self {
        Self { pattern, depth, status, ..Self::default() }
    }

    /// Under 4,096 tokens a loss has no verdict, but one of nearly everything is still plain to see.
    pub fn lost_most(&self) -> bool {
        let by_count = || {
            self.cache_n
                .zip(self.expected_cache_n)
                .is_some_and(|(kept, of)| is_mostly_lost(kept, of))
        };
        self.reuse.map_or_else(by_count, |verdict| verdict == Reuse::Lost)
    }

    /// As comparisons and charts take it. None where there was nothing to reuse.
    pub fn count(&self) -> Option<PatternCount> {
        Some(PatternCount {
            pattern: self.pattern,
            case: self.case.clone(),
            depth: self.depth,
            real_depth: self.effective_depth,
            expected_cache_n: self.expected_cache_n.filter(|&tokens| tokens > 0)?,
            missed_tokens: self
                .missed
                .filter(|_| self.reuse != Some(Reuse::Unknown))
                .map(|it| it.value as u64),
            missed_seconds: self.missed_seconds,
            inferred: self.reuse_source == Some(Source::Inferred),
            reuse: self.reuse,
        })
    }
}
