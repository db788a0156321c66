//! What a run set out to do, as `run.json` keeps it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{CachePlan, ComparePlan, FidelityPlan, StressPlan, SweepPlan, TelemetryPlan};

/// Raise this, and add a migration, when a stored field changes its name or meaning.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub format: u32,
    pub ctxdive: String,
    pub started_at: DateTime<Utc>,
    /// Chooses this run's questions and planted facts.
    pub seed: u32,
    /// The arguments that ctxdive was given, without secrets.
    pub arguments: Vec<String>,
    /// The tables of its settings file that it used, as TOML. Absent if they held a secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    /// A checksum of the user's corpus, which a resume must find unchanged.
    pub corpus_checksum: Option<u32>,
    pub host: Host,
    pub plan: Plan,
}

/// The machine that ran ctxdive, which need not be the server's.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    pub os: Option<String>,
    pub arch: String,
    pub cpu: Option<String>,
    pub cores: Option<usize>,
    pub memory_bytes: Option<u64>,
}

impl Host {
    /// Such as `AMD EPYC, 2 cores, 24 GiB`.
    pub fn hardware(&self) -> String {
        let parts = [
            self.cpu.clone().or(Some(self.arch.clone())),
            self.cores.map(|cores| format!("{cores} cores")),
            self.memory_bytes.map(|bytes| format!("{:.0} GiB", bytes as f64 / f64::from(1 << 30))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub command: Command,
    pub variants: Vec<Variant>,
    pub rounds: usize,
    /// Whether a visit climbs the ladder. Its corpus serves the cache patterns either way.
    pub climbs: bool,
    pub ladder: Ladder,
    pub requests: Requests,
    pub expect: Expect,
    pub telemetry: TelemetryPlan,
    /// Before a launch, wait until the hottest GPU is down to this.
    pub cool_down_celsius: Option<f64>,
    /// Run in each variant's first round: counts need no repeats.
    pub cache: Option<CachePlan>,
    pub compare: Option<ComparePlan>,
    pub sweep: Option<SweepPlan>,
    /// Run in every round.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stress: Option<StressPlan>,
    /// Scored in each variant's first round, after its ladder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fidelity: Option<FidelityPlan>,
}

impl Plan {
    /// Those made unless something is settled early, or stays in doubt.
    pub fn usual_rounds(&self) -> usize {
        match &self.compare {
            Some(compare) if compare.turns.is_none() => {
                self.rounds.max(compare.rounds_for_speeds())
            }
            _ => self.rounds,
        }
    }

    pub fn api_of(&self, variant: usize) -> Api {
        self.variants[variant].api.unwrap_or(self.requests.api)
    }

    pub fn requests_to(&self, variant: usize) -> Requests {
        Requests { api: self.api_of(variant), ..self.requests.clone() }
    }

    /// The most requests that are ever under way at once.
    pub fn most_at_once(&self) -> usize {
        let streams = self.variants.iter().map(|variant| variant.concurrency);
        streams.chain(self.stress.as_ref().map(|stress| stress.max_sessions)).max().unwrap_or(1)
    }

    /// In order. Every other round runs backwards, so that steady drift weighs on all variants alike.
    pub fn visits_of(&self, round: usize) -> impl Iterator<Item = VisitId> + use<> {
        let count = self.variants.len();
        (0..count).map(move |turn| VisitId {
            variant: if round.is_multiple_of(2) { turn } else { count - 1 - turn },
            round,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Run,
    Cache,
    Compare,
    Sweep,
    Stress,
    Watch,
}

/// One server to measure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Variant {
    pub name: String,
    /// May hold `{port}` when the server is launched.
    pub url: String,
    pub launch: Option<Launch>,
    /// Tried in order when `launch` does not start.
    pub fallbacks: Vec<Launch>,
    /// Contexts that climb at once.
    pub concurrency: usize,
    pub model: Option<String>,
    pub dialect: Option<Dialect>,
    /// Where it is not that of the plan's requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api: Option<Api>,
    /// The environment variable that holds its key, when that is not `CTXDIVE_API_KEY`.
    pub api_key_env: Option<String>,
}

/// The most contexts that climb at once.
pub const MOST_STREAMS: u64 = 1024;

impl Variant {
    /// The launch that a visit ran, by the fallback that it needed.
    pub fn launched(&self, fallback: Option<usize>) -> Option<&Launch> {
        fallback.and_then(|index| self.fallbacks.get(index)).or(self.launch.as_ref())
    }
}

/// Stands for a free port in a launch and in its URL.
pub const PORT: &str = "{port}";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Launch {
    pub words: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Ends what a signal cannot reach, such as a container. Empty if there is none.
    pub stop: Vec<String>,
    pub ready_timeout_s: f64,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    #[serde(rename = "llama.cpp")]
    #[value(name = "llama.cpp", alias = "llama-cpp", alias = "llamacpp")]
    LlamaCpp,
    #[serde(rename = "ik_llama.cpp")]
    #[value(name = "ik_llama.cpp")]
    IkLlamaCpp,
    Vllm,
    Sglang,
    Ollama,
    MlxLm,
    LmStudio,
    TensorrtLlm,
    Koboldcpp,
    Tabbyapi,
    #[default]
    Openai,
}

impl Command {
    /// The file that holds its result.
    pub fn own_file(self) -> &'static str {
        match self {
            Self::Run => "stages.json",
            Self::Cache | Self::Watch => "cache.json",
            Self::Compare => "compare.json",
            Self::Sweep => "sweep.jsonl",
            Self::Stress => "stress.json",
        }
    }
}

impl Dialect {
    pub fn is_llama_cpp(self) -> bool {
        matches!(self, Self::LlamaCpp | Self::IkLlamaCpp)
    }

    /// A seed moves these two onto a slower path than their users' requests take, and crashes vLLM's CPU backend.
    pub fn gets_a_seed(self) -> bool {
        !matches!(self, Self::Vllm | Self::MlxLm)
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LlamaCpp => "llama.cpp",
            Self::IkLlamaCpp => "ik_llama.cpp",
            Self::Vllm => "vLLM",
            Self::Sglang => "SGLang",
            Self::Ollama => "Ollama",
            Self::MlxLm => "mlx-lm",
            Self::LmStudio => "LM Studio",
            Self::TensorrtLlm => "TensorRT-LLM",
            Self::Koboldcpp => "KoboldCpp",
            Self::Tabbyapi => "TabbyAPI",
            Self::Openai => "OpenAI-compatible server",
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ladder {
    /// Ascending, with `max` last.
    pub targets: Vec<Target>,
    /// Timed requests in a stage, the climb included.
    pub samples: usize,
    pub output_tokens: u64,
    /// A built-in style or a path.
    pub corpus: String,
    /// Every timed request starts from nothing, under a nonce of its own.
    pub cold: bool,
    pub recall: bool,
    /// The counts of streams, below a variant's concurrency, that each stage measures as well.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fewer_streams: Vec<usize>,
    /// The targets are the default ones, so stages are added where a window is too small for them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adds_rungs: bool,
    /// The ladder is cut so that all its rounds take about this long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_s: Option<f64>,
}

/// What a run may change in its ladder on the way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fit {
    pub targets: Vec<Target>,
    pub samples: usize,
    pub output_tokens: u64,
    pub recall: bool,
}

impl Fit {
    pub fn of(ladder: &Ladder) -> Self {
        let &Ladder { samples, output_tokens, recall, .. } = ladder;
        Self { targets: ladder.targets.clone(), samples, output_tokens, recall }
    }

    pub(super) fn apply(self, ladder: &mut Ladder) {
        let Self { targets, samples, output_tokens, recall } = self;
        *ladder = Ladder { targets, samples, output_tokens, recall, ..ladder.clone() };
    }
}

impl Ladder {
    /// The deepest prompt that the plan can come to. None if it climbs to `max`.
    pub fn deepest(&self) -> Option<u64> {
        Some(self.targets.last()?.tokens()? + (self.samples as u64 - 1) * SAMPLE_TOKENS)
    }
}

/// What each sample after the climb adds to the document: llama-bench's "pp512 at depth".
pub const SAMPLE_TOKENS: u64 = 512;
/// No prompt is built deeper than this.
pub const MAX_DEPTH: u64 = 16 * 1024 * 1024;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(untagged)]
pub enum Target {
    Tokens(u64),
    Max(Max),
}

/// The word `max`: the deepest prompt that works.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Max {
    Max,
}

impl Target {
    pub const MAX: Self = Self::Max(Max::Max);

    pub fn tokens(self) -> Option<u64> {
        match self {
            Self::Tokens(tokens) => Some(tokens),
            Self::Max(_) => None,
        }
    }
}

/// How every request is sent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Requests {
    pub api: Api,
    /// For timed text. Checked answers use 0.
    pub temperature: f64,
    pub seed: u32,
    pub extra_body: Map<String, Value>,
    /// Names only: the values are secret.
    pub header_names: Vec<String>,
    pub ca_cert: Option<PathBuf>,
    /// Null lets the speed seen so far decide.
    pub stall_timeout_s: Option<f64>,
    /// The window to ask for, of a server that takes one with each request.
    #[serde(default)]
    pub window: Option<u64>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Chat,
    Completion,
    /// Anthropic's.
    Messages,
    Responses,
}

impl Api {
    /// Under a base URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Completion => "/completions",
            Self::Messages => "/messages",
            Self::Responses => "/responses",
        }
    }

    /// The one that a URL or a path leads to.
    pub fn at(url: &str) -> Option<Self> {
        let path = url.split(['?', '#']).next()?.trim_end_matches('/');
        let mut all = [Self::Chat, Self::Completion, Self::Messages, Self::Responses].into_iter();
        all.find(|api| path.ends_with(api.path()))
            .or(path.ends_with("/api/chat").then_some(Self::Chat))
    }

    /// Servers turn these into a chat first, in a way that they do not show.
    pub fn is_converted(self) -> bool {
        matches!(self, Self::Messages | Self::Responses)
    }
}

/// Limits that turn a run into a gate.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Expect {
    pub min_depth: Option<u64>,
    pub min_reuse: Option<f64>,
    /// Limits on metrics, by keys such as `min_decode_tps`.
    #[serde(flatten)]
    pub of_metrics: BTreeMap<String, Option<f64>>,
    pub min_recall: Option<f64>,
    /// Cache patterns that must keep their cache, besides those that always must.
    pub patterns: Vec<super::Pattern>,
}

/// One stay at one server.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct VisitId {
    pub variant: usize,
    pub round: usize,
}
