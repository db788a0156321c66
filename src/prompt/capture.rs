//! A user's captured chat requests. Each is parsed again when its turn comes, so that a large
//! capture costs no more memory than its text.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::text_file;

const LIMIT_MIB: u64 = 2048;

pub struct Capture {
    text: String,
    bodies: Vec<Range<usize>>,
}

/// A chat body, or a log entry or batch line that holds one.
#[derive(Deserialize)]
struct Item<'a> {
    messages: Option<Vec<std::collections::BTreeMap<String, IgnoredAny>>>,
    #[serde(borrow, alias = "request")]
    body: Option<&'a RawValue>,
}

impl Capture {
    /// JSON Lines or an array.
    pub fn load(path: &Path) -> Result<Self> {
        let text = text_file::read(path, LIMIT_MIB)?;
        let bodies = bodies_in(&text).with_context(|| format!("in {}", path.display()))?;
        ensure!(!bodies.is_empty(), "{} holds no requests", path.display());
        Ok(Self { text, bodies })
    }

    pub fn count(&self) -> usize {
        self.bodies.len()
    }

    pub fn largest_bytes(&self) -> usize {
        self.bodies.iter().map(Range::len).max().unwrap_or(0)
    }

    /// With its keys in the order in which they were captured.
    pub fn body(&self, index: usize) -> Result<Map<String, Value>> {
        Ok(serde_json::from_str(&self.text[self.bodies[index].clone()])?)
    }
}

fn bodies_in(text: &str) -> Result<Vec<Range<usize>>> {
    let not_json = "this is not JSON Lines or a JSON array";
    let items: Vec<&RawValue> = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text).context(not_json)?,
        false => serde_json::Deserializer::from_str(text)
            .into_iter()
            .collect::<Result<_, _>>()
            .context(not_json)?,
    };
    let offset = |part: &RawValue| part.get().as_ptr() as usize - text.as_ptr() as usize;
    let body_range = |item| {
        let line = || text[..offset(item)].matches('\n').count() + 1;
        let body = chat_body(item).with_context(|| {
            format!("line {}: a request must be a chat body with a list of `messages`", line())
        })?;
        Ok(offset(body)..offset(body) + body.get().len())
    };
    items.into_iter().map(body_range).collect()
}

fn chat_body(raw: &RawValue) -> Option<&RawValue> {
    let item: Item = serde_json::from_str(raw.get()).ok().filter(|_| raw.get().starts_with('{'))?;
    if item.messages.is_some_and(|messages| !messages.is_empty()) {
        Some(raw)
    } else {
        chat_body(item.body?)
    }
}
