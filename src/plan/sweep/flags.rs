//! The flags that only `ctxdive sweep` has.

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;

use super::table::{Choices, SweepTable};
use crate::plan::stress::LoadFlags;
use crate::record::{Metric, Scope, Shard};

#[derive(Args)]
#[command(next_help_heading = "What to rank")]
pub struct SweepFlags {
    /// The server's line, with {port}, and a {name} for each --grid [default: the file's]
    #[arg(long, value_name = "COMMAND")]
    launch: Option<String>,
    /// The values of one {name}, as in ub=128,512; may be repeated
    #[arg(long, value_name = "NAME=LIST", value_parser = parse_axis)]
    grid: Vec<(String, Vec<Value>)>,
    /// Rank by this, such as decode, prefill, average-prefill, first-token or sessions [default: turn]
    #[arg(long, value_name = "METRIC", value_parser = parse_metric)]
    pub rank_by: Option<Metric>,
    /// Run one share of the settings, and their baseline
    #[arg(long, value_name = "N/OF", value_parser = parse_shard)]
    pub shard: Option<Shard>,
    /// Do not check whether a setting changes what the model predicts
    #[arg(long)]
    pub no_fidelity: bool,
    #[command(flatten)]
    pub load: LoadFlags,
}

impl SweepFlags {
    /// A typed line takes nothing from the file's table, which was written for another.
    pub fn override_table(&self, table: &mut Option<SweepTable>) -> Result<()> {
        if self.launch.is_some() {
            table.insert(SweepTable::default()).launch.clone_from(&self.launch);
        }
        for (index, (name, values)) in self.grid.iter().enumerate() {
            ensure!(
                self.grid[..index].iter().all(|(earlier, _)| earlier != name),
                "--grid {name} is given twice; list its values once, with commas"
            );
            let table = table.as_mut().context("--grid needs a line to fill; pass --launch")?;
            table.grid.insert(name.clone(), Choices(values.clone()));
        }
        Ok(())
    }

    /// Where a mistake in the settings is to be looked for.
    pub fn origin(&self) -> &'static str {
        if self.launch.is_some() { "in --launch and --grid" } else { "in [sweep]" }
    }
}

fn parse_axis(typed: &str) -> Result<(String, Vec<Value>)> {
    let (name, values) = typed.split_once('=').context("write it like ub=128,512")?;
    // A number stays text unless it would be written back as it was typed.
    let value = |text: &str| match serde_json::from_str(text) {
        Ok(Value::Number(number)) if number.to_string() == text => Value::Number(number),
        _ => text.into(),
    };
    Ok((name.trim().into(), values.split(',').map(str::trim).map(value).collect()))
}

/// By its key, such as `ttft_s`, or its name in a table, such as `first-token`.
fn parse_metric(typed: &str) -> Result<Metric> {
    let plain = |name: &str| name.trim().to_lowercase().replace(['-', ' '], "_");
    let of_a_stage = Metric::all().filter(|it| !matches!(it.definition().scope, Scope::Visit));
    let all: Vec<_> = of_a_stage.collect();
    let is_meant = |it: &Metric| [it.key(), plain(it.definition().label)].contains(&plain(typed));
    // What tables called it in 0.1.1.
    let former = (plain(typed) == "climb").then_some(Metric::ClimbTps);
    all.iter().copied().find(is_meant).or(former).with_context(|| {
        format!("the metrics are {}", Vec::from_iter(all.iter().map(|it| it.key())).join(", "))
    })
}

fn parse_shard(typed: &str) -> Result<Shard> {
    let numbers = || {
        let (number, count) = typed.split_once('/')?;
        let (number, count) = (number.trim().parse().ok()?, count.trim().parse().ok()?);
        Some(Shard { number, count, in_use: None })
    };
    numbers()
        .filter(|shard| (1..=shard.count).contains(&shard.number))
        .context("write it like 2/8, for the second of eight shares; they count from 1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_goes_by_its_key_its_name_and_its_former_name() {
        for typed in ["climb_tps", "average-prefill", "climb"] {
            assert_eq!(parse_metric(typed).unwrap(), Metric::ClimbTps);
        }
    }
}
