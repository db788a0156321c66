//! What has been read of a reply so far.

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
    pub ended: bool,
    /// When the event being read arrived.
    pub seconds: f64,
}

impl SoFar {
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
        (self.output.said.bytes(), self.prefill.map_or(0, |(done, _)| done))
    }
}
