//! Notices when ctxdive itself was not running, as under Ctrl-Z or on a sleeping laptop. No time
//! that it measured across such a pause means anything.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

const BEAT: Duration = Duration::from_millis(100);
/// A busy machine wakes a thread late, but not by this much.
const LEAST_PAUSE: Duration = Duration::from_millis(600);

/// Beats on a thread of its own, so that the driver's own work is no pause.
pub struct Pauses(Arc<Mutex<Pulse>>);

struct Pulse {
    /// The steady clock stands still while a laptop sleeps, and the other does not.
    last: (Instant, SystemTime),
    missed: Duration,
}

fn beat(pulse: &Mutex<Pulse>, take: bool) -> Duration {
    let mut pulse = pulse.lock().unwrap_or_else(PoisonError::into_inner);
    let (steady, wall) = std::mem::replace(&mut pulse.last, (Instant::now(), SystemTime::now()));
    let gap = steady.elapsed().max(wall.elapsed().unwrap_or_default());
    if gap >= LEAST_PAUSE {
        pulse.missed += gap;
    }
    if take { std::mem::take(&mut pulse.missed) } else { pulse.missed }
}

impl Pauses {
    pub fn watch() -> Self {
        let last = (Instant::now(), SystemTime::now());
        let pulse = Arc::new(Mutex::new(Pulse { last, missed: Duration::ZERO }));
        let shared = Arc::downgrade(&pulse);
        thread::spawn(move || {
            while shared.upgrade().map(|pulse| beat(&pulse, false)).is_some() {
                thread::sleep(BEAT);
            }
        });
        Self(pulse)
    }

    /// What `work` gives, and how long ctxdive was paused on the way, if it was.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> (T, Option<Duration>) {
        beat(&self.0, true);
        (work.await, Some(beat(&self.0, true)).filter(|missed| !missed.is_zero()))
    }
}
