use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::exit::Exit;
use super::job::Job;
use super::streams::tell;
use super::{consent, folder};
use crate::judge::compare;
use crate::plan::{self, AccessFlags};
use crate::record::{Command, Folder};
use crate::report::Format;

/// Finish an interrupted measurement
#[derive(Args)]
#[command(after_help = "Run it from the folder where the measurement was started, with the same \
                        keys and headers.

Example:
  ctxdive resume results/20270102-094500-localhost-8080")]
pub struct ResumeCommand {
    /// The result folder
    folder: PathBuf,
    /// Run the commands and send the keys that the folder names without asking
    #[arg(long)]
    yes: bool,
    /// What standard output holds
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    access: AccessFlags,
}

impl ResumeCommand {
    pub fn execute(self) -> Result<Exit> {
        let (folder, record) = Folder::reopen(&self.folder)?;
        ensure!(
            record.run.plan.command != Command::Watch,
            "a watch cannot be resumed; `ctxdive report` rebuilds its report"
        );
        let plan = plan::restore_secrets(&record.run.plan, &self.access)?;
        folder::check_reports(&self.folder)?;
        let job = Job::new(&plan, &self.access)?;
        if compare::is_complete(&record) {
            tell("This measurement is finished, so there is nothing to resume.");
        } else if !self.yes {
            consent::to_resume(&plan::deeds(&plan, &job.access, &self.access)?)?;
        }
        job.measure(folder, record, self.format)
    }
}
