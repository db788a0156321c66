//! What a command prints and saves, in each format.

use anyhow::Result;
use serde_json::Value;

use super::document::{Document, Section};
use super::privacy::Privacy;
use super::{Page, Report, csv, terminal};
use crate::record::Record;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Md,
    Json,
    Csv,
}

pub struct Output {
    pub(super) document: Document,
    pub(super) data: Data,
    /// The name of the command's own file, where the data is a lone result's.
    pub(super) own_file: Option<&'static str>,
}

pub struct Data {
    pub value: Value,
    /// Written a row a line.
    pub in_lines: bool,
}

impl Data {
    pub fn json(&self) -> Result<String> {
        match &self.value {
            Value::Array(rows) if self.in_lines => {
                Ok(rows.iter().map(|row| format!("{row}\n")).collect())
            }
            value => Ok(serde_json::to_string_pretty(value)? + "\n"),
        }
    }
}

impl Output {
    pub fn of_result(record: &Record, Report { file_name, data, page, .. }: Report) -> Self {
        let sections = vec![Section::of(record, page)];
        let document = Document { sections, privacy: Privacy::of([record], &[]) };
        Self { document, data, own_file: Some(file_name) }
    }

    pub(super) fn of_page(page: Page, value: Value) -> Self {
        let privacy = Privacy::of([], &[]);
        let document = Document { sections: vec![Section { page, ..Section::default() }], privacy };
        Self { document, data: Data { value, in_lines: false }, own_file: None }
    }

    pub fn pages(&self) -> impl Iterator<Item = &Page> {
        self.document.sections.iter().map(|section| &section.page)
    }

    pub fn render(&self, format: Format) -> Result<String> {
        match format {
            Format::Table => Ok(self.pages().map(terminal::draw).collect::<Vec<_>>().join("\n")),
            Format::Md => Ok(self.document.markdown()),
            Format::Json => self.data.json(),
            Format::Csv => csv::draw(&self.data.value),
        }
    }

    /// What to write, by file name, the command's own file first.
    pub fn files(&self) -> Result<Vec<(&'static str, String)>> {
        let own =
            self.own_file.map(|name| self.data.json().map(|json| (name, json))).transpose()?;
        Ok(own.into_iter().chain(self.document.files()?).collect())
    }
}
