//! `[sweep]` becomes a plan: a variant for each setting, and a round for each repeat.

mod flags;
mod settings;
mod table;
mod template;

use anyhow::{Context, Result, ensure};

pub use flags::SweepFlags;
pub use table::SweepTable;

use super::{File, PlanFlags, stress};
use crate::record::{Command, Plan, SweepPlan, Target, Variant};
use crate::text::grouped;

/// Every setting climbs these in every repeat, so they are fewer and lower than a run's. Four
/// streams of the deeper one still fit a window of 128k together.
const TARGETS: [Target; 2] = [Target::Tokens(0), Target::Tokens(16 * 1024)];
/// With two, the interval is so wide that nearly everything ties.
const REPEATS: u64 = 3;
/// At a minute a launch, more would take one machine over two days.
const MOST_SETTINGS: usize = 1000;

const NO_SWEEP: &str = r#"there is no [sweep] to run; pass --launch and --grid, name a file with --config, or put this in stages.toml:
  [sweep]
  launch = "llama-server -m model.gguf -ub {chunk} --port {port}"
  baseline = { chunk = 512 }
  grid = { chunk = [256, 1024, 2048], concurrency = [1, 4] }"#;

pub fn resolve(own: &SweepFlags, flags: &PlanFlags, mut file: File) -> Result<Plan> {
    own.override_table(&mut file.sweep)?;
    let (file, mut shard) = (&file, own.shard);
    let table = file.sweep.as_ref().context(NO_SWEEP)?;
    let candidates =
        settings::of(table, &flags.stream_counts(), shard.as_mut()).context(own.origin())?;
    ensure!(
        candidates.len() <= MOST_SETTINGS,
        "{} settings are too many for one run, which takes {}; use fewer values, `skip` or --shard",
        grouped(candidates.len() as u64),
        grouped(MOST_SETTINGS as u64)
    );

    let (variants, settings) = candidates.into_iter().map(|it| (it.variant, it.setting)).unzip();
    let mut plan = super::resolve(Command::Sweep, variants, flags, file)?;
    let trial = own.rank_by.and_then(|metric| metric.definition().trial);
    if flags.targets.is_none() && file.ladder.targets.is_none() {
        plan.ladder.targets =
            trial.map_or(TARGETS.into(), |_| vec![Target::Tokens(stress::DEFAULT_DEPTH)]);
    }
    plan.stress = trial
        .map(|trial| stress::of_trials(&[trial], &plan.ladder.targets, &own.load, file))
        .transpose()?;
    // Recall costs three requests a stage and plays no part in the ranking.
    plan.ladder.recall &= file.ladder.recall.is_some() || file.expect.0.min_recall.is_some();
    let repeats = flags.rounds.or(table.repeats).or(file.ladder.rounds);
    Ok(Plan {
        rounds: repeats.unwrap_or(REPEATS) as usize,
        cool_down_celsius: table.cool_down_celsius,
        fidelity: (plan.variants.len() > 1 && !own.no_fidelity).then(|| super::new_fidelity(&plan)),
        sweep: Some(SweepPlan {
            settings,
            shard,
            rank_by: own.rank_by,
            leaves_out: repeats.is_none(),
        }),
        ..plan
    })
}

/// Every setting of the file's sweep, with its secrets.
pub fn variants_in(file: &File) -> Vec<Variant> {
    let candidates = file.sweep.as_ref().and_then(|table| settings::of(table, &[], None).ok());
    candidates.into_iter().flatten().map(|candidate| candidate.variant).collect()
}
