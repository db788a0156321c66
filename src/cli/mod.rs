//! Flags, wiring and exit status: a file per command, with no logic of its own.

mod cache;
mod compare;
mod consent;
mod exit;
mod folder;
mod habits;
mod init;
mod job;
mod measure;
mod report;
mod resume;
mod run;
mod signals;
mod streams;
mod stress;
mod sweep;
mod watch;
mod watcher;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::exit::Exit;
use self::streams::{print, tell};

/// Test an LLM server's speed and prompt cache at long context
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = "Start with:\n  ctxdive run localhost:8080")]
struct Cli {
    #[command(subcommand)]
    command: Chosen,
}

#[derive(Subcommand)]
enum Chosen {
    Run(Box<run::RunCommand>),
    Cache(Box<cache::CacheCommand>),
    Watch(watch::WatchCommand),
    Stress(Box<stress::StressCommand>),
    Compare(Box<compare::CompareCommand>),
    Sweep(Box<sweep::SweepCommand>),
    Report(report::ReportCommand),
    Resume(resume::ResumeCommand),
    Init(init::InitCommand),
    /// Print a shell's completion script
    #[command(
        after_help = "Example, as a line of ~/.bashrc:\n  source <(ctxdive completions bash)"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
    /// What the watchdog of a launched server runs once ctxdive has been killed.
    #[cfg(unix)]
    #[command(hide = true)]
    EndServer {
        mark: String,
        group: u32,
    },
}

pub fn main() -> ExitCode {
    let typed = habits::with_targets_joined(std::env::args_os());
    let cli = Cli::try_parse_from(&typed)
        .unwrap_or_else(|error| habits::with_our_flag(error, &typed).exit());
    let ended = match cli.command {
        Chosen::Run(run) => run.execute(),
        Chosen::Cache(cache) => cache.execute(),
        Chosen::Watch(watch) => watch.execute(),
        Chosen::Stress(stress) => stress.execute(),
        Chosen::Compare(compare) => compare.execute(),
        Chosen::Sweep(sweep) => sweep.execute(),
        Chosen::Report(report) => report.execute(),
        Chosen::Resume(resume) => resume.execute(),
        Chosen::Init(init) => init.execute(),
        Chosen::Completions { shell } => completions(shell),
        #[cfg(unix)]
        Chosen::EndServer { mark, group } => {
            crate::server::launch::end_abandoned(mark, group);
            Ok(Exit::Passed)
        }
    };
    let exit = ended.unwrap_or_else(|error| {
        tell(&format!("error: {error:#}"));
        Exit::Misused
    });
    ExitCode::from(exit as u8)
}

fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ctxdive", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| Exit::Passed)
}
