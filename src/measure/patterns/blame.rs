//! Whose loss it is.

use crate::measure::reuse::{FULL_MISS, ROUNDING, is_mostly_lost};
use crate::record::Layer;

/// What is known of one request's loss.
#[derive(Clone, Copy, Default)]
pub struct Loss {
    /// The first layer at which the prompt stopped extending the one before.
    pub changed_by: Option<Layer>,
    /// Tokens after that change which were computed a second time.
    pub upstream: u64,
    /// Tokens that matched, and how many of those were computed again.
    pub shared: u64,
    pub by_server: u64,
    pub block: Option<u64>,
    /// A reply was sent back and not seen to be reused.
    pub reply_lost: bool,
    /// And its tokens were seen to match.
    pub matched_reply_lost: bool,
}

impl Loss {
    pub fn blame(self) -> Option<Layer> {
        let Self { upstream, shared, by_server, .. } = self;
        let is_large = by_server > ROUNDING
            || (by_server > FULL_MISS && is_mostly_lost(shared - by_server, shared));
        match self.changed_by {
            // Going back to a block or a checkpoint is the price of the change, but no change explains more.
            _ if is_large && by_server > upstream && Some(by_server) > self.block => {
                Some(Layer::Server)
            }
            Some(layer) if upstream > 0 || self.reply_lost => Some(layer),
            _ => (by_server >= FULL_MISS / 2 || self.matched_reply_lost).then_some(Layer::Server),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Layer::*;

    #[test]
    fn a_change_is_blamed_only_for_what_it_explains() {
        for (changed_by, upstream, by_server, block, blamed) in [
            (None, 0, 0, None, None),
            (None, 0, 31, None, None),
            (None, 0, 500, None, Some(Server)),
            (Some(Client), 0, 0, None, None),
            (Some(Client), 9000, 0, None, Some(Client)),
            (Some(Template), 10, 500, None, Some(Template)),
            (Some(Template), 10, 20_000, None, Some(Server)),
            (Some(Template), 10, 6000, Some(8000), Some(Template)),
            (Some(Client), 30_000, 20_000, None, Some(Client)),
        ] {
            let loss =
                Loss { changed_by, upstream, shared: 20_000, by_server, block, ..Loss::default() };
            assert_eq!(loss.blame(), blamed, "{changed_by:?} {upstream} {by_server}");
        }
        let reply = Loss { reply_lost: true, ..Loss::default() };
        assert_eq!(reply.blame(), None, "a reply that cannot be seen is nobody's loss");
        assert_eq!(Loss { changed_by: Some(Tokenizer), ..reply }.blame(), Some(Tokenizer));
        assert_eq!(Loss { matched_reply_lost: true, ..reply }.blame(), Some(Server));
    }
}
