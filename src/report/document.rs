//! What `report.md` and `report.html` are drawn from.

use super::details::Details;
use super::figures::Illustration;
use super::page::Page;
use super::privacy::Privacy;

pub const REPORT_FILES: [&str; 2] = ["report.md", "report.html"];
const TITLE: &str = "<title>ctxdive: ";

pub fn is_our_html(page: &str) -> bool {
    page.starts_with("<!DOCTYPE html>") && page.contains(TITLE)
}

/// Ours opens with its verdict in bold, and names its maker or has the page's verdict beside it.
pub fn is_our_markdown(text: &str, page: &str) -> bool {
    let Some(verdict) = text.strip_prefix("**") else { return false };
    let first_word = verdict.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    text.contains(" UTC by ctxdive ")
        || (!first_word.is_empty() && page.contains(&format!("{TITLE}{first_word}")))
}

pub struct Paper {
    /// One, unless results of different kinds are reported together.
    pub sections: Vec<Section>,
    pub privacy: Privacy,
}

#[derive(Default)]
pub struct Section {
    pub page: Page,
    pub figures: Vec<Illustration>,
    pub details: Vec<Details>,
}
