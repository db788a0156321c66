//! What a record knows of each side.

use std::collections::BTreeMap;

use crate::judge::findings::Kind;
use crate::judge::{cache, ladder, stress};
use crate::measure::curve;
use crate::measure::ladder::{Ascent, of_each_sample};

use crate::measure::patterns::CacheStatus;
use crate::measure::reuse::classify;
use crate::record::{
    Aspect, Ladder, Note, PlannedSide, Record, Side, TelemetrySource, Trial, TrialOutcome,
    TurnValues, Visit, VisitId,
};
use crate::text::{grouped, short_target, word};

/// The rows of one server of a record.
pub struct Live {
    pub ladder: Vec<ladder::Row>,
    pub patterns: Vec<cache::PatternRow>,
    pub stress: Vec<stress::Row>,
}

impl Live {
    pub fn all(record: &Record) -> Vec<Self> {
        let of = |variant| {
            let climbed = record.rounds_of(variant).filter(|_| record.run.plan.climbs);
            let meant = |(id, visit): (_, &Visit)| {
                ladder::rows(record, id).into_iter().take(visit.stages_of(&record.run.plan.ladder))
            };
            Self {
                ladder: climbed.flat_map(meant).collect(),
                patterns: cache::rows(record, variant),
                stress: record
                    .rounds_of(variant)
                    .flat_map(|(id, _)| stress::rows(record, id))
                    .collect(),
            }
        };
        (0..record.run.plan.variants.len()).map(of).collect()
    }
}

/// Those of a comparison in its order, and otherwise one for each server of the record.
pub fn sides_of(record: &Record) -> Vec<Side> {
    sides_among(record, &Live::all(record))
}

pub fn sides_among(record: &Record, live: &[Live]) -> Vec<Side> {
    let measured = |variant: usize| side_of(record, variant, &live[variant]);
    let side = |planned: &PlannedSide| match planned {
        PlannedSide::Live(variant) => measured(*variant),
        PlannedSide::Saved(side) => {
            // Its samples pair with nothing that is measured now, and are not stored by turn.
            let mut side = Side { turns: TurnValues::new(), ..Side::clone(side) };
            // 0.1.1 stored the counts without their word.
            for count in side.patterns.iter_mut().filter(|count| count.reuse.is_none()) {
                let cached =
                    count.missed_tokens.and_then(|it| count.expected_cache_n.checked_sub(it));
                count.reuse = classify(count.expected_cache_n, cached, None);
            }
            side
        }
    };
    match &record.run.plan.compare {
        Some(compare) => compare.sides.iter().map(side).collect(),
        None => (0..live.len()).map(measured).collect(),
    }
}

fn side_of(record: &Record, variant: usize, live: &Live) -> Side {
    let server = &record.run.plan.variants[variant];
    let fallback = record.rounds_of(variant).find_map(|(_, visit)| visit.fallback);
    let words = server.launched(fallback).into_iter().flat_map(|launch| {
        let env = launch.env.iter().map(|(name, value)| format!("{name}={value}"));
        env.chain(launch.words.iter().cloned())
    });
    let (rows, mut series) = (&live.patterns, ladder::series(&server.name, &live.ladder));
    let trials = live.stress.iter().map(|row| (row.round, Some(row.depth), &row.measurements));
    series.observations.extend(curve::observations(trials));
    Side {
        series,
        patterns: rows.iter().filter_map(|row| row.count()).collect(),
        trials: rows
            .chunk_by(|a, b| (a.pattern, a.depth) == (b.pattern, b.depth))
            .filter_map(outcome)
            .collect(),
        setup: setup(record, variant),
        launch: words.collect(),
        scoring: record.scoring_of(variant).clone(),
        turns: turns(&record.run.plan.ladder, record.visit(VisitId { variant, round: 0 })),
        had_company: record
            .rounds_of(variant)
            .flat_map(|(_, visit)| &visit.notes)
            .any(|note| matches!(note, Note::SharedSlots { .. })),
    }
}

fn turns(ladder: &Ladder, visit: &Visit) -> TurnValues {
    let mut values = TurnValues::new();
    if !visit.takes_turns {
        return values;
    }
    let ascent = Ascent::of(ladder, visit);
    let targets = ladder.targets.iter().map_while(|target| target.tokens());
    for (stage, target) in targets.enumerate() {
        for (turn, figures) in of_each_sample(&ascent.stage(stage)).iter().enumerate() {
            for (metric, figure) in figures.all() {
                values.entry((target, metric)).or_default().insert(turn, figure.value);
            }
        }
    }
    values
}

fn outcome(rows: &[cache::PatternRow]) -> Option<TrialOutcome> {
    let first = rows.first().filter(|first| first.status != CacheStatus::Skipped)?;
    Some(TrialOutcome {
        trial: Trial { pattern: first.pattern, depth: first.depth },
        wrong_hit: rows.iter().any(|row| row.has(Kind::WrongHit)),
        failed: rows.iter().any(|row| row.status == CacheStatus::Failed),
    })
}

fn setup(record: &Record, variant: usize) -> BTreeMap<Aspect, String> {
    let plan = &record.run.plan;
    let (ladder, requests) = (&plan.ladder, &plan.requests);
    let server = record.rounds_of(variant).find_map(|(_, visit)| visit.identity.as_ref());
    let targets = ladder.targets.iter().map(|target| short_target(target.tokens()));
    let of_ladder = |value: String| Some(value).filter(|_| plan.climbs);
    let known = [
        (Aspect::Server, server.map(|server| server.dialect.to_string())),
        (Aspect::Build, server.and_then(|server| server.build.clone())),
        (Aspect::Model, server.and_then(|server| server.model.clone())),
        (Aspect::Window, server.and_then(|server| server.window).map(grouped)),
        (Aspect::Slots, server.and_then(|server| server.slots).map(grouped)),
        (Aspect::Machine, Some(record.run.host.hardware())),
        (Aspect::Targets, of_ladder(targets.collect::<Vec<_>>().join(","))),
        (Aspect::Samples, of_ladder(ladder.samples.to_string())),
        (Aspect::OutputTokens, of_ladder(ladder.output_tokens.to_string())),
        (Aspect::Temperature, of_ladder(requests.temperature.to_string())),
        (Aspect::Corpus, Some(ladder.corpus.clone())),
        (Aspect::Cold, of_ladder(if ladder.cold { "yes" } else { "no" }.into())),
        (Aspect::Api, Some(word(plan.api_of(variant)))),
        (Aspect::ExtraBody, serde_json::to_string(&requests.extra_body).ok()),
        (
            Aspect::Telemetry,
            Some(if plan.telemetry.source == TelemetrySource::Off { "off" } else { "on" }.into()),
        ),
        (Aspect::Concurrency, Some(plan.variants[variant].concurrency.to_string())),
        (
            Aspect::Workload,
            plan.stress.as_ref().map(|it| {
                let think =
                    it.think_s.map_or(String::new(), |seconds| format!(" --think {seconds}"));
                format!(
                    "--max-sessions {} --max-first-token {} --min-decode {}{think}",
                    it.max_sessions, it.max_first_token_s, it.min_decode_tps
                )
            }),
        ),
    ];
    known.into_iter().filter_map(|(aspect, value)| Some((aspect, value?))).collect()
}
