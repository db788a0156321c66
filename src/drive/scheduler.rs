//! Runs requests that overlap. Every generation goes through here.
//!
//! They are sent and timed on the runtime's worker thread, which does nothing else, so that no
//! stream's clock waits while the driver makes a prompt or writes the journal.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::server::{Call, Exchange, Line};

/// Dropping it hangs up on all that is under way. A `Tag` tells the caller which request ended.
pub struct Scheduler<Tag> {
    tasks: JoinSet<Option<(Tag, Exchange)>>,
    is_closed: watch::Sender<bool>,
}

impl<Tag: Send + 'static> Scheduler<Tag> {
    pub fn new() -> Self {
        Self { tasks: JoinSet::new(), is_closed: watch::Sender::new(false) }
    }

    pub fn start(&mut self, tag: Tag, call: Call, after: Duration) -> Arc<Line> {
        let (line, mut is_closed) = (Arc::<Line>::default(), self.is_closed.subscribe());
        let own = line.clone();
        self.tasks.spawn(async move {
            if !after.is_zero() {
                tokio::time::timeout(after, is_closed.wait_for(|&it| it)).await.err()?;
            }
            Some((tag, call.make(&own).await))
        });
        line
    }

    /// Lets what has been sent end, and drops what is still waiting for its time.
    pub fn close(&self) {
        self.is_closed.send_replace(true);
    }

    /// The next to end. None once all have.
    pub async fn next(&mut self) -> Option<(Tag, Exchange)> {
        loop {
            match self.tasks.join_next().await? {
                Ok(None) => {}
                Ok(ended) => return ended,
                Err(error) => std::panic::resume_unwind(error.into_panic()),
            }
        }
    }
}
