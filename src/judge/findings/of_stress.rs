//! Findings about a server under load.

use super::kind::{Kind, Level, Level::*};
use super::of_cache::CacheState;
use super::of_ladder::LargerWindow;
use crate::measure::stress::GaveOut;
use crate::record::Identity;

#[derive(Clone, Debug)]
pub enum Crowding {
    /// The window kept the sessions at this depth, or left no room for any.
    Shallower {
        depth: Option<u64>,
        larger: LargerWindow,
    },
    /// What gave out at this many sessions of this depth.
    GaveOut {
        what: GaveOut,
        sessions: usize,
        depth: u64,
        cache: CacheState,
    },
    Queues(Identity),
    /// The running reply stood still for long.
    Freezes(Identity),
    WarmSessionEvicted(Identity),
    ReplyEndedEarly,
    WorksForNobody,
    OthersWereThere,
}

impl Crowding {
    pub(super) fn class(&self) -> (Kind, Level) {
        match self {
            Self::Shallower { depth: None, .. } => (Kind::Overflow, Problem),
            Self::Shallower { .. } => (Kind::Overflow, Caution),
            Self::GaveOut { sessions: 1, .. } => (Kind::Capacity, Problem),
            Self::GaveOut { .. } => (Kind::Capacity, Caution),
            Self::Queues(_) => (Kind::Queued, Caution),
            Self::Freezes(_) | Self::WorksForNobody => (Kind::Interference, Caution),
            Self::WarmSessionEvicted(_) => (Kind::CacheLost, Caution),
            Self::ReplyEndedEarly => (Kind::ShortReply, Caution),
            Self::OthersWereThere => (Kind::ServerBusy, Caution),
        }
    }
}
