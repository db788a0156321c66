use anyhow::{Result, bail};
use clap::Args;

use super::Exit;

#[derive(Args)]
pub struct Report {}

impl Report {
    pub fn execute(self) -> Result<Exit> {
        bail!("not built yet")
    }
}
