//! Which stress trials to run, and what a count of sessions must meet.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use super::value::{parse_duration, parse_pause};
use super::{File, PlanFlags};
use crate::record::{Command, LEAST_SESSION, Plan, StressPlan, StressTrial, Target, Variant};

pub const DEFAULT_DEPTH: u64 = 32 * 1024;

#[derive(Args)]
#[command(next_help_heading = "Sessions under load")]
pub struct LoadFlags {
    /// Add no more sessions than this [default: 64]
    #[arg(long, value_name = "N")]
    max_sessions: Option<u64>,
    /// Stop adding sessions after this long [default: 15m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    max_time: Option<Duration>,
    /// The pause before each turn, or 0 for none [default: as real agents pause, 4s to 66s]
    #[arg(long, value_name = "TIME", value_parser = parse_pause)]
    think: Option<Duration>,
    /// The longest wait for a turn's first token [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    max_first_token: Option<Duration>,
    /// The least speed of a turn's reply, in tokens a second [default: 10]
    #[arg(long, value_name = "RATE")]
    min_decode: Option<f64>,
}

/// The plan of `ctxdive stress`.
pub fn resolve(
    server: Variant,
    flags: &PlanFlags,
    trials: &[StressTrial],
    load: &LoadFlags,
    file: &File,
) -> Result<Plan> {
    for (flag, given) in [("--cold", flags.cold), ("--concurrency", !flags.concurrency.is_empty())]
    {
        ensure!(!given, "{flag} does not apply to the stress trials; use it with `ctxdive run`");
    }
    let mut plan = super::resolve(Command::Stress, vec![server], flags, file)?;
    if flags.targets.is_none() {
        let targets = file.stress.targets.clone().unwrap_or(vec![Target::Tokens(DEFAULT_DEPTH)]);
        plan.ladder.targets = super::tokens::in_climbing_order(targets)?;
    }
    let mut stress = of_trials(trials, &plan.ladder.targets, load, file)?;
    if trials.is_empty() {
        let all = || StressTrial::value_variants().to_vec();
        stress.trials = in_order(file.stress.trials.clone().unwrap_or_else(all));
    }
    (plan.climbs, plan.ladder.recall, plan.ladder.cold) = (false, false, false);
    Ok(Plan { stress: Some(stress), rounds: flags.rounds.unwrap_or(1) as usize, ..plan })
}

fn in_order(mut trials: Vec<StressTrial>) -> Vec<StressTrial> {
    trials.sort();
    trials.dedup();
    trials
}

/// These trials at each of the targets that a session fits.
pub fn of_trials(
    trials: &[StressTrial],
    targets: &[Target],
    flags: &LoadFlags,
    file: &File,
) -> Result<StressPlan> {
    let depths: Option<Vec<_>> = targets.iter().map(|target| target.tokens()).collect();
    let depths =
        depths.map(|all| Vec::from_iter(all.into_iter().filter(|&depth| depth >= LEAST_SESSION)));
    let (given, default) = (&file.stress, File::built_in().stress);
    let seconds = |times: [Option<Duration>; 3]| {
        times.into_iter().flatten().next().map(|it| it.as_secs_f64())
    };
    Ok(StressPlan {
        trials: in_order(trials.to_vec()),
        named: !trials.is_empty(),
        depths: depths
            .filter(|depths| !depths.is_empty())
            .context("sessions need a depth of 1k or more, such as 32k, and not max")?,
        max_sessions: flags
            .max_sessions
            .or(given.max_sessions)
            .or(default.max_sessions)
            .unwrap_or_default() as usize,
        max_time_s: seconds([flags.max_time, given.max_time, default.max_time]).unwrap_or_default(),
        think_s: seconds([flags.think, given.think, default.think]),
        max_first_token_s: seconds([
            flags.max_first_token,
            given.max_first_token,
            default.max_first_token,
        ])
        .unwrap_or_default(),
        min_decode_tps: flags
            .min_decode
            .or(given.min_decode)
            .or(default.min_decode)
            .unwrap_or_default(),
    })
}
