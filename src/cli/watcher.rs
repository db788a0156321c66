//! Shows a run's progress, and keeps the command's own file up to date while it goes.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::folder;
use crate::drive::Observer;
use crate::record::{Entry, Event, Record};
use crate::report::Report;
use crate::report::progress::Display;
use crate::server::Progress;

/// Rewriting the file takes longer as it grows, so in all it may take only this long, and this share
/// of the run. That keeps it up to date at every sample of any but a huge and hurried run.
const FREE_REWRITING: Duration = Duration::from_millis(250);
const REWRITING_SHARE: f64 = 0.02;

pub struct Watcher<'a> {
    pub display: Display,
    folder: &'a Path,
    started: Instant,
    rewriting: Cell<Duration>,
}

impl<'a> Watcher<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self {
            display: Display::default(),
            folder,
            started: Instant::now(),
            rewriting: Cell::default(),
        }
    }
}

impl Observer for Watcher<'_> {
    fn on_entry(&self, record: &Record, entry: &Entry) -> Result<()> {
        self.display.on_entry(record, entry);
        let began = Instant::now();
        let changes_rows = match &entry.event {
            Event::Sample(sample) => sample.step.stage.is_some(),
            event => matches!(
                event,
                Event::Opened
                    | Event::TrialEnded { .. }
                    | Event::CountEnded { .. }
                    | Event::LoadEnded { .. }
            ),
        };
        let allowed = FREE_REWRITING + self.started.elapsed().mul_f64(REWRITING_SHARE);
        if changes_rows && self.rewriting.get() <= allowed {
            let content = Report::of(record).data()?.json()?;
            folder::save(self.folder, &[(record.run.plan.command.own_file(), content)])?;
            self.rewriting.update(|before| before + began.elapsed());
        }
        Ok(())
    }

    fn on_progress(&self, progress: Progress) {
        self.display.on_progress(progress);
    }
}
