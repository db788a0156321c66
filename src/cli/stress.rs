use anyhow::Result;
use clap::Args;

use super::exit::Exit;
use super::measure::{self, OutputFlags};
use crate::plan::stress::{self, LoadFlags};
use crate::plan::{File, PlanFlags, variant};
use crate::record::StressTrial;

/// Find how many agents a server holds, and what one long prompt does to the rest
#[derive(Args)]
#[command(
    mut_arg("targets", |targets| targets.help("The depths of the sessions [default: 32k]")),
    mut_args(|flag| {
        let of_the_ladder = ["samples", "output_tokens", "cold", "no_recall", "concurrency"];
        let hidden = of_the_ladder.contains(&flag.get_id().as_str());
        flag.hide(hidden)
    }),
    after_help = "It loads the server on purpose, so its other users will notice.

Examples:
  ctxdive stress localhost:8080
  ctxdive stress localhost:8080 --trials capacity --targets 64k --max-first-token 5s
  ctxdive stress localhost:8080 --trials interference,cancel"
)]
pub struct StressCommand {
    /// A URL, or the name of a [servers.NAME] entry
    server: Option<String>,
    /// Run only these, each of which must then give a verdict [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    trials: Vec<StressTrial>,
    #[command(flatten)]
    load: LoadFlags,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl StressCommand {
    pub fn execute(self) -> Result<Exit> {
        let file = File::find(self.plan.access.config.as_deref())?;
        let server = variant::named(self.server.as_deref(), &file)?;
        let plan = stress::resolve(server, &self.plan, &self.trials, &self.load, &file)?;
        measure::start(&plan, &self.plan.access, &self.output)
    }
}
