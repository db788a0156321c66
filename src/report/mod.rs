//! Draws what analysis computed. Opens no socket and runs no command.

mod cache;
mod compare;
mod csv;
mod details;
mod document;
pub mod dry_run;
mod figures;
mod html;
mod imported;
mod ladder;
mod markdown;
mod merged;
mod page;
mod privacy;
pub mod progress;
#[cfg(test)]
mod schemas;
mod sweep;
mod terminal;

use anyhow::Result;
use serde_json::Value;

pub use merged::Merged;
pub use page::Page;

use self::details::Details;
use self::document::{Document, Section};
use self::privacy::Privacy;
use crate::analysis::Outcome;
use crate::record::{Command, Record, Run};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Md,
    Json,
    Csv,
}

/// Everything that follows from a record.
pub struct Report {
    /// The command's own file.
    pub file_name: &'static str,
    pub data: Value,
    pub page: Page,
    pub outcome: Outcome,
    details: Vec<Details>,
    /// The record's, which names what Markdown must not.
    run: Option<Run>,
}

impl Report {
    pub fn new(
        file_name: &'static str,
        data: impl serde::Serialize,
        page: Page,
        outcome: Outcome,
    ) -> Result<Self> {
        Ok(Self {
            file_name,
            data: serde_json::to_value(data)?,
            page,
            outcome,
            details: Vec::new(),
            run: None,
        })
    }

    pub fn of(record: &Record) -> Result<Self> {
        let report = match record.run.plan.command {
            Command::Run => ladder::report(record),
            Command::Cache => cache::report(record),
            Command::Compare => compare::report(record),
            Command::Sweep => sweep::report(record),
        }?;
        Ok(Self { details: details::of(record), run: Some(record.run.clone()), ..report })
    }

    pub fn render(&self, format: Format) -> Result<String> {
        match format {
            Format::Md => Ok(markdown::draw(&self.page, &self.details, &Privacy::of(&self.run))),
            Format::Json => json(&self.data, self.is_in_lines()),
            _ => render(&self.page, &self.data, format),
        }
    }

    fn is_in_lines(&self) -> bool {
        self.file_name.ends_with(".jsonl")
    }
}

/// The reports that a result folder holds, by file name.
pub fn documents(record: &Record) -> Result<Vec<(&'static str, String)>> {
    let sections = vec![Section::of(record, Report::of(record)?)];
    Document { sections, privacy: Privacy::of([&record.run]) }.files()
}

pub fn render(page: &Page, data: &Value, format: Format) -> Result<String> {
    match format {
        Format::Table => Ok(terminal::draw(page)),
        Format::Md => Ok(markdown::draw(page, &[], &Privacy::of([]))),
        Format::Json => json(data, false),
        Format::Csv => csv::draw(data),
    }
}

fn json(data: &Value, in_lines: bool) -> Result<String> {
    match data {
        Value::Array(rows) if in_lines => Ok(rows.iter().map(|row| format!("{row}\n")).collect()),
        _ => Ok(serde_json::to_string_pretty(data)? + "\n"),
    }
}
