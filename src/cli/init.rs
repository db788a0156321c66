use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result};
use clap::Args;

use super::exit::Exit;
use super::streams::tell;
use crate::plan::{DEFAULTS, FILE_NAME};

/// Write a commented stages.toml with the defaults
#[derive(Args)]
#[command(after_help = "Example:\n  ctxdive init")]
pub struct InitCommand {}

impl InitCommand {
    pub fn execute(self) -> Result<Exit> {
        File::create_new(FILE_NAME)
            .and_then(|mut file| file.write_all(DEFAULTS.as_bytes()))
            .with_context(|| {
                format!("cannot write {FILE_NAME}; if there is one already, move it away first")
            })?;
        tell(&format!("Wrote {FILE_NAME}"));
        Ok(Exit::Passed)
    }
}
