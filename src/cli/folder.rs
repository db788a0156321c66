//! Names a result folder, and fills it with derived files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::Local;

use crate::record::write_whole;
use crate::text::numbered;

/// `results/<time>-<label>`, with a number if that is taken.
pub fn fresh(label: &str) -> PathBuf {
    let label: String =
        label.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    let name = format!("{}-{label}", Local::now().format("%Y%m%d-%H%M%S"));
    let path = |name: &str| Path::new("results").join(name);
    path(&numbered(&name, |name| path(name).exists()))
}

pub fn save(folder: &Path, files: &[(&str, String)]) -> Result<()> {
    files.iter().try_for_each(|(name, content)| write_whole(&folder.join(name), content.as_bytes()))
}
