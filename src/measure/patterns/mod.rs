//! From a visit's cache patterns to measured rows.

mod blame;
mod fork;
mod row;
mod rows;
mod trial;

pub use fork::Fork;
pub use row::{CacheRow, CacheStatus};
pub use rows::Patterns;
pub use trial::Tried;
