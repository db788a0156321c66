//! The report of `ctxdive sweep`.

use anyhow::{Result, bail};

use super::Report;
use crate::record::Record;

pub fn report(_record: &Record) -> Result<Report> {
    bail!("not built yet")
}
