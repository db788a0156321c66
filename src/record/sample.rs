//! One request: what was meant, what was sent and what came back. Times are stored, never rates.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A request as a protocol asks for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub role: Role,
    /// An index into the plan's targets.
    pub stage: Option<usize>,
    /// Steps of one conversation share a nonce, and so a cached prefix.
    pub conversation: u32,
    pub size: Size,
    pub max_tokens: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    WarmUp,
    /// Goes part of the way, to calibrate an estimate or to stay under a gateway's time-out.
    Approach,
    /// Fills a cache that was lost to a restart or a cut, so that the next request is comparable.
    Refill,
    Climb,
    Sample,
    /// Asks for a planted fact. Outside a stage it is the short control.
    Recall(Position),
    /// Measures a stage again after it broke from the trend.
    Recheck,
    /// Measures the first stage again, to tell a cliff from drift.
    Control,
    /// Asks whether a stalled server has recovered.
    Ping,
    /// A request of a cache pattern.
    Pattern,
    /// A sample on only so many of the streams, from the one with this index on.
    Fewer {
        streams: usize,
        first: usize,
    },
    /// A request of a stress trial.
    Stress,
    /// Asks for the probabilities of one token.
    Scoring,
}

impl Role {
    /// Whether it asks for a reply of full length, whose speed counts.
    pub fn is_timed(self) -> bool {
        matches!(
            self,
            Self::Climb | Self::Sample | Self::Recheck | Self::Control | Self::Fewer { .. }
        )
    }

