//! What the run is waiting for, so that the progress display can say so.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

pub struct Wait {
    /// Completes "waiting for".
    pub what: String,
    pub since: Instant,
}

fn waits() -> MutexGuard<'static, Vec<Weak<Wait>>> {
    static WAITS: Mutex<Vec<Weak<Wait>>> = Mutex::new(Vec::new());
    WAITS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The wait lasts as long as what this returns.
#[must_use]
pub fn begin(what: impl Into<String>) -> Arc<Wait> {
    let (wait, mut waits) = (Arc::new(Wait { what: what.into(), since: Instant::now() }), waits());
    waits.retain(|wait| wait.strong_count() > 0);
    waits.push(Arc::downgrade(&wait));
    wait
}

/// Of those that have lasted this long, the latest, which is the most particular.
pub fn lasting(least: Duration) -> Option<Arc<Wait>> {
    waits().iter().filter_map(Weak::upgrade).rfind(|wait| wait.since.elapsed() >= least)
}
