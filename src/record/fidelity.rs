//! What a model would say next at fixed positions of a fixed text.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FailureKind;

/// Fixes the text that every side is scored on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FidelityPlan {
    /// Chooses the nonce and the planted facts.
    pub seed: u32,
    pub has_facts: bool,
    /// Other runs have the same text, so a server may hold it already.
    pub is_reused: bool,
}

/// The likeliest tokens with their probabilities, the likeliest first. A token is a hash of itself
/// and of all the text before it, so that only someone who has that text can read it.
pub type Choices = Vec<(u32, f64)>;

/// One side's, at one depth.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Scores {
    pub target: u64,
    /// The bytes of the document that come before the first position.
    pub document_bytes: usize,
    /// A hash of the text. Only scores of one text can be compared.
    pub text: u32,
    /// The ladder's depth, of which the text is all but the end.
    pub depth: u64,
    /// The server went on with a reply that ctxdive had begun, since its template is not known.
    pub is_in_a_reply: bool,
    pub positions: Vec<ScoredPosition>,
    /// What scoring this depth cost. It is no measure of the server's speed.
    pub wall_s: f64,
    pub computed_tokens: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ScoredPosition {
    /// As the server counted them.
    pub prompt_tokens: Option<u64>,
    pub choices: Choices,
    /// Where an early passage is repeated: the probability of the choices that go on with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub right: Option<f64>,
    /// The same position, reached in other batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub again: Option<Choices>,
}

/// Why scoring ended early.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unscored {
    NoProbabilities,
    /// Whatever the text, it opens a reply in the same way, as a model does that reasons first.
    DoesNotContinue,
    /// Each position would cost a whole prefill.
    NoReuse,
    /// Each position would be billed as a whole prompt.
    MayBill,
    /// Without the server's words, which may quote the text.
    Failed {
        kind: FailureKind,
        http_status: Option<u16>,
    },
}

/// All that a side has of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Scoring {
    pub depths: Vec<Scores>,
    pub ended_by: Option<Unscored>,
}

impl Scoring {
    pub fn at(&self, target: u64) -> Option<&Scores> {
        self.depths.iter().find(|scores| scores.target == target)
    }

    pub fn is_blank(&self) -> bool {
        self.depths.is_empty() && self.ended_by.is_none()
    }
}
