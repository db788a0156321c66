use anyhow::Result;
use clap::Args;

use super::exit::Exit;
use super::measure::{self, OutputFlags};
use crate::plan::cache::{self, CacheFlags};
use crate::plan::{File, PlanFlags, variant};

/// Test the prompt cache on the patterns of real conversations, and say whose fault a miss is
#[derive(Args)]
#[command(
    mut_arg("targets", |targets| targets.help("The depths at which each pattern runs [default: 32k]")),
    mut_arg("samples", |samples| samples.help("For fork: how often each suffix is computed [default: 3]")),
    mut_args(|flag| {
        let of_the_ladder = ["rounds", "output_tokens", "cold", "no_recall", "concurrency"];
        let hidden = of_the_ladder.contains(&flag.get_id().as_str());
        flag.hide(hidden)
    }),
    after_help = "Examples:
  ctxdive cache localhost:8080
  ctxdive cache localhost:8080 --targets 8k --patterns switch --conversations 8
  ctxdive cache localhost:8080 --requests captured.jsonl"
)]
pub struct CacheCommand {
    /// A URL, or the name of a [servers.NAME] entry
    server: Option<String>,
    #[command(flatten)]
    patterns: CacheFlags,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl CacheCommand {
    pub fn execute(self) -> Result<Exit> {
        let file = File::find(self.plan.access.config.as_deref())?;
        let server = variant::named(self.server.as_deref(), &file)?;
        measure::start(
            &cache::resolve(server, &self.plan, &self.patterns, &file)?,
            &self.plan.access,
            &self.output,
        )
    }
}
