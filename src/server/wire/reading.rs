//! What has been read of a reply so far.

use serde_json::Value;

use crate::record::Reply;
use crate::server::output::Output;

const MAX_PROGRESS_POINTS: usize = 256;

#[derive(Default)]
pub struct SoFar {
    pub reply: Reply,
    pub output: Output,
    /// Prompt tokens computed, from servers that count those instead of the cached ones.
    pub computed_tokens: Option<u64>,

    /// Prefill tokens done and to do.
    pub prefill: Option<(u64, u64)>,
    /// In the Messages API: new tokens, those written to the cache, and those read from it.
    pub prompt_parts: [Option<u64>; 3],
    /// What the last event held under keys that we do not know.
    pub last_unknown: Vec<Value>,
    pub ended: bool,
    /// When the event being read arrived.
    pub seconds: f64,
}

impl SoFar {
    /// Reads a `usage` in which the cached count is a part of the prompt's.
    pub fn count(&mut self, usage: &Value, [prompt_key, output_key]: [&str; 2]) {
        let details = |key: &str, name: &str| usage[format!("{key}_details")][name].as_u64();
        let (prompt, made) = (usage[prompt_key].as_u64(), usage[output_key].as_u64());
        let cached = details(prompt_key, "cached_tokens")
            .or(usage["cached_tokens"].as_u64())
            .or(usage["prompt_cache_hit_tokens"].as_u64());
        let reasoning = details(output_key, "reasoning_tokens").unwrap_or(0);
        // Some count reasoning outside the output, or only in the total.
        let beside = usage["total_tokens"]
            .as_u64()
            .zip(prompt.filter(|&it| it > 0).zip(made))
            .map(|(total, (prompt, made))| total.saturating_sub(prompt.saturating_add(made)));
        let beside = beside
            .filter(|&tokens| Some(tokens) != cached)
            .unwrap_or(if Some(reasoning) > made { reasoning } else { 0 });
        let reply = &mut self.reply;
        (reply.prompt_tokens, reply.cached_tokens) =
            (prompt.or(reply.prompt_tokens), cached.or(reply.cached_tokens));
        reply.output_tokens = made.map(|made| made.saturating_add(beside)).or(reply.output_tokens);
        self.output.reasoning_tokens = self.output.reasoning_tokens.max(reasoning).max(beside);
    }

    /// The first total stands, or a count that runs on for ever would pass for progress.
    pub fn set_prefill(&mut self, done: u64, total: u64) {
        let total = self.prefill.map_or(total, |(_, first)| first);
        self.prefill = Some((done.min(total), total));
    }

    /// Keeps the curve bounded by thinning it, however long the prefill is.
    pub fn add_progress(&mut self, tokens: u64, server_seconds: f64) {
        let points = &mut self.reply.progress;
        if points.len() >= MAX_PROGRESS_POINTS {
            *points = points.iter().copied().step_by(2).collect();
        }
        // b6441 reports days here. No prefill can have run for longer than we have waited.
        if points.last().is_none_or(|&(last, _)| tokens > last) {
            points.push((tokens, server_seconds.min(self.seconds)));
        }
        if server_seconds <= self.seconds {
            self.reply.client.overhead_s.get_or_insert(self.seconds - server_seconds);
        }
    }

    /// What has come of the reply, and of the prefill.
    pub fn work_done(&self) -> (usize, u64) {
        (self.output.said.bytes() + self.output.chunks(), self.prefill.map_or(0, |(done, _)| done))
    }
}
