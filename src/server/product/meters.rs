//! Prometheus counters, for what a reply leaves out.

use std::collections::HashMap;
use std::time::Duration;

use prometheus_parse::{Scrape, Value};

use crate::record::{Drafts, Reply};
use crate::server::http::Http;

/// A server may update its counters a moment after it ends the stream.
const SETTLING: [Duration; 3] =
    [Duration::ZERO, Duration::from_millis(20), Duration::from_millis(200)];

/// A server's names for its counters. An empty name is one that it does not have.
pub struct Names {
    pub requests: &'static str,
    pub running: &'static str,
    pub prompt_tokens: &'static str,
    /// The newer name first.
    pub cached_tokens: [&'static str; 2],
    /// That counter exists only from the first hit on.
    pub cached_appears_late: bool,
    pub prefill_seconds: &'static str,
    pub decode_seconds: &'static str,
    pub queue_seconds: &'static str,
    pub drafted: &'static str,
    pub accepted: &'static str,
    pub draft_steps: &'static str,
}

/// Every counter at one moment, summed over its labels.
pub struct Tallies {
    names: &'static Names,
    values: HashMap<String, f64>,
}

impl Tallies {
    pub async fn read(http: &Http, names: &'static Names) -> Option<Self> {
        let text = http.peek_text(http.url("/metrics")).await?;
        let mut values = HashMap::new();
        for sample in Scrape::parse(text.lines().map(|line| Ok(line.to_owned()))).ok()?.samples {
            if let Value::Counter(value) | Value::Gauge(value) | Value::Untyped(value) =
                sample.value
            {
                *values.entry(sample.metric).or_default() += value;
            }
        }
        Some(Self { names, values })
    }

    /// Reads the counters again and fills the reply's gaps, if all that moved was this request.
    pub async fn complete(self, http: &Http, reply: &mut Reply) {
        for wait in SETTLING {
            tokio::time::sleep(wait).await;
            let Some(after) = Self::read(http, self.names).await else { return };
            if after.rise(&self, self.names.requests) != Some(0.0) {
                return after.fill(&self, reply);
            }
        }
    }

    /// A labelled counter is absent until it first moves.
    fn rise(&self, before: &Self, name: &str) -> Option<f64> {
        Some(self.values.get(name)? - before.values.get(name).unwrap_or(&0.0))
            .filter(|rise| *rise >= 0.0)
    }

    fn fill(&self, before: &Self, reply: &mut Reply) {
        let names = self.names;
        let rise = |name| self.rise(before, name);
        let count = |name| rise(name).map(|rise| rise.round() as u64);
        let (Some(requests), Some(prompt_tokens), Some(ours)) =
            (count(names.requests), count(names.prompt_tokens), reply.prompt_tokens)
        else {
            return;
        };
        let were_running = before.values.get(names.running).is_some_and(|&running| running > 0.0);
        reply.shared |= were_running || requests > 1 || prompt_tokens > ours;
        if reply.shared || requests != 1 || prompt_tokens != ours {
            return;
        }
        // A counter that is absent beside the others has never moved.
        let never_hit = names.cached_appears_late.then_some(0);
        reply.cached_tokens =
            reply.cached_tokens.or(names.cached_tokens.into_iter().find_map(count)).or(never_hit);
        let clock = &mut reply.server;
        clock.prefill_s = clock.prefill_s.or(rise(names.prefill_seconds));
        clock.decode_s = clock.decode_s.or(rise(names.decode_seconds));
        clock.waiting_s = clock.waiting_s.or(rise(names.queue_seconds));
        let drafts =
            count(names.drafted).filter(|&proposed| proposed > 0).zip(count(names.accepted));
        let steps = count(names.draft_steps);
        reply.drafts = reply.drafts.or(drafts.map(|(proposed, accepted)| Drafts {
            proposed,
            accepted,
            steps,
        }));
    }
}
