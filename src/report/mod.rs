//! Draws what analysis computed. Opens no socket and runs no command.

mod cache;
mod compare;
mod csv;
pub mod dry_run;
mod ladder;
mod markdown;
mod page;
pub mod progress;
mod sweep;
mod terminal;

use anyhow::Result;
use serde_json::Value;

pub use page::Page;

use crate::analysis::Outcome;
use crate::record::{Command, Record};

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
}

impl Report {
    pub fn new(
        file_name: &'static str,
        data: impl serde::Serialize,
        page: Page,
        outcome: Outcome,
    ) -> Result<Self> {
        Ok(Self { file_name, data: serde_json::to_value(data)?, page, outcome })
    }

    pub fn of(record: &Record) -> Result<Self> {
        match record.run.plan.command {
            Command::Run => ladder::report(record),
            Command::Cache => cache::report(record),
            Command::Compare => compare::report(record),
            Command::Sweep => sweep::report(record),
        }
    }

    pub fn render(&self, format: Format) -> Result<String> {
        match (format, &self.data) {
            (Format::Json, Value::Array(rows)) if self.file_name.ends_with(".jsonl") => {
                Ok(rows.iter().map(|row| format!("{row}\n")).collect())
            }
            (Format::Csv, data) => csv::draw(data.get("changes").unwrap_or(data)),
            _ => render(&self.page, &self.data, format),
        }
    }
}

/// The reports that a result folder holds, by file name.
pub fn documents(record: &Record) -> Result<Vec<(&'static str, String)>> {
    Ok(vec![("report.md", Report::of(record)?.render(Format::Md)?)])
}

pub fn render(page: &Page, data: &Value, format: Format) -> Result<String> {
    Ok(match format {
        Format::Table => terminal::draw(page),
        Format::Md => markdown::draw(page),
        Format::Json => serde_json::to_string_pretty(data)? + "\n",
        Format::Csv => csv::draw(data)?,
    })
}
