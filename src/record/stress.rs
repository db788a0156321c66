//! What the stress trials add to a plan and to a sample.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StressPlan {
    pub trials: Vec<StressTrial>,
    /// Whether they were asked for by name, and so must each give a verdict.
    pub named: bool,
    pub depths: Vec<u64>,
    pub max_sessions: usize,
    /// After this long, the search for the capacity tries no further count.
    pub max_time_s: f64,
    /// The pause before each turn. Null for those of real agents.
    pub think_s: Option<f64>,
    pub max_first_token_s: f64,
    pub min_decode_tps: f64,
}

impl StressPlan {
    /// In the order in which they run.
    pub fn loads(&self) -> impl Iterator<Item = Load> {
        self.depths
            .iter()
            .flat_map(|&depth| self.trials.iter().map(move |&trial| Load { depth, trial }))
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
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
pub enum StressTrial {
    Capacity,
    Interference,
    Cancel,
}

impl fmt::Display for StressTrial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// One trial at one depth.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Load {
    pub depth: u64,
    pub trial: StressTrial,
}

/// What a request does in its trial. Its session is the step's conversation.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Errand {
    #[serde(flatten)]
    pub load: Load,
    pub duty: Duty,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Duty {
    /// A session's first prompt, when there are to be so many.
    Fill {
        sessions: usize,
    },
    /// Takes a session back to where its next turns begin. Its reuse is not judged.
    Settle {
        sessions: usize,
    },
    /// A tiny turn of the session that has been idle longest.
    Check {
        sessions: usize,
    },
    /// One of the `planned` turns of so many sessions.
    Turn {
        sessions: usize,
        planned: usize,
    },
    /// The reply that runs through the long prompt, with what came meanwhile, or all of it alone.
    Running {
        is_alone: bool,
        stretch: Option<Stretch>,
    },
    Newcomer {
        is_alone: bool,
    },
    Warm {
        is_alone: bool,
    },
    Long,
    /// A long prompt on which ctxdive hangs up.
    Abandoned,
    /// A tiny request after that.
    Knock,
    Retry,
}

impl Duty {
    pub fn sessions(self) -> Option<usize> {
        match self {
            Self::Fill { sessions }
            | Self::Settle { sessions }
            | Self::Check { sessions }
            | Self::Turn { sessions, .. } => Some(sessions),
            _ => None,
        }
    }
}

/// A part of a reply, as the client saw it come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stretch {
    pub seconds: f64,
    pub chunks: u64,
    pub bytes: u64,
    pub longest_gap_s: f64,
}
