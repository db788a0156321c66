use anyhow::Result;
use clap::Args;

use super::exit::Exit;
use super::measure::{self, OutputFlags};
use crate::plan::sweep::{self, parse_shard};
use crate::plan::{File, PlanFlags};
use crate::record::Shard;

/// Rank the launch settings of a [sweep] table by speed and energy
#[derive(Args)]
#[command(after_help = "A sweep's defaults are --targets 0,16k and 3 repeats; --rounds beats \
                        `repeats`.

Examples:
  ctxdive sweep --config drafts.toml --dry-run
  ctxdive sweep --config drafts.toml --targets 64k --corpus code
  ctxdive sweep --shard 2/8 --out results/shard-2")]
pub struct SweepCommand {
    /// Run one share of the settings, and their baseline
    #[arg(long, value_name = "N/OF", value_parser = parse_shard)]
    shard: Option<Shard>,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl SweepCommand {
    pub fn execute(self) -> Result<Exit> {
        let file = File::find(self.plan.access.config.as_deref())?;
        let plan = sweep::resolve(&self.plan, self.shard, &file)?;
        measure::start(&plan, &self.plan.access, &self.output)
    }
}
