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
pub mod merged;
mod output;
mod page;
mod privacy;
pub mod progress;
#[cfg(test)]
mod schemas;
mod sweep;
mod terminal;

use anyhow::Result;

pub use document::{REPORT_FILES, is_our_html, is_our_markdown};
pub use output::{Format, Output};

use self::output::Data;
use self::page::Page;
use crate::analysis::Outcome;
use crate::record::{Command, Record};

/// A command's result, in rows and in words.
pub struct Report {
    /// The command's own file.
    pub file_name: &'static str,
    pub data: Data,
    page: Page,
    pub outcome: Outcome,
}

impl Report {
    fn new(
        command: Command,
        data: impl serde::Serialize,
        page: Page,
        outcome: Outcome,
    ) -> Result<Self> {
        let file_name = command.own_file();
        let data =
            Data { value: serde_json::to_value(data)?, in_lines: file_name.ends_with(".jsonl") };
        Ok(Self { file_name, data, page, outcome })
    }

    pub fn of(record: &Record) -> Result<Self> {
        match record.run.plan.command {
            Command::Run => ladder::report(record),
            Command::Cache => cache::report(record),
            Command::Compare => compare::report(record),
            Command::Sweep => sweep::report(record),
        }
    }
}
