//! Saved results and other tools' files. Yields observations, never events.

use std::path::Path;

use anyhow::{Result, bail};

use crate::record::Series;

/// Another tool's file: a series for each server or setting in it.
pub fn read_series(_path: &Path) -> Result<Vec<Series>> {
    bail!("not built yet")
}
