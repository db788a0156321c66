//! The report of `ctxdive cache`.

use anyhow::{Result, bail};

use super::Report;
use crate::record::Record;

pub fn report(_record: &Record) -> Result<Report> {
    bail!("not built yet")
}
