//! Reads a user's text file, however it was saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const MIB: u64 = 1024 * 1024;

/// Reads UTF-8, or whatever a byte-order mark names, with Unix line ends.
pub fn read(path: &Path, limit_mib: u64) -> Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let too_large = || format!("{} is larger than the limit of {limit_mib} MiB", path.display());
    let file = File::open(path).with_context(unreadable)?;
    ensure!(file.metadata()?.len() <= limit_mib * MIB, too_large());
    // A pipe or a device has no length to check beforehand.
    let mut bytes = Vec::new();
    file.take(limit_mib * MIB + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    ensure!(bytes.len() as u64 <= limit_mib * MIB, too_large());
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !malformed && !text.contains('\0'),
        "{} is not UTF-8 text; save it as UTF-8",
        path.display()
    );
    Ok(text.replace("\r\n", "\n"))
}
