//! A user's captured requests. Each is parsed again when its turn comes, so that a large capture
//! costs little more memory than its text.

mod body;
mod logs;
mod saving;

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub use saving::SavedCapture;

use crate::record::Api;
use crate::text_file;

const LIMIT_MIB: u64 = 2048;

pub struct Capture {
    text: String,
    bodies: Vec<(Api, Place)>,
    /// Entries of a log that are no generation.
    pub skipped: usize,
}

enum Place {
    InTheText(Range<usize>),
    Unpacked(String),
}

impl Capture {
    pub fn load(path: &Path) -> Result<Self> {
        let text = text_file::read(path, LIMIT_MIB)?;
        let found = bodies_in(&text).with_context(|| format!("in {}", path.display()))?;
        let (entries, bodies) = (found.len(), Vec::from_iter(found.into_iter().flatten()));
        ensure!(
            !bodies.is_empty(),
            "{} holds no requests; one must be a body with a list of `messages` or an `input`",
            path.display()
        );
        Ok(Self { text, skipped: entries - bodies.len(), bodies })
    }

    pub fn count(&self) -> usize {
        self.bodies.len()
    }

    /// As it was captured.
    pub fn text(&self, index: usize) -> &str {
        match &self.bodies[index].1 {
            Place::InTheText(range) => &self.text[range.clone()],
            Place::Unpacked(text) => text,
        }
    }

    /// With its keys in the order in which they were captured.
    pub fn body(&self, index: usize) -> Result<(Api, Map<String, Value>)> {
        Ok((self.bodies[index].0, serde_json::from_str(self.text(index))?))
    }
}

/// None for an entry that is no generation.
fn bodies_in(text: &str) -> Result<Vec<Option<(Api, Place)>>> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let values: Vec<_> = values
        .collect::<Result<_, _>>()
        .context("this is not JSON Lines, a JSON array or a HAR file")?;
    let offset = |part: &str| part.as_ptr() as usize - text.as_ptr() as usize;
    let place = |body: Cow<str>| match body {
        Cow::Borrowed(part) => Place::InTheText(offset(part)..offset(part) + str::len(part)),
        Cow::Owned(text) => Place::Unpacked(text),
    };
    let of_entry = |entry: &RawValue| {
        let line = || format!("line {}", text[..offset(entry.get())].matches('\n').count() + 1);
        Ok(logs::request_in(entry.get(), None)
            .with_context(line)?
            .map(|(api, body)| (api, place(body))))
    };
    values.into_iter().flat_map(logs::entries).map(of_entry).collect()
}
