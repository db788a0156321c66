//! How long to wait for a request, by the speed that the server has shown.

use std::time::Duration;

use crate::measure::rates;
use crate::record::{Reply, Role, Sample};
use crate::server::Patience;

/// Most servers are silent through a prefill, and may be loading a model as well.
const LEAST_PATIENCE: Patience =
    Patience { prefill: Duration::from_secs(15 * 60), decode: Duration::from_secs(120) };
/// A token at depth can cost many times what the slowest so far did.
const SLOWDOWN_ALLOWED: f64 = 10.0;
const PING_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Pace {
    /// Seconds per token of prefill, at its slowest so far.
    slowest_prefill: f64,
}

impl Pace {
    pub fn learn(&mut self, sample: &Sample, reply: &Reply) {
        let tokens = sample.new_tokens() as f64;
        if let Some(prefill) =
            rates::prefill_seconds(reply).filter(|_| rates::is_long_prefill(tokens))
        {
            self.slowest_prefill =
                self.slowest_prefill.max(prefill.value.min(sample.wall_s) / tokens);
        }
    }

    /// `tokens` are those of all the requests that overlap, and `given_s` is the user's own limit.
    pub fn patience(
        &self,
        role: Role,
        tokens: u64,
        overlaps: bool,
        given_s: Option<f64>,
    ) -> Patience {
        let if_nothing_is_cached =
            Duration::from_secs_f64(self.slowest_prefill * tokens as f64 * SLOWDOWN_ALLOWED);
        let prefill = LEAST_PATIENCE.prefill.max(if_nothing_is_cached);
        let patience = match given_s.map(Duration::from_secs_f64) {
            Some(given) => Patience { prefill: given, decode: given },
            // One stream's decode may have to wait for another's prefill.
            None if overlaps => Patience { prefill, decode: prefill },
            None => Patience { prefill, ..LEAST_PATIENCE },
        };
        match role {
            Role::Ping => Patience { prefill: patience.prefill.min(PING_PATIENCE), ..patience },
            _ => patience,
        }
    }
}
