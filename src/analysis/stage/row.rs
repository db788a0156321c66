//! A row of `stages.json`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::Finding;
use crate::analysis::bounds::margin;
use crate::analysis::ceiling::Ceiling;
use crate::analysis::concurrency::Concurrent;
use crate::analysis::rates::{self, Figure, Source, Spread};
use crate::analysis::recall::Recall;
use crate::analysis::reuse::Reuse;
use crate::analysis::usage::Usage;
use crate::record::{FailureKind, ServerExit};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    #[default]
    Skipped,
    Truncated,
    Crashed,
    Stalled,
    Failed,
}

/// The first 19 keys describe the climb, except that the GPU lines bracket the whole stage.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct StageRow {
    pub stage: usize,
    /// Null for `max`.
    pub target_tokens: Option<u64>,
    pub shrunk: bool,
    pub prompt_chars: Option<usize>,
    pub tokens_evaluated: Option<u64>,
    pub cache_n: Option<u64>,
    pub prompt_n: Option<u64>,
    pub effective_depth: Option<u64>,
    pub prompt_ms: Option<f64>,
    pub prompt_per_second: Option<f64>,
    pub predicted_n: Option<u64>,
    pub predicted_ms: Option<f64>,
    pub predicted_per_second: Option<f64>,
    pub draft_n: Option<u64>,
    pub draft_n_accepted: Option<u64>,
    pub draft_accept_rate: Option<f64>,
    pub wall_s: Option<f64>,
    pub gpu_before: Option<String>,
    pub gpu_after: Option<String>,

    pub status: Status,
    pub round: usize,
    pub expected_cache_n: Option<u64>,
    pub missed_tokens: Option<u64>,
    pub missed_seconds: Option<f64>,
    pub reuse: Option<Reuse>,
    pub decode_tps: Option<Spread>,
    pub prefill_tps: Option<Spread>,
    pub ttft_s: Option<Spread>,
    /// Until the first text that is not reasoning, over the same samples.
    pub first_answer_s: Option<Spread>,
    /// With `--cold`: the whole prompt from nothing.
    pub cold_prefill_tps: Option<Spread>,
    pub cold_ttft_s: Option<Spread>,
    pub concurrency: Option<Concurrent>,
    pub usage: Option<Usage>,
    pub recall: Option<Recall>,
    pub ceiling: Option<Ceiling>,
    pub failure: Option<StageFailure>,
    /// The climb's speed against depth, from llama.cpp's progress events.
    pub prefill_curve: Vec<CurvePoint>,
    pub sources: Sources,
    pub findings: Vec<Finding>,
}

impl StageRow {
    pub fn working_depth(&self) -> Option<u64> {
        let measured = self.effective_depth.filter(|_| self.status == Status::Ok);
        self.ceiling.as_ref().map(|ceiling| ceiling.depth).or(measured)
    }

    /// Also if only the room for a reply of this length is missing.
    pub fn reaches(&self, least: u64, reply: u64) -> bool {
        let is_exact = self.sources.expected_cache_n == Some(Source::Server);
        self.working_depth().is_some_and(|depth| {
            match self.target_tokens.filter(|_| !self.shrunk) {
                // An estimate lands within 1% of its target.
                Some(target) => {
                    depth >= least || (target >= least && depth >= target - target / 100)
                }
                None => depth + reply + 2 * margin(least, is_exact) >= least,
            }
        })
    }

    /// The prefill on the way up from the stage before.
    pub fn climb_tps(&self) -> Option<Figure> {
        let (rate, seconds) = (self.prompt_per_second?, self.prompt_ms? / 1e3);
        let source = self.sources.prompt_per_second?;
        let climb = match &self.concurrency {
            Some(together) => source.max(Source::Client).of(together.climb_tps?),
            None => source.of(rate),
        };
        (self.cold_prefill_tps.is_none() && rates::is_long_prefill(rate * seconds)).then_some(climb)
    }
}

/// Where the climb's figures come from. A spread names its own source.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Sources {
    pub effective_depth: Option<Source>,
    pub expected_cache_n: Option<Source>,
    pub reuse: Option<Source>,
    pub prompt_ms: Option<Source>,
    pub prompt_per_second: Option<Source>,
    pub predicted_per_second: Option<Source>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct CurvePoint {
    pub depth: u64,
    pub tps: f64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct StageFailure {
    pub kind: FailureKind,
    pub message: String,
    pub depth_in_flight: u64,
    pub last_good_depth: Option<u64>,
    /// For a server that ctxdive launched.
    pub exit: Option<ServerExit>,
    /// After a stall: whether it answered a tiny request.
    pub recovered: Option<bool>,
}
