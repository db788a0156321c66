//! Draws what analysis computed. Opens no socket and runs no command.

mod csv;
pub mod dry_run;
mod ladder;
mod markdown;
mod page;
pub mod progress;
mod terminal;

use anyhow::Result;
use serde_json::Value;

pub use page::Page;

use crate::analysis::Outcome;
use crate::analysis::run::RunResult;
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
    pub fn of(record: &Record) -> Result<Self> {
        match record.run.plan.command {
            Command::Run => {
                let result = RunResult::of(record);
                let page = ladder::page(record, &result);
                Ok(Self {
                    file_name: "stages.json",
                    data: serde_json::to_value(&result.rows)?,
                    page,
                    outcome: result.outcome,
                })
            }
        }
    }

    pub fn render(&self, format: Format) -> Result<String> {
        render(&self.page, &self.data, format)
    }
}

pub fn render(page: &Page, data: &Value, format: Format) -> Result<String> {
    Ok(match format {
        Format::Table => terminal::draw(page),
        Format::Md => markdown::draw(page),
        Format::Json => serde_json::to_string_pretty(data)? + "\n",
        Format::Csv => csv::draw(data)?,
    })
}
