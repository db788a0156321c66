//! What the tests share.

mod case;
mod real;
mod scripted;

pub use case::*;
pub use real::*;
pub use scripted::*;
pub use xtask::Model;

use std::time::{Duration, Instant};

/// The limit only keeps a broken test from hanging; it measures nothing.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < Duration::from_secs(300), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
