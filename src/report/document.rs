//! What `report.md` and `report.html` are drawn from.

use anyhow::Result;

use super::details::{self, Details};
use super::figures::{self, Figure};
use super::privacy::Privacy;
use super::{Page, html, markdown};
use crate::record::Record;

pub const REPORT_FILES: [&str; 2] = ["report.md", "report.html"];
const TITLE: &str = "<title>ctxdive: ";

pub fn is_our_html(page: &str) -> bool {
    page.starts_with("<!DOCTYPE html>") && page.contains(TITLE)
}

/// Ours opens with its verdict in bold, and names its maker or has the page's verdict beside it.
pub fn is_our_markdown(text: &str, page: &str) -> bool {
    let Some(verdict) = text.strip_prefix("**") else { return false };
    let first_word = verdict.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    text.contains(" UTC by ctxdive ") || page.contains(&format!("{TITLE}{first_word}"))
}

pub struct Document {
    /// One, unless results of different kinds are reported together.
    pub sections: Vec<Section>,
    pub privacy: Privacy,
}

#[derive(Default)]
pub struct Section {
    pub page: Page,
    pub figures: Vec<Figure>,
    pub details: Vec<Details>,
}

impl Section {
    pub fn of(record: &Record, page: Page) -> Self {
        Self { page, figures: figures::of(record), details: details::of(record) }
    }
}

impl Document {
    pub fn markdown(&self) -> String {
        let draw =
            |section: &Section| markdown::draw(&section.page, &section.details, &self.privacy);
        self.sections.iter().map(draw).collect::<Vec<_>>().join("\n---\n\n")
    }

    pub fn files(&self) -> Result<Vec<(&'static str, String)>> {
        Ok(REPORT_FILES.into_iter().zip([self.markdown(), html::draw(self)?]).collect())
    }
}
