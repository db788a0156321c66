use anyhow::Result;
use clap::Args;

use super::exit::Exit;
use super::measure::{self, OutputFlags};
use crate::plan::sweep::{self, SweepFlags};
use crate::plan::{File, PlanFlags};

/// Rank a server's launch settings by speed and energy
#[derive(Args)]
#[command(after_help = "A sweep's defaults are --targets 0,16k and up to 3 --rounds.

Examples:
    ctxdive sweep --launch 'llama-server -m m.gguf -ub {ub} --port {port}' --grid ub=128,512
  ctxdive sweep --config drafts.toml --dry-run
  ctxdive sweep --config drafts.toml --targets 64k --corpus code
  ctxdive sweep --shard 2/8 --out results/shard-2")]
pub struct SweepCommand {
    #[command(flatten)]
    sweep: SweepFlags,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl SweepCommand {
    pub fn execute(self) -> Result<Exit> {
        let file = File::find(self.plan.access.config.as_deref())?;
        let plan = sweep::resolve(&self.sweep, &self.plan, file)?;
        measure::start(&plan, &self.plan.access, &self.output)
    }
}
