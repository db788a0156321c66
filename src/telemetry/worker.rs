//! A thread that takes readings into a log which the driver can look at without waiting.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::{Interval, MissedTickBehavior};

const POLL: Duration = Duration::from_millis(2);
/// Time for a healthy thread to end its call and stop the command that it runs.
const PARTING: Duration = Duration::from_millis(200);

/// Dropping it stops the thread, or abandons one that hangs.
pub struct Worker<Log> {
    link: Arc<Link<Log>>,
    thread: JoinHandle<()>,
}

pub struct Link<Log> {
    log: Mutex<Log>,
    hurry: Notify,
    stop: Notify,
}

impl<Log> Link<Log> {
    /// `change` must not block.
    pub fn with<T>(&self, change: impl FnOnce(&mut Log) -> T) -> T {
        change(&mut self.log.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Until the next reading is due or asked for.
    pub async fn rest(&self, pace: &mut Interval) {
        tokio::select! {
            _ = pace.tick() => {}
            () = self.hurry.notified() => {}
        }
    }
}

pub fn pace(period: Duration) -> Interval {
    let mut pace = tokio::time::interval_at((Instant::now() + period).into(), period);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    pace
}

impl<Log: Send + 'static> Worker<Log> {
    pub fn spawn(
        log: Log,
        work: impl AsyncFnOnce(&Link<Log>) + Send + 'static,
    ) -> Result<Self, String> {
        let link = Arc::new(Link { log: log.into(), hurry: Notify::new(), stop: Notify::new() });
        let shared = link.clone();
        let run = move || {
            let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build()
            else {
                return;
            };
            runtime.block_on(async {
                tokio::select! {
                    () = shared.stop.notified() => {}
                    () = work(&shared) => {}
                }
            });
            // Dropping it would wait for a name lookup that hangs.
            runtime.shutdown_background();
        };
        match thread::Builder::new().name("telemetry".into()).spawn(run) {
            Ok(thread) => Ok(Self { link, thread }),
            Err(error) => Err(format!("no thread could be started: {error}")),
        }
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut Log) -> T) -> T {
        self.link.with(change)
    }

    pub fn hurry(&self) {
        self.link.hurry.notify_one();
    }

    /// Until `done`, the end of the thread, or the end of our patience.
    pub async fn wait(&self, patience: Duration, done: impl Fn(&Log) -> bool) {
        let began = Instant::now();
        while !self.with(|log| done(log))
            && !self.thread.is_finished()
            && began.elapsed() < patience
        {
            tokio::time::sleep(POLL.max(began.elapsed() / 50).min(100 * POLL)).await;
        }
    }
}

impl<Log> Drop for Worker<Log> {
    fn drop(&mut self) {
        self.link.stop.notify_one();
        let began = Instant::now();
        while !self.thread.is_finished() && began.elapsed() < PARTING {
            thread::sleep(POLL / 4);
        }
    }
}
