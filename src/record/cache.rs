//! What the cache patterns add to a plan and to a sample.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CachePlan {
    /// In the order in which they run.
    pub patterns: Vec<Pattern>,
    /// Whether they were asked for by name, and so must each be seen to work.
    #[serde(default)]
    pub named: bool,
    pub depths: Vec<u64>,
    /// For `switch`.
    pub conversations: usize,
    /// The long reply before `regenerate`.
    pub regenerate_tokens: u64,
    /// For `fork`.
    pub suffix_lengths: Vec<u64>,
    pub tail_tokens: u64,
    /// The capture for `replay`.
    pub requests: Option<PathBuf>,
    /// The requests of `replay` are a real client's, seen as they pass.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_watched: bool,
    /// Whether the few words around a difference may be kept.
    pub excerpts: bool,
}

impl CachePlan {
    /// Each pattern at each depth, and last the replay, whose requests bring their own.
    pub fn trials(&self) -> impl Iterator<Item = Trial> {
        let built_in = |&depth| {
            self.patterns
                .iter()
                .filter(|&&pattern| pattern != Pattern::Replay)
                .map(move |&pattern| Trial { pattern, depth })
        };
        let replay = (self.requests.is_some() || self.is_watched).then_some(Trial::REPLAY);
        self.depths.iter().flat_map(built_in).chain(replay)
    }
}

/// In an order that lets each go on from the context that the one before left.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    #[default]
    Repeat,
    Grow,
    Turn,
    Regenerate,
    Reasoning,
    Edit,
    System,
    Switch,
    Tools,
    Fork,
    Restore,
    /// Captured requests, played again.
    #[value(skip)]
    Replay,
}

/// The requests of `repeat`, of which the last counts.
pub const REPEATS: usize = 3;

impl Pattern {
    pub const DEFAULT: [Self; 9] = [
        Self::Repeat,
        Self::Grow,
        Self::Turn,
        Self::Regenerate,
        Self::Reasoning,
        Self::Edit,
        Self::System,
        Self::Switch,
        Self::Tools,
    ];

    /// Such as `turn 2`.
    pub fn with_case(self, case: Option<&str>) -> String {
        case.map_or(self.to_string(), |case| format!("{self} {case}"))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The word for how much of an expected prefix was reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reuse {
    Unknown,
    Full,
    Lost,
    Rounded,
    Partial,
}

impl Reuse {
    pub fn is_hit(self) -> bool {
        matches!(self, Self::Full | Self::Rounded)
    }

    pub fn is_loss(self) -> bool {
        matches!(self, Self::Lost | Self::Partial)
    }
}

/// One pattern at one depth.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Trial {
    pub pattern: Pattern,
    pub depth: u64,
}

impl Trial {
    pub const REPLAY: Self = Self { pattern: Pattern::Replay, depth: 0 };
}

/// What only a trial as a whole shows.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TrialEnd {
    /// Why the server, its template or its model cannot do this pattern.
    pub not_applicable: Option<String>,
    pub answers: Option<AnswerFault>,
    pub slot: Option<SavedSlot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AnswerFault {
    /// A reply gave another conversation's code.
    Foreign,
    /// Right when cold and wrong when warm, on three fresh codes as well.
    WrongWhenWarm,
    /// That happened once, but not on fresh codes.
    Changed,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SavedSlot {
    pub bytes: Option<u64>,
    pub save_s: f64,
    pub restore_s: Option<f64>,
}

/// How a pattern's request relates to the one before it. The tokens that the two have in common
/// are the sample's `expected_cache_n`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    #[serde(flatten)]
    pub trial: Trial,
    pub purpose: Purpose,
    /// The prompt before, and how much of it could have been reused had no layer changed it.
    pub previous_tokens: u64,
    pub reusable_tokens: u64,
    pub sent_back: Option<SentBack>,
    pub difference: Option<Difference>,
    /// Whether the server showed the prompt as the model gets it.
    pub saw_rendered: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Fills or checks something, and gets no row.
    SetUp,
    /// Gets a row, with this name if the pattern has several.
    Row(Option<String>),
    /// The request of `restore` that follows no restoring.
    Control,
    Fork {
        way: Way,
        repeat: usize,
        suffix: usize,
        /// Of the likeliest first tokens, each under a hash of its text, the winner first.
        probabilities: Vec<(u32, f64)>,
    },
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    Cold,
    /// The whole suffix, on the cached prefix.
    Full,
    /// Only the suffix's last tokens.
    Trimmed,
}

/// The model's last reply, as part of this prompt.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SentBack {
    /// What the server can hold of it: the last token was never fed to the model.
    pub tokens: u64,
    /// Its tokens were seen to be the ones that were generated.
    pub verified: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// The messages differ.
    Client,
    /// The messages extend each other, but their rendered prompts do not.
    Template,
    /// A reply does not tokenize back to what was generated.
    Tokenizer,
    /// The tokens matched, and it computed them again.
    Server,
}

/// The first place where a prompt stops extending the one before, unless the pattern meant it to.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub layer: Layer,
    /// What `offset` counts characters in, such as `message 1 (system)`.
    pub place: String,
    pub offset: usize,
    /// A few words on either side, before and now.
    pub was: Option<String>,
    pub now: Option<String>,
    pub looks_like_a_clock: bool,
}
