use anyhow::Result;
use clap::Args;

use super::exit::Exit;
use super::measure::{self, OutputFlags};
use crate::plan::compare::{self, CompareFlags};
use crate::plan::{File, PlanFlags};

/// Judge builds or settings against the first, with a verdict fit for git bisect
#[derive(Args)]
#[command(after_help = "Exit status: 0 no regression, 1 regression, 2 wrong usage, 125 no \
                        verdict.

Examples:
  ctxdive compare localhost:8080 localhost:8081
  ctxdive compare results/last-week new --gate decode@32k
  ctxdive compare --gate reuse --launch 'old/llama-server -m m.gguf --port {port}' \\
                               --launch 'new/llama-server -m m.gguf --port {port}'")]
pub struct CompareCommand {
    #[command(flatten)]
    compare: CompareFlags,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl CompareCommand {
    pub fn execute(self) -> Result<Exit> {
        let file = File::find(self.plan.access.config.as_deref())?;
        let plan = compare::resolve(&self.compare, &self.plan, file)?;
        measure::start(&plan, &self.plan.access, &self.output)
    }
}
