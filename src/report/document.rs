//! What `report.md` and `report.html` are drawn from.

use anyhow::Result;

use super::details::{self, Details};
use super::figures::{self, Figure};
use super::privacy::Privacy;
use super::{Page, html, markdown};
use crate::record::Record;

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
        Ok(vec![("report.md", self.markdown()), ("report.html", html::draw(self)?)])
    }
}
