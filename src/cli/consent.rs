//! What ctxdive asks before it spends the user's money, keys or files.

use std::io::IsTerminal;

use anyhow::{Result, ensure};

use super::job::Job;
use super::streams::tell;
use crate::drive;
use crate::report::dry_run;
use crate::text::{grouped, list};

/// Below this, even a dear API bills less than a few dollars.
const MANY_TOKENS: u64 = 100_000;

fn ask(question: &str) -> Result<()> {
    tell(&format!("{question}\nGo on? [y/N]"));
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
        "nothing was run; answer y, or pass --yes"
    );
    Ok(())
}

/// A result folder may come from anyone.
pub fn to_resume(deeds: &[String]) -> Result<()> {
    let lines: String =
        deeds.iter().map(|deed| format!("\n  {}", deed.replace('\n', "\\n"))).collect();
    if deeds.is_empty() { Ok(()) } else { ask(&format!("Resuming:{lines}")) }
}

/// Only on a terminal, where there is someone to answer.
pub fn to_pay(job: &Job) -> Result<()> {
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return Ok(());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut bills = Vec::new();
    for (index, server) in job.plan.variants.iter().enumerate() {
        let most = dry_run::most_input_tokens(job.plan, server);
        if most.is_none_or(|tokens| tokens >= MANY_TOKENS)
            && runtime.block_on(drive::may_bill(job.plan, &job.access, index))
        {
            let amount = most.map_or("an unknown number of".into(), |tokens| {
                format!("up to about {}", grouped(tokens))
            });
            bills.push(format!("{amount} input tokens to {}", server.name));
        }
    }
    list(bills.into_iter()).map_or(Ok(()), |bills| {
        ask(&format!("This sends {bills}, with your key. A paid API bills them all."))
    })
}
