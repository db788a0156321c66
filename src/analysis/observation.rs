//! Our own samples as observations.

use crate::record::{Record, Series};

pub fn series_of(record: &Record, variant: usize) -> Series {
    Series {
        name: record.run.plan.variants[variant].name.clone(),
        observations: Vec::new(),
        notes: Vec::new(),
    }
}
