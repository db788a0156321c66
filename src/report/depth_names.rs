//! Names for depths that are shown together.

use crate::text::{grouped, short_target};

/// As people say it, unless another of `all` is said alike, as 32,000 and 32,768 are.
pub fn depth_name(depth: Option<u64>, mut all: impl Iterator<Item = Option<u64>>) -> String {
    let name = short_target(depth);
    let is_shared = name.ends_with('k') && all.any(|it| it != depth && short_target(it) == name);
    depth.filter(|_| is_shared).map_or(name, grouped)
}
