//! Flags, wiring and exit status: a file per command, with no logic of its own.

mod cache;
mod compare;
mod consent;
mod folder;
mod init;
mod job;
mod measure;
mod report;
mod resume;
mod run;
mod signals;
mod sweep;
mod watcher;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use crate::analysis::Outcome;
use crate::text::printable;

/// Test an LLM server's speed and prompt cache at long context
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = "Start with:\n  ctxdive run localhost:8080")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Run>),
    Cache(Box<cache::Cache>),
    Compare(Box<compare::Compare>),
    Sweep(Box<sweep::Sweep>),
    Report(report::Report),
    Resume(resume::Resume),
    Init(init::Init),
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

#[derive(Clone, Copy)]
enum Exit {
    Passed = 0,
    /// A stage failed, a limit was missed, the cache is broken or a regression is confirmed.
    Failed = 1,
    Misused = 2,
    /// `git bisect run` skips a commit on this one.
    Unmeasured = 125,
    Interrupted = 130,
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Passed => Self::Passed,
            Outcome::Failed => Self::Failed,
            Outcome::Misused => Self::Misused,
            Outcome::Unmeasured => Self::Unmeasured,
        }
    }
}

pub fn main() -> ExitCode {
    let ended = match Cli::parse().command {
        Command::Run(run) => run.execute(),
        Command::Cache(cache) => cache.execute(),
        Command::Compare(compare) => compare.execute(),
        Command::Sweep(sweep) => sweep.execute(),
        Command::Report(report) => report.execute(),
        Command::Resume(resume) => resume.execute(),
        Command::Init(init) => init.execute(),
        Command::Completions { shell } => completions(shell),
        #[cfg(unix)]
        Command::EndServer { mark, group } => {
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

/// Standard output holds the result alone. A reader that has gone, such as `head`, is no error.
fn print(result: &str) -> Result<()> {
    match anstream::stdout().write_all(result.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}

fn tell(message: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(message));
}
