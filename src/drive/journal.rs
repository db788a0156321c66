//! Puts each event on disk, then into the record, then before whoever is watching.

use std::cell::{Ref, RefCell};
use std::fs::File;

use anyhow::{Context, Result};
use chrono::Utc;

use crate::record::{Entry, Event, Folder, Record, Visit, VisitId, log_name};
use crate::server::Progress;

pub trait Observer {
    /// The record already holds the entry.
    fn on_entry(&self, record: &Record, entry: &Entry) -> Result<()>;

    fn on_progress(&self, progress: Progress);
}

pub struct Journal<'a> {
    folder: &'a Folder,
    record: RefCell<Record>,
    pub observer: &'a dyn Observer,
}

impl<'a> Journal<'a> {
    pub fn new(folder: &'a Folder, record: Record, observer: &'a dyn Observer) -> Self {
        Self { folder, record: RefCell::new(record), observer }
    }

    pub fn write(&self, visit: VisitId, event: Event) -> Result<()> {
        let entry = Entry { at: Utc::now(), visit, event };
        let must_survive = match &entry.event {
            // An unfinished stress trial starts again anyway.
            Event::Sample(sample) => sample.errand.is_none(),
            event => matches!(event, Event::Finished | Event::LoadEnded { .. }),
        };
        self.folder.append(&entry, must_survive)?;
        self.record.borrow_mut().apply(entry.clone());
        self.observer.on_entry(&self.record(), &entry)
    }

    pub fn record(&self) -> Ref<'_, Record> {
        self.record.borrow()
    }

    pub fn into_record(self) -> Record {
        self.record.into_inner()
    }

    /// Reads one visit. A closure, so that no borrow can be held while a request is awaited.
    pub fn visit<T>(&self, id: VisitId, read: impl FnOnce(&Visit) -> T) -> T {
        read(self.record().visit(id))
    }

    /// Opens a launched server's log in the result folder, and gives its name.
    pub fn open_log(&self, id: VisitId) -> Result<(String, File)> {
        let name = log_name(id.variant);
        let path = self.folder.path().join(&name);
        let file = File::options().create(true).append(true).open(&path);
        Ok((name, file.with_context(|| format!("cannot write {}", path.display()))?))
    }
}
