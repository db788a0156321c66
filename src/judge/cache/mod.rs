//! Findings and a verdict for a visit's cache patterns.

mod across;
mod causes;
mod findings;
mod result;

pub use across::Across;
pub use causes::{Cause, culprit};
pub use findings::{PatternRow, rows};
pub use result::{CacheResult, CacheVerdict, Losses};
