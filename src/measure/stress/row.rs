//! A row of `stress.json`.

use schemars::JsonSchema;
use serde::Serialize;

use super::cancel::Cancel;
use super::capacity::{Capacity, Search};
use super::interference::Interference;
use super::turn::{GaveOut, TurnJudge, cold_seconds, duty, session_depth};
use crate::measure::figures::Figures;
use crate::measure::reuse::Counter;
use crate::measure::usage::{Meters, Usage};
use crate::record::{
    Duty, Failure, FailureKind, Load, Metric, RequestTimes, Source, Span, StressPlan, StressTrial,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StressStatus {
    Ok,
    /// It ran, and shows too little for an answer.
    NoVerdict,
    Failed,
    /// It has not come to its end.
    Skipped,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum TrialFigures {
    Capacity(Capacity),
    Interference(Interference),
    Cancel(Cancel),
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct StressRow {
    pub trial: StressTrial,
    /// The target.
    pub depth: u64,
    /// The target, or what the window leaves of it. Null if that is too little for a session.
    pub session_depth: Option<u64>,
    pub round: usize,
    pub status: StressStatus,
    #[serde(flatten)]
    pub figures: TrialFigures,
    pub usage: Option<Usage>,
    /// The figures that `compare`, `sweep` and `[expect]` take, with their sources.
    pub measurements: Figures,
    /// The first that kept the trial from its answer.
    #[serde(skip)]
    pub failure: Option<Failure>,
    #[serde(skip)]
    pub span: Option<Span>,
}

impl StressRow {
    pub fn of(plan: &StressPlan, meters: &Meters, load: Load, round: usize) -> Self {
        let (visit, samples) = (meters.visit, meters.visit.errands_of(load));
        let figures = match load.trial {
            StressTrial::Capacity => {
                TrialFigures::Capacity(Capacity::of(plan, Search::of(plan, visit, load)))
            }
            StressTrial::Interference => {
                TrialFigures::Interference(Interference::of(samples, &TurnJudge::of(visit, load)))
            }
            StressTrial::Cancel => TrialFigures::Cancel(Cancel::of(
                samples,
                Counter::of(visit),
                cold_seconds(visit, load),
            )),
        };
        // Being turned away is what a count of sessions, or a knock, may come to.
        let is_an_answer =
            |duty: Option<Duty>| load.trial == StressTrial::Capacity || duty == Some(Duty::Knock);
        let failure = samples.iter().find_map(|sample| {
            sample.failure.clone().filter(|failure| match failure.kind {
                FailureKind::HungUp => false,
                FailureKind::Crashed | FailureKind::Stalled => true,
                _ => !is_an_answer(duty(sample)),
            })
        });
        let (session_depth, mut measurements) =
            (session_depth(load, visit), figures.measurements());
        let status = match () {
            () if !visit.ended_loads.contains(&load) => StressStatus::Skipped,
            () if failure.is_some() || session_depth.is_none() => StressStatus::Failed,
            () if measurements.is_empty() => StressStatus::NoVerdict,
            () => StressStatus::Ok,
        };
        match status {
            StressStatus::Ok => measurements
                .add(Metric::Depth, session_depth.map(|it| Source::Server.of(it as f64))),
            _ => measurements = Figures::default(),
        }
        let times = samples.iter().map(RequestTimes::of);
        let span = times.clone().map(|it| it.start).min().zip(times.map(|it| it.end).max());
        let span = span.map(|(from, to)| Span { from, to });
        let usage = span.and_then(|span| meters.during(&[span]));
        Self {
            trial: load.trial,
            depth: load.depth,
            session_depth,
            round,
            status,
            figures,
            usage,
            measurements,
            failure,
            span,
        }
    }
}

impl TrialFigures {
    fn measurements(&self) -> Figures {
        let mut figures = Figures::default();
        let mut add = |metric, source: Source, value: Option<f64>| {
            figures.add(metric, value.map(|it| source.of(it)))
        };
        match self {
            Self::Capacity(capacity) => {
                // A count that a clock set varies from visit to visit, and a cache's does not.
                let is_timed = capacity.limit >= Some(GaveOut::FirstToken) || !capacity.is_settled;
                let source = if is_timed { Source::Client } else { Source::Server };
                add(Metric::Sessions, source, capacity.sessions.map(|count| count as f64));
            }
            Self::Interference(Interference { beside, .. }) => {
                add(Metric::LongestGapS, Source::Client, beside.longest_gap_s);
                add(Metric::DecodeKept, Source::Client, beside.decode_kept);
                add(Metric::NewcomerTtftS, Source::Client, beside.newcomer_ttft_s);
                add(Metric::WarmTtftS, Source::Client, beside.warm_ttft_s);
            }
            Self::Cancel(cancel) => {
                add(Metric::FreedS, Source::Client, cancel.freed_s);
                let source = cancel.kept_source.unwrap_or(Source::Server);
                add(Metric::KeptTokens, source, cancel.kept_tokens.map(|tokens| tokens as f64));
            }
        }
        figures
    }
}
