//! Which cache patterns to run, and how.

use anyhow::Result;

use super::File;
use crate::record::{CachePlan, Pattern};

/// These patterns at these depths, with the file's settings for the rest.
pub fn of_patterns(patterns: &[Pattern], depths: Vec<u64>, _file: &File) -> Result<CachePlan> {
    Ok(CachePlan { patterns: patterns.to_vec(), depths })
}
