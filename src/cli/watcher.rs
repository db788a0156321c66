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

/// Rewriting the derived files may take this long at every sample. Beyond it, it happens less often.
const CHEAP_REWRITE: Duration = Duration::from_millis(50);

pub struct Watcher<'a> {
    pub display: Display,
    folder: &'a Path,
    next_rewrite: Cell<Instant>,
}

impl<'a> Watcher<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { display: Display::default(), folder, next_rewrite: Cell::new(Instant::now()) }
    }
}

impl Observer for Watcher<'_> {
    fn on_entry(&self, record: &Record, entry: &Entry) -> Result<()> {
        self.display.on_entry(record, entry);
        let began = Instant::now();
        let changes_rows = match &entry.event {
            Event::Sample(sample) => sample.step.stage.is_some(),
            event => matches!(event, Event::Opened | Event::TrialEnded { .. }),
        };
        if changes_rows && began >= self.next_rewrite.get() {
            let report = Report::of(record)?;
            folder::save(self.folder, &[(report.file_name, report.data.json()?)])?;
            self.next_rewrite
                .set(Instant::now() + began.elapsed().saturating_sub(CHEAP_REWRITE) * 50);
        }
        Ok(())
    }

    fn on_progress(&self, progress: Progress) {
        self.display.on_progress(progress);
    }
}
