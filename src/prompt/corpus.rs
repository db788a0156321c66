//! Where a document's text comes from.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use super::Style;
use crate::text_file;

/// Enough for the deepest prompt allowed, at 16 bytes a token.
const LIMIT_MIB: u64 = 256;

#[derive(Clone)]
pub struct Corpus {
    /// The user's text, which comes first. Empty for a built-in corpus.
    pub own: Arc<str>,
    pub style: Style,
}

impl Corpus {
    /// Of the user's text: FNV-1a, which unlike the standard hasher is the same in every release.
    pub fn checksum(&self) -> Option<u32> {
        (!self.own.is_empty()).then(|| {
            self.own.bytes().fold(0x811c_9dc5, |sum: u32, byte| {
                (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193)
            })
        })
    }

    /// A folder is read only as far as `deepest` tokens could need.
    pub fn load(name: &str, deepest: u64) -> Result<Self> {
        if let Some(style) = Style::from_name(name) {
            return Ok(Self { own: "".into(), style });
        }
        let path = Path::new(name);
        let own = if path.is_dir() {
            read_folder(path, deepest as usize * 16 + (1 << 20))
        } else {
            text_file::read(path, LIMIT_MIB)?
        };
        ensure!(!own.trim().is_empty(), "the corpus {name} holds no UTF-8 text");
        Ok(Self { own: own.into(), style: Style::Prose })
    }
}

/// Text files in the order of their names. Hidden ones, such as `.env` and `.git`, are never sent.
fn read_folder(folder: &Path, enough_bytes: usize) -> String {
    let visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let entries =
        WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(visible).flatten();
    let mut own = String::new();
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        // A project's folder holds pictures and binaries too.
        let Ok(content) = text_file::read(entry.path(), LIMIT_MIB) else { continue };
        own.push_str(&content);
        own.push('\n');
        if own.len() >= enough_bytes {
            break;
        }
    }
    own
}
