//! A record's result: judged once, and seen as its own file and as a page.

use anyhow::Result;
use serde_json::to_value;

use super::data::Data;
use super::document::Section;
use super::page::Page;
use super::{cache, compare, details, figures, ladder, stress, sweep};
use crate::judge::Judged;
use crate::record::Record;

pub struct Report<'a> {
    pub record: &'a Record,
    pub judged: Judged,
}

impl<'a> Report<'a> {
    pub fn of(record: &'a Record) -> Self {
        Self { record, judged: Judged::of(record) }
    }

    /// What the command's own file holds.
    pub fn data(&self) -> Result<Data> {
        let value = match &self.judged {
            Judged::Run(run) => to_value(&run.rows),
            Judged::Cache(cache) => to_value(&cache.rows),
            Judged::Compare(comparison) => to_value(comparison),
            Judged::Sweep(sweep) => to_value(&sweep.rows),
            Judged::Stress(stress) => to_value(&stress.rows),
        };
        Ok(Data { value: value?, in_lines: matches!(self.judged, Judged::Sweep(_)) })
    }

    pub(super) fn page(&self) -> Page {
        match &self.judged {
            Judged::Run(run) => ladder::page(self.record, run),
            Judged::Cache(result) => cache::page(self.record, result),
            Judged::Compare(comparison) => compare::page(comparison),
            Judged::Sweep(result) => sweep::of_record(self.record, result),
            Judged::Stress(result) => stress::page(self.record, result),
        }
    }

    pub(super) fn section(&self) -> Section {
        let figures = figures::of(self.record, &self.judged);
        Section { page: self.page(), figures, details: details::of(self.record) }
    }
}
