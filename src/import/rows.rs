//! Finds the JSON in a file as people save it: an array or a row a line, among log lines.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::text::excerpt;

/// A part of a file. It is parsed when it is needed, so a large file is never held as a tree.
#[derive(Clone, Copy)]
pub struct RawRow<'a> {
    file: &'a str,
    text: &'a str,
    listed: bool,
}

impl<'a> RawRow<'a> {
    pub fn text(&self) -> &'a str {
        self.text
    }

    /// Whether it is an element of an array.
    pub fn is_listed(&self) -> bool {
        self.listed
    }

    /// Of the line on which it starts. This counts from the top, so it is for messages only.
    pub fn number(&self) -> usize {
        let offset = self.text.as_ptr().addr() - self.file.as_ptr().addr();
        self.file[..offset].matches('\n').count() + 1
    }

    /// Empty if it is not an object.
    pub fn keys(&self) -> BTreeMap<Cow<'a, str>, IgnoredAny> {
        serde_json::from_str(self.text).unwrap_or_default()
    }

    pub fn parse<T: Deserialize<'a>>(&self) -> Result<T> {
        let mut json = serde_json::Deserializer::from_str(self.text);
        serde_path_to_error::deserialize(&mut json).map_err(|error| {
            let key = match error.path().to_string().as_str() {
                "." => String::new(),
                path => format!(", `{path}`"),
            };
            self.explain(error.inner(), &key)
        })
    }

    fn explain(&self, error: &serde_json::Error, key: &str) -> anyhow::Error {
        let line = self.number() + error.line().saturating_sub(1);
        if error.is_eof() {
            let start = self.number();
            return anyhow!(
                "the file ends inside the JSON that starts on line {start}; was it cut short?"
            );
        }
        // Its own position counts from the start of the row.
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        if !error.is_syntax() {
            return anyhow!("line {line}{key}: {}", excerpt(cause, 200));
        }
        let text = self.text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let near =
            excerpt(&text[text.floor_char_boundary(error.column().saturating_sub(24))..], 40);
        anyhow!("line {line} is not valid JSON near `{near}`: {cause}")
    }
}

/// The rows of every array and every object that starts a line, and the lines left over.
pub fn split(file: &str) -> Result<(Vec<RawRow<'_>>, Vec<RawRow<'_>>)> {
    let part = |text, listed| RawRow { file, text, listed };
    let (mut rows, mut other_lines) = (Vec::new(), Vec::new());
    let mut rest = file.trim_start();
    while !rest.is_empty() {
        let length = if starts_json(rest) {
            let mut json = serde_json::Deserializer::from_str(rest);
            let value = <&RawValue>::deserialize(&mut json)
                .map_err(|error| part(rest, false).explain(&error, ""))?
                .get();
            match value.starts_with('[') {
                true => {
                    let listed: Vec<&RawValue> = part(value, false).parse()?;
                    rows.extend(listed.into_iter().map(|row| part(row.get(), true)));
                }
                false => rows.push(part(value, false)),
            }
            value.len()
        } else {
            let line = rest.split('\n').next().unwrap_or(rest);
            // Only these can be the remains of a row.
            other_lines.extend(line.contains("\":").then(|| part(line, false)));
            line.len()
        };
        // Files joined with `cat` keep each one's byte-order mark.
        rest = rest[length..].trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    }
    Ok((rows, other_lines))
}

/// `[INFO]` and `[12:00:01]` start a log line.
fn starts_json(text: &str) -> bool {
    let inner = |open| text.strip_prefix(open).map(str::trim_start);
    inner('[').is_some_and(|inner| inner.starts_with('{'))
        || inner('{').is_some_and(|inner| inner.starts_with('"'))
}
