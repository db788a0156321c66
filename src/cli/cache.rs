use anyhow::{Result, bail};
use clap::Args;

use super::Exit;

#[derive(Args)]
pub struct Cache {}

impl Cache {
    pub fn execute(self) -> Result<Exit> {
        bail!("not built yet")
    }
}
