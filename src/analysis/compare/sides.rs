//! What a record knows of each side.

use std::collections::BTreeMap;

use crate::analysis::Kind;
use crate::analysis::cache::{self, CacheRow, CacheStatus};
use crate::analysis::observation::{missed_by_time, series_of};
use crate::analysis::reuse::Reuse;
use crate::record::{
    Aspect, Note, PatternCount, PlannedSide, Record, Side, Source, TelemetrySource, Trial,
    TrialOutcome, VisitId,
};
use crate::text::{grouped, short_target, word};

/// Those of a comparison in its order, and otherwise one for each server of the record.
pub fn sides_of(record: &Record) -> Vec<Side> {
    let plan = &record.run.plan;
    let Some(compare) = &plan.compare else {
        return (0..plan.variants.len()).map(|variant| side_of(record, variant)).collect();
    };
    let side = |planned: &PlannedSide| match planned {
        PlannedSide::Live(variant) => {
            plan.variants.get(*variant).map(|_| side_of(record, *variant))
        }
        PlannedSide::Saved(side) => Some(side.clone()),
    };
    compare.sides.iter().filter_map(side).collect()
}

fn side_of(record: &Record, variant: usize) -> Side {
    let server = &record.run.plan.variants[variant];
    let fallback = record.rounds_of(variant).find_map(|(_, visit)| visit.fallback);
    let words = server.launched(fallback).into_iter().flat_map(|launch| {
        let env = launch.env.iter().map(|(name, value)| format!("{name}={value}"));
        env.chain(launch.words.iter().cloned())
    });
    let rows = cache_rows(record, variant);
    Side {
        series: series_of(record, variant),
        patterns: rows.iter().filter_map(pattern_count).collect(),
        trials: rows
            .chunk_by(|a, b| (a.pattern, a.depth) == (b.pattern, b.depth))
            .filter_map(outcome)
            .collect(),
        setup: setup(record, variant),
        launch: words.collect(),
        had_company: record
            .rounds_of(variant)
            .flat_map(|(_, visit)| &visit.notes)
            .any(|note| matches!(note, Note::SharedSlots { .. })),
    }
}

pub fn cache_rows(record: &Record, variant: usize) -> Vec<CacheRow> {
    cache::rows(&record.run.plan, record.visit(VisitId { variant, round: 0 }))
}

fn outcome(rows: &[CacheRow]) -> Option<TrialOutcome> {
    let first = rows.first().filter(|first| first.status != CacheStatus::Skipped)?;
    Some(TrialOutcome {
        trial: Trial { pattern: first.pattern, depth: first.depth },
        wrong_hit: rows
            .iter()
            .flat_map(|row| &row.findings)
            .any(|finding| finding.kind == Kind::WrongHit),
        failed: rows.iter().any(|row| row.status == CacheStatus::Failed),
    })
}

fn pattern_count(row: &CacheRow) -> Option<PatternCount> {
    let expected =
        row.expected_cache_n.filter(|&all| all > 0 && row.reuse != Some(Reuse::Unknown))?;
    Some(PatternCount {
        pattern: row.pattern,
        case: row.case.clone(),
        depth: row.depth,
        real_depth: row.effective_depth,
        expected_cache_n: expected,
        missed_tokens: row
            .missed_tokens
            .or(row.reuse.and_then(|reuse| missed_by_time(reuse, expected)))?,
        missed_seconds: row.missed_seconds,
        inferred: row.reuse_source == Some(Source::Inferred),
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
        (Aspect::Api, Some(word(requests.api))),
        (Aspect::ExtraBody, serde_json::to_string(&requests.extra_body).ok()),
        (
            Aspect::Telemetry,
            Some(if plan.telemetry.source == TelemetrySource::Off { "off" } else { "on" }.into()),
        ),
        (Aspect::Concurrency, Some(plan.variants[variant].concurrency.to_string())),
    ];
    known.into_iter().filter_map(|(aspect, value)| Some((aspect, value?))).collect()
}
