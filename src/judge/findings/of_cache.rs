//! Findings about the prompt cache.

use super::kind::{Kind, Level, Level::*};
use crate::measure::Figure;
use crate::measure::reuse::Rounding;
use crate::record::{AnswerFault, Dialect, Difference, Identity, Layer, Pattern, Reuse};

#[derive(Clone, Debug)]
pub enum Caching {
    OnTheLadder {
        verdict: Reuse,
        was_the_climb: bool,
        cached: Option<u64>,
        expected: u64,
        seconds: Option<Figure>,
        cache: CacheState,
    },
    /// `verdict` is None where it is too shallow to judge.
    ByServer {
        pattern: Pattern,
        verdict: Option<Reuse>,
        breaks_the_cache: bool,
        saw_rendered: bool,
        after_a_change: bool,
        cache: CacheState,
    },
    Changed {
        pattern: Pattern,
        difference: Difference,
        cost: Cost,
    },
    /// A pattern that was asked for by name.
    LostEntirely,
    ReplyRecomputed {
        saw_rendered: bool,
    },
    Evicted {
        streams: usize,
    },
    /// None on the ladder, which does not say which it was.
    Rounded(Option<Rounding>),
    StoredOnSecondSight,
    CounterContradicted(Dialect),
    NotCold {
        cached: u64,
        dialect: Dialect,
    },
    Answers(AnswerFault),
    ProbabilityMoved {
        delta: f64,
        another_won: bool,
        is_usual: bool,
    },
    ServerBusy,
    ShortReply {
        tokens: u64,
    },
    Warm {
        warm: usize,
        of: usize,
    },
    ControlHit(Identity),
    NotApplicable {
        why: String,
        refusal: Option<String>,
        was_named: bool,
    },
}

/// What advice on a lost cache goes by.
#[derive(Clone, Debug)]
pub struct CacheState {
    pub server: Identity,
    /// Some other request has hit it.
    pub is_on: bool,
    /// ctxdive started the server, so no gateway stands between.
    pub is_direct: bool,
}

/// Of a change to the prompt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cost {
    /// The pattern made it on purpose, or it is nobody's to mend, and little was lost.
    Slight,
    Real,
    /// The server could not go back to it, and computed everything again.
    SetOffALoss,
}

impl Caching {
    pub(super) fn class(&self) -> (Kind, Level) {
        let of_loss = |verdict| {
            if verdict == Some(Reuse::Lost) { Kind::CacheLost } else { Kind::CachePartial }
        };
        match self {
            Self::OnTheLadder { verdict, .. } => (of_loss(Some(*verdict)), Caution),
            Self::ByServer { verdict, breaks_the_cache, .. } => {
                (of_loss(*verdict), if *breaks_the_cache { Problem } else { Caution })
            }
            Self::Changed { difference, cost, .. } => {
                let kind = match difference.layer {
                    Layer::Client => Kind::ClientChanged,
                    Layer::Template => Kind::TemplateChanged,
                    Layer::Tokenizer | Layer::Server => Kind::Retokenized,
                };
                (kind, if *cost == Cost::Slight { Note } else { Caution })
            }
            Self::LostEntirely => (Kind::CacheLost, Problem),
            Self::ReplyRecomputed { .. } => (Kind::ReplyRecomputed, Caution),
            Self::Evicted { .. } => (Kind::CacheLost, Caution),
            Self::Rounded(_) | Self::StoredOnSecondSight => (Kind::CacheRounded, Note),
            Self::CounterContradicted(_) => (Kind::ReuseConflict, Caution),
            Self::NotCold { .. } => (Kind::NotCold, Caution),
            Self::Answers(AnswerFault::Changed) | Self::ProbabilityMoved { is_usual: true, .. } => {
                (Kind::AnswerChanged, Note)
            }
            Self::Answers(_) => (Kind::WrongHit, Problem),
            Self::ProbabilityMoved { .. } => (Kind::AnswerChanged, Caution),
            Self::ServerBusy => (Kind::ServerBusy, Caution),
            Self::ShortReply { .. } => (Kind::ShortReply, Note),
            Self::Warm { .. } => (Kind::WarmConversations, Caution),
            Self::ControlHit(_) => (Kind::CacheUnknown, Caution),
            Self::NotApplicable { was_named, .. } => {
                (Kind::NotApplicable, if *was_named { Caution } else { Note })
            }
        }
    }
}
