use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::exit::Exit;
use super::measure::{self, OutputFlags};
use crate::plan::{self, File, PlanFlags, variant};
use crate::record::Command;

/// Climb a ladder of prompt depths, and measure speed and cache reuse at each
#[derive(Args)]
#[command(after_help = "Examples:
  ctxdive run localhost:8080
  ctxdive run http://box:8000/v1 --targets 8k..128k:8k --corpus code
  ctxdive run localhost:11434 --model qwen3 --targets 32k,max")]
pub struct RunCommand {
    /// A URL, a port on this machine, or the name of a [servers.NAME] entry
    server: Option<String>,
    /// Cut replies, samples and at last depth, so that the run takes about this long, such as 5m
    #[arg(long, value_name = "TIME", value_parser = plan::parse_duration, conflicts_with = "fidelity", help_heading = "What to measure")]
    budget: Option<Duration>,
    /// Also save what the model predicts at each depth, for `compare` to hold a later build against
    #[arg(long, help_heading = "What to measure")]
    fidelity: bool,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl RunCommand {
    pub fn execute(self) -> Result<Exit> {
        let file = File::find(self.plan.access.config.as_deref())?;
        let server = variant::named(self.server.as_deref(), &file)?;
        let mut plan = plan::resolve(Command::Run, vec![server], &self.plan, &file)?;
        plan.fidelity = self.fidelity.then(|| plan::new_fidelity(&plan));
        plan.ladder.budget_s = self.budget.map(|budget| budget.as_secs_f64());
        measure::start(&plan, &self.plan.access, &self.output)
    }
}
