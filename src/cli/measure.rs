//! How every measuring command starts: a dry run, or a new result folder.

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::Utc;
use clap::Args;

use super::exit::Exit;
use super::job::Job;
use super::streams::print;
use super::{consent, folder};
use crate::plan::AccessFlags;
use crate::record::{Command, FORMAT_VERSION, Folder, Plan, Record, Run};
use crate::report::{Format, REPORT_FILES, dry_run};
use crate::telemetry;
use crate::text::word;

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// The result folder [default: results/<time>-<server>]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// What standard output holds
    #[arg(long, default_value = "table")]
    format: Format,
    /// Show the plan and its token totals, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Send many tokens to an API that may bill them without asking
    #[arg(long)]
    yes: bool,
}

pub fn start(plan: &Plan, access: &AccessFlags, output: &OutputFlags) -> Result<Exit> {
    let job = Job::new(plan, access)?;
    if output.dry_run {
        let public = job.access.public_plan(plan);
        return print(&dry_run::of(&public).render(output.format)?).map(|()| Exit::Passed);
    }
    if !output.yes {
        consent::to_pay(&job)?;
    }
    let config = crate::plan::config_used(access.config.as_deref(), plan, &job.access.redactor);
    in_a_new_folder(&job, config, output.out.as_deref(), |folder, record| {
        job.measure(folder, record, output.format)
    })
}

pub fn in_a_new_folder(
    job: &Job,
    config: Option<String>,
    out: Option<&Path>,
    fill: impl FnOnce(Folder, Record) -> Result<Exit>,
) -> Result<Exit> {
    let public = job.access.public_plan(job.plan);
    let is_ours = out.is_none_or(|out| !out.exists());
    let path = out.map(Path::to_owned).map_or_else(|| folder::fresh(&label(&public)), Ok)?;
    let run = Run {
        format: FORMAT_VERSION,
        ctxdive: env!("CARGO_PKG_VERSION").into(),
        started_at: Utc::now(),
        seed: rand::random(),
        arguments: job.access.public_arguments(
            std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()),
        ),
        config,
        corpus_checksum: job.corpus.checksum(),
        host: telemetry::host(),
        plan: public,
    };
    let exit = fill(Folder::create(&path, &run, &REPORT_FILES)?, Record::new(run));
    if is_ours {
        // It is empty only if a run in which nothing happened was discarded.
        let _ = std::fs::remove_dir(&path);
    }
    exit
}

fn label(plan: &Plan) -> String {
    match (plan.command, plan.variants.as_slice()) {
        (Command::Run, [server]) => server.name.clone(),
        (Command::Compare | Command::Sweep, _) => word(plan.command),
        (command, [server]) => format!("{}-{}", word(command), server.name),
        (command, _) => word(command),
    }
}
