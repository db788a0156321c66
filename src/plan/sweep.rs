//! `[sweep]` becomes variants.

use serde::Deserialize;

use super::File;
use crate::record::Variant;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SweepTable {}

/// Every setting of the file's sweep, with its secrets.
pub fn variants_in(_file: &File) -> Vec<Variant> {
    Vec::new()
}
