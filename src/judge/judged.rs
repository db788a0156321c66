//! A record, judged once. Headline, table, charts and exit status all come from this.

use super::cache::CacheResult;
use super::compare::Comparison;
use super::outcome::Outcome;
use super::run::RunResult;
use super::stress::StressResult;
use super::sweep::SweepResult;
use crate::record::{Command, Record};

pub enum Judged {
    Run(RunResult),
    Cache(CacheResult),
    Compare(Box<Comparison>),
    Sweep(SweepResult),
    Stress(StressResult),
}

impl Judged {
    pub fn of(record: &Record) -> Self {
        let plan = &record.run.plan;
        match (plan.command, &plan.compare) {
            (_, Some(compare)) => Self::Compare(Box::new(Comparison::of(record, compare))),
            (Command::Cache | Command::Watch, _) => Self::Cache(CacheResult::of(record)),
            (Command::Sweep, _) => Self::Sweep(SweepResult::of(record)),
            (Command::Stress, _) => Self::Stress(StressResult::of(record)),
            _ => Self::Run(RunResult::of(record)),
        }
    }

    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Run(run) => run.outcome,
            Self::Cache(cache) => cache.outcome(),
            Self::Compare(comparison) => comparison.outcome(),
            Self::Sweep(sweep) => sweep.outcome,
            Self::Stress(stress) => stress.outcome,
        }
    }
}
