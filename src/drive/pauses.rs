//! Notices when ctxdive itself was not running, as under Ctrl-Z or on a sleeping laptop. No time
//! that it measured across such a pause means anything.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

const BEAT: Duration = Duration::from_millis(100);
/// A busy machine wakes a thread late, but not by this much.
const LEAST_PAUSE: Duration = Duration::from_millis(600);

struct Pulse {
    /// The steady clock stands still while a laptop sleeps, and the other does not.
    last: (Instant, SystemTime),
    /// Shows a stop by a signal, however short.
    was_continued: Arc<AtomicBool>,
    missed: Duration,
}

/// Beats on a thread of its own, so that the driver's own work is no pause.
static PULSE: LazyLock<Mutex<Pulse>> = LazyLock::new(|| {
    let was_continued = Arc::default();
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGCONT, Arc::clone(&was_continued));
    thread::spawn(|| {
        loop {
            thread::sleep(BEAT);
            missed_so_far();
        }
    });
    let last = (Instant::now(), SystemTime::now());
    Mutex::new(Pulse { last, was_continued, missed: Duration::ZERO })
});

pub fn missed_so_far() -> Duration {
    let mut pulse = PULSE.lock().unwrap_or_else(PoisonError::into_inner);
    let (steady, wall) = std::mem::replace(&mut pulse.last, (Instant::now(), SystemTime::now()));
    let gap = steady.elapsed().max(wall.elapsed().unwrap_or_default());
    if pulse.was_continued.swap(false, Ordering::Relaxed) || gap >= LEAST_PAUSE {
        pulse.missed += gap;
    }
    pulse.missed
}

/// What `work` gives, and how long ctxdive was paused on the way, if it was.
pub async fn during<T>(work: impl Future<Output = T>) -> (T, Option<Duration>) {
    let before = missed_so_far();
    (work.await, Some(missed_so_far() - before).filter(|missed| !missed.is_zero()))
}
