//! A test as llama-bench and llama-benchy name it: `pp512`, `tg128 @ d8192`, `ctx_pp @ d4096 (c2)`.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use super::table::Row;
use crate::text::excerpt;

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?xi)^
        (?: ctx\\?_(?<context>pp|tg) | (?:pp\s*(?<prompt>[0-9]{1,9}))? \s*\+?\s* (?:tg\s*(?<made>[0-9]{1,9}))? )
        (?:\s*@\s*d(?<depth>[0-9]{1,9}))?
        (?:\s*\(c(?<streams>[0-9]{1,9})\))? $";
    Regex::new(name).expect("it is valid")
});

pub struct TestName {
    pub prompt: Option<u64>,
    pub made: Option<u64>,
    pub depth: u64,
    /// llama-benchy names them only where some test has several.
    pub streams: Option<u64>,
    /// A row of the request with which llama-benchy fills the cache.
    pub loads_context: bool,
    pub is_prefill: bool,
}

impl TestName {
    pub fn of(row: &Row) -> Result<Self> {
        let text = row.text("test").or(row.text("test_name")).unwrap_or_default();
        Self::parse(text).with_context(|| {
            format!(
                "line {}: `{}` is not a test such as `pp512` or `tg128 @ d8192`; correct or \
                 delete the row",
                row.line,
                excerpt(text, 40)
            )
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let found = NAME.captures(text)?;
        let number = |part| found.name(part)?.as_str().parse().ok();
        let context = found.name("context").map(|job| job.as_str());
        let (prompt, made) = (number("prompt"), number("made"));
        (context.is_some() || prompt.or(made).is_some()).then(|| Self {
            prompt,
            made,
            depth: number("depth").unwrap_or(0),
            streams: number("streams"),
            loads_context: context.is_some(),
            is_prefill: prompt.is_some()
                || context.is_some_and(|job| job.eq_ignore_ascii_case("pp")),
        })
    }
}
