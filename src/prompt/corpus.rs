//! Where a document's text comes from.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use ignore::WalkBuilder;

use super::Style;
use crate::record::Folder;
use crate::text_file;

/// Enough for the deepest prompt allowed, at 16 bytes a token.
const LIMIT_MIB: u64 = 256;
const PRIVATE_KEY_MARKS: [&str; 3] =
    ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "PuTTY-User-Key-File-"];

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

    /// The most text that a prompt of this many tokens can take, or be fitted from.
    pub fn bytes_for(tokens: u64) -> usize {
        tokens as usize * 16 + (1 << 20)
    }

    /// A folder is read only as far as `deepest` tokens could need.
    pub fn load(name: &str, deepest: u64) -> Result<Self> {
        if let Some(style) = Style::from_name(name) {
            return Ok(Self { own: "".into(), style });
        }
        let path = Path::new(name);
        let own = if path.is_dir() {
            read_folder(path, Self::bytes_for(deepest))
        } else {
            text_file::read(path, LIMIT_MIB)?
        };
        ensure!(
            !own.trim().is_empty(),
            "the corpus {name} holds no UTF-8 text, but for any that is hidden or that git ignores"
        );
        Ok(Self { own: own.into(), style: Style::Prose })
    }
}

/// Text files in the order of their names. Hidden and ignored ones, such as `.env`, are never sent.
fn read_folder(folder: &Path, enough_bytes: usize) -> String {
    // Rules from above the folder count only up to the top of its checkout.
    let whole_path = folder.canonicalize().unwrap_or_default();
    let is_in_a_checkout = whole_path.ancestors().any(|above| above.join(".git").exists());
    let entries = WalkBuilder::new(folder)
        .require_git(is_in_a_checkout)
        .parents(is_in_a_checkout)
        // Our own results would change the text under a resume.
        .filter_entry(|entry| !Folder::holds_result(entry.path()))
        .sort_by_file_name(Ord::cmp)
        .build();
    let mut own = String::new();
    for entry in entries.flatten().filter(|entry| entry.file_type().is_some_and(|it| it.is_file()))
    {
        // A project's folder holds pictures and binaries too.
        let Ok(content) = text_file::read(entry.path(), LIMIT_MIB) else { continue };
        if PRIVATE_KEY_MARKS.iter().any(|mark| content.contains(mark)) {
            continue;
        }
        own.push_str(&content);
        own.push('\n');
        if own.len() >= enough_bytes {
            break;
        }
    }
    own
}
