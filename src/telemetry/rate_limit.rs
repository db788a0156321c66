//! Spaces out a reading that is costly to take.

use std::time::{Duration, Instant};

/// However slow the reading is, it takes at most one part in this many of the time.
const PAUSE_PER_COST: u32 = 300;

pub struct RateLimit {
    least_pause: Duration,
    due: Instant,
}

impl RateLimit {
    /// The first reading is due at once.
    pub fn new(least_pause: Duration) -> Self {
        Self { least_pause, due: Instant::now() }
    }

    pub fn make_due(&mut self) {
        self.due = Instant::now();
    }

    /// None if it is too soon.
    pub fn take<T>(&mut self, read: impl FnOnce() -> T) -> Option<T> {
        let began = Instant::now();
        let reading = (began >= self.due).then(read)?;
        self.due = began + self.least_pause.max(began.elapsed() * PAUSE_PER_COST);
        Some(reading)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_reading_is_not_taken_again_until_it_is_asked_for() {
        let mut rate_limit = RateLimit::new(Duration::ZERO);
        assert!(rate_limit.take(|| std::thread::sleep(Duration::from_millis(100))).is_some());
        assert!(rate_limit.take(|| ()).is_none());
        rate_limit.make_due();
        assert!(rate_limit.take(|| ()).is_some());
    }
}
