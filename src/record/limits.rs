//! The one check of a plan, whether it comes from flags or from a `run.json` that anyone may have written.

use std::fmt::Display;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

use super::{
    CachePlan, Command, ComparePlan, MAX_DEPTH, MOST_STREAMS, Plan, PlannedSide, StressPlan,
    TelemetrySource, Variant,
};

pub const MOST_ROUNDS: usize = 10_000;
pub const MOST_STAGES: usize = 1024;
/// In tokens. A shallower session has no room for turns.
pub const LEAST_SESSION: u64 = 1024;
const SECONDS: RangeInclusive<f64> = 1e-9..=366.0 * 24.0 * 3600.0;

fn within<T: PartialOrd + Display>(name: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    let (least, most) = (range.start(), range.end());
    ensure!(range.contains(&value), "{name} must be from {least} to {most}, not {value}");
    Ok(())
}

impl Plan {
    pub fn check(&self) -> Result<()> {
        let (ladder, requests) = (&self.ladder, &self.requests);
        let rounds = if self.command == Command::Sweep { "repeats" } else { "rounds" };
        within(rounds, self.rounds, 1..=MOST_ROUNDS)?;
        within("samples", ladder.samples, 1..=1000)?;
        within("output tokens", ladder.output_tokens, 1..=128 * 1024)?;
        within("temperature", requests.temperature, 0.0..=2.0)?;
        within("the number of targets", ladder.targets.len(), 1..=MOST_STAGES)?;
        ensure!(ladder.targets.is_sorted_by(|a, b| a < b), "the targets must rise");
        for tokens in ladder.targets.iter().filter_map(|target| target.tokens()) {
            within("a target", tokens, 0..=MAX_DEPTH)?;
        }
        if let Some(seconds) = ladder.budget_s {
            within("the budget", seconds, SECONDS)?;
            ensure!(
                ladder.deepest().is_some(),
                "a search for `max` cannot be fitted to a --budget; name a depth instead"
            );
        }
        if let Some(tokens) = requests.window {
            within("the window", tokens, 256..=MAX_DEPTH)?;
        }
        if let Some(seconds) = requests.stall_timeout_s {
            within("the stall time-out", seconds, SECONDS)?;
        }
        if let Some(celsius) = self.cool_down_celsius {
            within("in [sweep]: `cool_down_celsius`", celsius, 20.0..=100.0)?;
        }
        let interval_s = self.telemetry.interval_s;
        ensure!(
            (0.01..=10.0).contains(&interval_s),
            "the telemetry interval must be from 10ms to 10s, not {interval_s}s; write it like \
             100ms"
        );
        ensure!(
            self.telemetry.source != TelemetrySource::Command(Vec::new()),
            "the telemetry command is empty"
        );
        self.variants.iter().try_for_each(Variant::check)?;
        self.cache.iter().try_for_each(CachePlan::check)?;
        self.stress.iter().try_for_each(StressPlan::check)?;
        for (&fewer, variant) in ladder.fewer_streams.iter().zip(self.variants.iter().cycle()) {
            within("a count of streams", fewer, 1..=variant.concurrency - 1)?;
        }
        let servers = self.variants.len();
        self.compare.iter().try_for_each(|compare| compare.check(self.rounds, servers))?;
        let is_whole = match self.command {
            Command::Run => servers == 1,
            Command::Cache | Command::Watch => servers == 1 && self.cache.is_some(),
            Command::Stress => servers == 1 && self.stress.is_some(),
            Command::Compare => self.compare.is_some(),
            Command::Sweep => self.sweep.as_ref().is_some_and(|it| it.settings.len() == servers),
        };
        ensure!(is_whole, "the plan lacks a part that its command needs");
        Ok(())
    }
}

impl Variant {
    fn check(&self) -> Result<()> {
        within("concurrency", self.concurrency as u64, 1..=MOST_STREAMS)?;
        for launch in self.launch.iter().chain(&self.fallbacks) {
            ensure!(!launch.words.is_empty(), "a launch line is empty");
            within("ready_timeout", launch.ready_timeout_s, SECONDS)?;
        }
        Ok(())
    }
}

impl CachePlan {
    fn check(&self) -> Result<()> {
        within("conversations", self.conversations, 2..=256)?;
        within("regenerate tokens", self.regenerate_tokens, 1..=65_536)?;
        within("tail tokens", self.tail_tokens, 1..=65_536)?;
        // A suffix opens with a line of its own and ends with a question.
        let least = self.tail_tokens + 32;
        ensure!(
            self.suffix_lengths.iter().min() >= Some(&least),
            "each suffix needs at least {least} tokens, 32 more than its tail"
        );
        let mut lengths = self.depths.iter().chain(&self.suffix_lengths);
        lengths.try_for_each(|&tokens| within("a depth or a suffix", tokens, 0..=MAX_DEPTH))?;
        ensure!(self.trials().next().is_some(), "there are no patterns to run");
        Ok(())
    }
}

impl StressPlan {
    fn check(&self) -> Result<()> {
        within("the most sessions", self.max_sessions as u64, 1..=MOST_STREAMS)?;
        within("the time for the search", self.max_time_s, SECONDS)?;
        within("the pause between turns", self.think_s.unwrap_or(0.0), 0.0..=3600.0)?;
        within("the limit on the first token", self.max_first_token_s, SECONDS)?;
        within("the least decode rate", self.min_decode_tps, 0.0..=1e6)?;
        self.depths.iter().try_for_each(|&tokens| {
            within("a session's depth", tokens, LEAST_SESSION..=MAX_DEPTH)
        })?;
        ensure!(self.loads().next().is_some(), "there are no trials to run");
        Ok(())
    }
}

impl ComparePlan {
    fn check(&self, rounds: usize, servers: usize) -> Result<()> {
        within("the tolerance", self.tolerance, 0.0..=1.0)?;
        within("--max-rounds", self.max_rounds, 1..=MOST_ROUNDS)?;
        let most = self.max_rounds;
        ensure!(most >= rounds, "--max-rounds {most} is below the {rounds} rounds asked for");
        let is_there = |side: &PlannedSide| match side {
            PlannedSide::Live(variant) => *variant < servers,
            PlannedSide::Saved(_) => true,
        };
        ensure!(
            self.sides.len() >= 2 && self.sides.iter().all(is_there),
            "the sides are not those of the plan"
        );
        Ok(())
    }
}
