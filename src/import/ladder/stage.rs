//! The keys that ctxdive's rows share with those of ladder scripts.

use serde::Deserialize;
use serde_json::Value;

use crate::import::number::{Amount, WholeNumber};
use crate::import::series::Spot;
use crate::record::{Metric, Series, Source};

#[derive(Deserialize)]
pub struct ReadStage {
    pub target_tokens: Option<WholeNumber>,
    pub effective_depth: Option<WholeNumber>,
    pub cache_n: Option<WholeNumber>,
    pub prompt_n: Option<WholeNumber>,
    pub prompt_ms: Option<Amount>,
    pub prompt_per_second: Option<Amount>,
    pub predicted_n: Option<WholeNumber>,
    pub predicted_ms: Option<Amount>,
    pub predicted_per_second: Option<Amount>,
    pub draft_n: Option<WholeNumber>,
    pub draft_n_accepted: Option<WholeNumber>,
    pub gpu_after: Option<Value>,
    pub aborted: Option<Value>,
    /// Only ctxdive writes this.
    pub sources: Option<Value>,
}

impl ReadStage {
    pub fn depth(&self) -> Option<u64> {
        self.effective_depth
            .map(WholeNumber::get)
            .or_else(|| Some(self.cache_n?.0 + self.prompt_n?.0))
    }

    pub fn target(&self) -> Option<u64> {
        self.target_tokens.map(WholeNumber::get).or(self.depth())
    }

    pub fn acceptance(&self) -> Option<f64> {
        Some(self.draft_n_accepted?.0 as f64 / self.draft_n.filter(|n| n.0 > 0)?.0 as f64)
    }

    pub fn add_counts(&self, series: &mut Series, place: Spot, [depth, reuse]: [Source; 2]) {
        place.add(series, Metric::Depth, depth, self.depth().map(|depth| depth as f64));
        place.add(series, Metric::ReusedTokens, reuse, self.cache_n.map(|n| n.0 as f64));
        place.add(series, Metric::DraftAcceptRate, Source::Server, self.acceptance());
    }
}
