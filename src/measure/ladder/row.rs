//! A row of `stages.json`.

use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::measure::bounds::margin;
use crate::measure::ceiling::Ceiling;
use crate::measure::figures::{Figures, Spread};
use crate::measure::recall::Recall;
use crate::measure::usage::Usage;
use crate::record::{FailureKind, Metric, Reuse, Scope, ServerExit, Source};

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
    /// The climb's, except at the window, where the samples after it go on up to this depth.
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
    #[serde(flatten)]
    pub spreads: Spreads,
    pub concurrency: Option<Concurrent>,
    /// With several counts of streams: the figures of each, the fewest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub by_streams: Vec<OnStreams>,
    pub usage: Option<Usage>,
    pub recall: Option<Recall>,
    pub ceiling: Option<Ceiling>,
    pub failure: Option<StageFailure>,
    /// The climb's speed against depth, from llama.cpp's progress events.
    pub prefill_curve: Vec<CurvePoint>,
    pub sources: Sources,
    /// Every metric's values, of which the spreads above are views.
    pub measurements: Figures,
}

/// Under its key, each metric that has a value for each request.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Spreads(IndexMap<Metric, Option<Spread>>);

impl Spreads {
    fn metrics() -> impl Iterator<Item = Metric> {
        let has_a_key_elsewhere = [Metric::TotalDecodeTps, Metric::PrefillTokens];
        Metric::all().filter(move |metric| {
            matches!(metric.definition().scope, Scope::Request | Scope::WorstRequest)
                && !has_a_key_elsewhere.contains(metric)
        })
    }

    pub fn of(figures: &Figures) -> Self {
        use Metric::*;
        let computed = figures.value(PrefillTokens).map(|tokens| tokens.round() as u64);
        let spread = |metric| {
            let is_of_a_prefill =
                matches!(metric, PrefillTps | ColdPrefillTps | TtftS | ColdTtftS | FirstAnswerS);
            Some(Spread { tokens: computed.filter(|_| is_of_a_prefill), ..figures.spread(metric)? })
        };
        Self(Self::metrics().map(|metric| (metric, spread(metric))).collect())
    }
}

impl JsonSchema for Spreads {
    fn schema_name() -> Cow<'static, str> {
        "Spreads".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let keys: Vec<_> = Self::metrics().map(Metric::key).collect();
        let each = generator.subschema_for::<Option<Spread>>();
        let properties: IndexMap<_, _> = keys.iter().map(|key| (key, &each)).collect();
        schemars::json_schema!({"type": "object", "properties": properties, "required": keys})
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Concurrent {
    pub streams: usize,
    /// Null if the streams never all decoded at once.
    pub per_stream_tps: Option<Spread>,
    pub total_tps: Option<Spread>,
    /// Of all streams together.
    pub climb_tps: Option<f64>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct OnStreams {
    pub streams: usize,
    pub measurements: Figures,
}

impl Concurrent {
    /// None for a single stream.
    pub fn of(streams: usize, figures: &Figures) -> Option<Self> {
        (streams > 1).then(|| Self {
            streams,
            per_stream_tps: figures.spread(Metric::DecodeTps),
            total_tps: figures.spread(Metric::TotalDecodeTps),
            climb_tps: figures.value(Metric::ClimbTps),
        })
    }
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
