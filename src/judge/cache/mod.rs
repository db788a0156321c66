//! Findings and a verdict for a visit's cache patterns.

mod across;
mod findings;
mod result;

pub use across::Across;
pub use findings::{PatternRow, rows};
pub use result::{CacheResult, CacheVerdict, Losses};
