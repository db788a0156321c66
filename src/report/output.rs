//! What a command prints and saves, in each format.

use anyhow::Result;
use serde_json::Value;

use super::data::Data;
use super::document::{Paper, REPORT_FILES, Section};
use super::page::Page;
use super::privacy::Privacy;
use super::result::Report;
use super::words::notes_in_brief;
use super::{csv, html, markdown, terminal};
use crate::judge::Level;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Md,
    Json,
    Csv,
}

pub struct Deliverable {
    pub(super) document: Paper,
    pub(super) data: Data,
    /// The name of the command's own file, where the data is a lone result's.
    pub(super) own_file: Option<&'static str>,
}

impl Deliverable {
    pub fn of_result(report: &Report) -> Result<Self> {
        let document =
            Paper { sections: vec![report.section()], privacy: Privacy::of([report.record], &[]) };
        Ok(Self {
            document,
            data: report.data()?,
            own_file: Some(report.record.run.plan.command.own_file()),
        })
    }

    pub(super) fn of_page(page: Page, value: Value) -> Self {
        let privacy = Privacy::of([], &[]);
        let document = Paper { sections: vec![Section { page, ..Section::default() }], privacy };
        Self { document, data: Data { value, in_lines: false }, own_file: None }
    }

    /// The verdict and what to know, for standard error while standard output holds data.
    pub fn in_brief(&self) -> Vec<String> {
        let of_page = |page: &Page| {
            let open = page.findings.iter().filter(|said| said.level != Level::Note);
            let findings = open.map(|said| format!("- {}", said.message));
            Vec::from_iter(
                [page.verdict.clone()]
                    .into_iter()
                    .chain(findings)
                    .chain(notes_in_brief(&page.findings)),
            )
        };
        self.pages().flat_map(of_page).collect()
    }

    fn markdown(&self) -> String {
        let draw = |it: &Section| markdown::draw(&it.page, &it.details, &self.document.privacy);
        self.document.sections.iter().map(draw).collect::<Vec<_>>().join("\n---\n\n")
    }

    fn pages(&self) -> impl Iterator<Item = &Page> {
        self.document.sections.iter().map(|section| &section.page)
    }

    pub fn render(&self, format: Format) -> Result<String> {
        match format {
            Format::Table => Ok(self.pages().map(terminal::draw).collect::<Vec<_>>().join("\n")),
            Format::Md => Ok(self.markdown()),
            Format::Json => self.data.json(),
            Format::Csv => csv::draw(&self.data.value),
        }
    }

    /// What to write, by file name, the command's own file first.
    pub fn files(&self) -> Result<Vec<(&'static str, String)>> {
        let own =
            self.own_file.map(|name| self.data.json().map(|json| (name, json))).transpose()?;
        let reports = REPORT_FILES.into_iter().zip([self.markdown(), html::draw(&self.document)?]);
        Ok(own.into_iter().chain(reports).collect())
    }
}
