//! Names a result folder, and fills it with derived files without touching anyone else's.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use chrono::Local;

use crate::record::write_whole;
use crate::report;
use crate::text::numbered;

/// Creates `results/<time>-<label>`, with a number if that is taken.
pub fn fresh(label: &str) -> Result<PathBuf> {
    let label: String =
        label.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    let name = format!("{}-{label}", Local::now().format("%Y%m%d-%H%M%S"));
    let results = Path::new("results");
    let unwritable = || "cannot create a folder in results; name another place with --out";
    fs::create_dir_all(results).with_context(unwritable)?;
    // Creating it is the only way to have a name that a run started in the same second does not.
    let is_taken = |name: &str| {
        fs::create_dir(results.join(name)).is_err_and(|it| it.kind() == ErrorKind::AlreadyExists)
    };
    Some(results.join(numbered(&name, is_taken))).filter(|it| it.is_dir()).with_context(unwritable)
}

/// Refuses a folder in which a report would replace a file that ctxdive did not write.
pub fn check_reports(folder: &Path) -> Result<()> {
    let [markdown, html] = report::REPORT_FILES.map(|name| folder.join(name));
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let (text, page) = (read(&markdown), read(&html));
    for (path, is_ours) in
        [(markdown, report::is_our_markdown(&text, &page)), (html, report::is_our_html(&page))]
    {
        ensure!(
            is_ours || path.symlink_metadata().is_err(),
            "{} was not written by ctxdive, and would be lost; move it away, or use another folder",
            path.display()
        );
    }
    Ok(())
}

pub fn save(folder: &Path, files: &[(&str, String)]) -> Result<()> {
    if files.iter().any(|(name, _)| report::REPORT_FILES.contains(name)) {
        check_reports(folder)?;
    }
    files.iter().try_for_each(|(name, content)| write_whole(&folder.join(name), content.as_bytes()))
}
