use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::job::Job;
use super::{Exit, tell};
use crate::analysis::compare;
use crate::plan::{self, AccessFlags};
use crate::record::Folder;
use crate::report::Format;

/// Finish an interrupted measurement
#[derive(Args)]
#[command(
    after_help = "Run it from the folder where the measurement was started, with the same keys and headers.

Example:
  ctxdive resume results/20270102-094500-localhost-8080"
)]
pub struct Resume {
    /// The result folder
    folder: PathBuf,
    /// Run the commands that the folder names without asking
    #[arg(long)]
    yes: bool,
    /// What standard output holds
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    access: AccessFlags,
}

impl Resume {
    pub fn execute(self) -> Result<Exit> {
        let (folder, record) = Folder::reopen(&self.folder)?;
        let plan = plan::restore_secrets(&record.run.plan, &self.access)?;
        if compare::is_complete(&record) {
            tell("This measurement is finished, so there is nothing to resume.");
        } else if !self.yes {
            confirm(&plan::commands(&record.run.plan))?;
        }
        Job::new(&plan, &self.access)?.measure(folder, record, self.format)
    }
}

/// A result folder may come from anyone.
fn confirm(commands: &[String]) -> Result<()> {
    if commands.is_empty() {
        return Ok(());
    }
    let lines: String =
        commands.iter().map(|line| format!("\n  {}", line.replace('\n', "\\n"))).collect();
    tell(&format!("Resuming runs:{lines}\nGo on? [y/N]"));
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
        "nothing was run; answer y, or pass --yes"
    );
    Ok(())
}