    /// Whether it leaves the ladder's streams at the depth of its prompt.
    pub fn is_on_the_ladder(self) -> bool {
        !matches!(self, Self::Ping | Self::Control | Self::Fewer { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    Start,
    Middle,
    End,
}

impl Position {
    pub const ALL: [Self; 3] = [Self::Start, Self::Middle, Self::End];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Size {
    /// The whole prompt has this many tokens, template included.
    Depth(u64),
    /// The document has this many bytes, whatever the question adds.
    Document(usize),
    /// This many tokens follow the prefix that the server should hold, the question among them.
    Beyond(u64),
}

/// The prompt that a step became.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Sent {
    pub chars: usize,
    pub document_bytes: usize,
    /// Our own count, which only checks the server's.
    pub tokens: u64,
    /// Whether the server's tokenizer made the counts here.
    pub exact: bool,
    /// The prefix shared with what this server process last accepted under the same nonce.
    pub expected_cache_n: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub step: Step,
    /// Counts restarts and resumes within the visit. No cache outlives an attempt.
    #[serde(rename = "epoch")]
    pub attempt: u32,
    pub sent: Sent,
    pub started_at: DateTime<Utc>,
    pub wall_s: f64,
    pub retries: Vec<Retry>,
    /// Present beside a failure when a reply came but cannot be trusted.
    pub reply: Option<Reply>,
    pub failure: Option<Failure>,
    /// For a checked question. Null there means that the model ran out of room to think.
    pub correct: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<super::Probe>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub errand: Option<super::Errand>,
    /// The same step on the other streams, sent at the same moment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peers: Vec<Sample>,
}

impl Sample {
    /// With nothing come of it yet.
    pub fn blank(step: Step, attempt: u32, sent: Sent) -> Self {
        Self {
            step,
            attempt,
            sent,
            started_at: Utc::now(),
            wall_s: 0.0,
            retries: Vec::new(),
            reply: None,
            failure: None,
            correct: None,
            probe: None,
            errand: None,
            peers: Vec::new(),
        }
    }

    /// This request and those sent with it.
    pub fn streams(&self) -> impl Iterator<Item = &Self> + Clone {
        [self].into_iter().chain(&self.peers)
    }

    /// The reply, unless anything was wrong with it.
    pub fn accepted(&self) -> Option<&Reply> {
        self.reply.as_ref().filter(|_| self.failure.is_none())
    }

    pub fn failed_with(&self, kind: FailureKind) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.kind == kind)
    }

    /// The depth to steer by: the server's count of an accepted prompt, else ours.
    pub fn depth(&self) -> u64 {
        self.accepted().and_then(|reply| reply.prompt_tokens).unwrap_or(self.sent.tokens)
    }

    /// The depth that the step asked for.
    pub fn aim(&self) -> u64 {
        match self.step.size {
            Size::Depth(depth) => depth,
            Size::Document(_) | Size::Beyond(_) => self.depth(),
        }
    }

    /// Tokens that even a perfect cache would have had to compute.
    pub fn new_tokens(&self) -> u64 {
        self.depth().saturating_sub(self.sent.expected_cache_n)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Retry {
    pub http_status: u16,
    pub waited_s: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Reply {
    /// The whole prompt as the server counted it, cached part included.
    pub prompt_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    /// The server counted only what it computed, and the two counts above were completed from that.
    pub counts_inferred: bool,
    pub output_tokens: Option<u64>,
    pub finish_reason: Option<String>,
    /// `system_fingerprint`, the only name that some servers give their build.
    pub fingerprint: Option<String>,
    pub drafts: Option<Drafts>,
    pub server: ServerClock,
    pub client: ClientClock,
    /// Prompt tokens done, cached ones included, and the server's seconds by then.
    pub progress: Vec<(u64, f64)>,
    /// Other requests ran on the server at the same time.
    pub shared: bool,
    /// With several streams: what this one made while all of them were decoding.
    pub overlap: Option<Overlap>,
    pub reasoned: bool,
    /// It ended before any text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_empty: bool,
    /// The share of the text that repeats earlier text of the same reply.
    pub repetition: f64,
    /// What the server claimed that cannot be true, and that is therefore null above.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untrue: Vec<Untrue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Untrue {
    Count { counted: u64, allowed: u64, chunks: u64 },
    PromptCount { counted: u64, chars: u64 },
    Time { claimed_s: f64, waited_s: f64 },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Overlap {
    pub seconds: f64,
    pub tokens: u64,
}

/// The finish reason of a reply that ctxdive did not wait for.
pub const HUNG_UP: &str = "hung_up";

impl Reply {
    pub fn hit_length_limit(&self) -> bool {
        self.finish_reason.as_deref() == Some("length")
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Drafts {
    pub proposed: u64,
    pub accepted: u64,
    /// Verification steps, where the server counts them.
    pub steps: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ServerClock {
    pub prefill_s: Option<f64>,
    /// From the first token to the last.
    pub decode_s: Option<f64>,
    /// Time that the server admits to outside those two, such as in its queue.
    pub waiting_s: Option<f64>,
}

/// Seconds from the moment the request's body began to leave.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ClientClock {
    /// Upload, templating and tokenizing, where the stream shows when the prefill began.
    pub overhead_s: Option<f64>,
    /// Reasoning counts.
    pub first_token_s: Option<f64>,
    pub first_answer_s: Option<f64>,
    pub last_token_s: Option<f64>,
    /// Tokens that came after the first chunk.
    pub timed_tokens: Option<u64>,
    /// The text came all at once, so these times say nothing of when it was made.
    pub burst: bool,
    /// Many tokens were made before any was shown, so the first to come was not the first made.
    pub late_start: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gaps: Option<Gaps>,
}

/// Between the arrivals of a reply's text, each of which may hold several tokens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Gaps {
    pub median_s: f64,
    pub p99_s: f64,
    pub longest_s: f64,
    /// When the longest began.
    #[serde(default)]
    pub longest_from_s: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub http_status: Option<u16>,
    /// What an overflow gave away.
    pub limit: Option<Limit>,
    /// The server turned the request down, rather than failing at it.
    #[serde(skip)]
    pub is_refusal: bool,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), http_status: None, limit: None, is_refusal: false }
    }

    pub fn other(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Other, message)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Overflow,
    /// HTTP 200 for a prompt that was cut.
    Truncated,
    Crashed,
    Stalled,
    Unauthorized,
    GatewayTimeout,
    /// A limit on bytes, not tokens.
    TooLarge,
    /// The connection failed, but nothing shows that the server died.
    Disconnected,
    EmptyReply,
    /// ctxdive did, on purpose.
    HungUp,
    /// The server has several, which makes this a mistake of usage.
    ModelNotChosen,
    /// Its build or model is not the one that the earlier samples came from.
    ServerChanged,
    Other,
}

impl FailureKind {
    /// Whether a shorter prompt would have done.
    pub fn is_too_long(self) -> bool {
        matches!(self, Self::Overflow | Self::Truncated)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// Prompt and reply together.
    Window(u64),
    Prompt(u64),
}
