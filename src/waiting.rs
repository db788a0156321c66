//! What this thread is waiting for, so that the progress display can say so.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

thread_local! {
    static WAITS: RefCell<Vec<Weak<Wait>>> = const { RefCell::new(Vec::new()) };
}

pub struct Wait {
    /// Completes "waiting for".
    pub what: String,
    pub since: Instant,
}

/// The wait lasts as long as what this returns.
#[must_use]
pub fn begin(what: impl Into<String>) -> Rc<Wait> {
    let wait = Rc::new(Wait { what: what.into(), since: Instant::now() });
    WAITS.with_borrow_mut(|waits| {
        waits.retain(|wait| wait.strong_count() > 0);
        waits.push(Rc::downgrade(&wait));
    });
    wait
}

/// Of those that have lasted this long, the latest, which is the most particular.
pub fn lasting(least: Duration) -> Option<Rc<Wait>> {
    WAITS.with_borrow(|waits| {
        waits.iter().filter_map(Weak::upgrade).rfind(|wait| wait.since.elapsed() >= least)
    })
}
